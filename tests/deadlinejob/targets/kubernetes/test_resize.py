"""Real pods are resized in place, within what their class, namespace and node allow."""

import pytest

from kubepace.api.units import format_cpu
from tests.support.manifests import capped, job_spec, pod_spec, shell, sleeper
from tests.support.space import condition, held_cpu

MEMORY = {"memory": "32Mi"}


def restarts(pod):
    return sum(status["restartCount"] for status in pod["status"]["containerStatuses"])


@pytest.mark.parametrize(
    ("name", "resources", "mode", "qos", "limits"),
    [
        ("bare", None, None, "Burstable", (None, None)),
        ("burst", capped("120m"), None, "Burstable", (0.12, 0.15)),
        ("burst-no-limit", None, "Burst", "Burstable", (None, None)),
        ("follow", capped("120m"), "Follow", "Burstable", (0.1, 0.15)),
        ("guaranteed", capped("100m", **MEMORY), None, "Guaranteed", (0.1, 0.15)),
        ("guaranteed-none", capped("100m", **MEMORY), "None", "Guaranteed", (0.1, 0.15)),
        (
            "nearly",
            capped("50m", **MEMORY) | {"requests": {"cpu": "10m"}},
            None,
            "Burstable",
            (0.101, 0.151),
        ),
        ("keep", capped("1"), "Keep", "Burstable", (1, 1)),
        ("none", capped("50m"), "None", "Burstable", (None, None)),
        ("add-limit", None, "Follow", "Burstable", (0.1, 0.15)),
    ],
)
def test_a_pod_is_resized_in_place_and_keeps_its_class(
    module_space, name, resources, mode, qos, limits
):
    space = module_space
    cpu = {"max": "100m"} | ({"limit": mode} if mode else {})
    space.submit(name, cpu=cpu, job=job_spec(sleeper(resources=resources)))
    first = space.wait_cpu(name, 0.1)
    space.edit(name, cpu={"max": "150m"})
    second = space.wait_cpu(name, 0.15)
    assert (held_cpu(first, "limits"), held_cpu(second, "limits")) == limits
    assert (second["metadata"]["uid"], restarts(second)) == (first["metadata"]["uid"], 0)
    assert second["status"]["qosClass"] == qos
    status = space.wait_status(name, lambda status: status["cpu"] == "150m")
    assert status["resizes"] == 1
    assert "100m to 150m" in status["decisions"][-1]["message"]
    space.delete("jobs", status["workload"]["name"])


def test_a_burst_limit_rises_with_the_request_and_returns_to_the_original_one(module_space):
    space = module_space
    resources = {"requests": {"cpu": "50m"}, "limits": {"cpu": "150m"}}
    space.create("jobs", "bursting", spec=job_spec(sleeper(resources=resources)))
    space.submit("bursting", jobRef={"name": "bursting"}, cpu={"max": "250m"})
    assert held_cpu(space.wait_cpu("bursting", 0.25, label="job-name"), "limits") == 0.25
    space.edit("bursting", cpu={"max": "20m"})
    assert held_cpu(space.wait_cpu("bursting", 0.02, label="job-name"), "limits") == 0.15
    space.delete("jobs", "bursting")


def test_a_lowered_limit_comes_back_while_the_request_stays(module_space):
    space = module_space
    job = job_spec(sleeper(resources=capped("150m")))
    space.submit("lowered", cpu={"max": "50m", "limit": "Follow"}, job=job)
    assert held_cpu(space.wait_cpu("lowered", 0.05), "limits") == 0.05
    space.edit("lowered", cpu={"limit": None})
    space.wait("lowered", lambda: held_cpu(space.pods("lowered")[0], "limits") == 0.15, "the limit")
    assert held_cpu(space.pods("lowered")[0]) == 0.05
    space.delete("jobs", space.status("lowered")["workload"]["name"])


def test_a_guaranteed_pod_is_shrunk_only_under_follow(module_space):
    space = module_space
    job = job_spec(sleeper(resources=capped("200m", **MEMORY)))
    space.submit("pinned", cpu={"max": "300m"}, job=job)
    space.wait_cpu("pinned", 0.3)
    [started] = space.jobs("pinned")
    resources = started["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert resources == capped("200m", **MEMORY)
    space.edit("pinned", cpu={"max": "50m"})
    assert held_cpu(space.wait_cpu("pinned", 0.2), "limits") == 0.2
    said = {each["reason"]: each["message"] for each in space.status("pinned")["decisions"]}
    assert "set spec.cpu.limit to Follow" in said["GuaranteedPod"]
    space.edit("pinned", cpu={"limit": "Follow"})
    assert held_cpu(space.wait_cpu("pinned", 0.05), "limits") == 0.05
    space.delete("jobs", started["metadata"]["name"])


def test_the_named_container_is_paced_and_told_its_maximum(module_space):
    space = module_space
    helper = sleeper(name="helper", resources={"requests": {"cpu": "10m"}})
    sidecar = sleeper(name="sidecar", restartPolicy="Always")
    main = sleeper(3, env=[{"name": "GOMAXPROCS", "value": "7"}])
    job = job_spec(helper | {"command": ["sleep", "3"]}, main, pod={"initContainers": [sidecar]})
    job["template"]["metadata"] = {
        "annotations": {"kubectl.kubernetes.io/default-container": "main"}
    }
    space.submit("sidecars", cpu={"max": "2500m"}, work={"cpuSeconds": 1}, job=job)
    # Its size depends on how busy the node is, so any will do.
    [pod] = space.wait("sidecars", lambda: space.pods("sidecars"), "its pod")
    untouched, paced = pod["spec"]["containers"]
    assert "cpu" in paced["resources"]["requests"]
    assert untouched["resources"] == helper["resources"]
    env = {variable["name"]: variable["value"] for variable in paced["env"]}
    assert (env["OMP_NUM_THREADS"], env["GOMAXPROCS"], env["KUBEPACE_CPU_MAX"]) == (
        "3",
        "7",
        "2500m",
    )
    assert space.wait_finished("sidecars")["phase"] == "Succeeded"


def test_a_replacement_pod_is_brought_to_size(module_space):
    space = module_space
    # The Job controller looks once a second. A deleted pod that has exited with 0 by then
    # completes the Job, and is not replaced.
    graceful = shell("trap 'sleep 5; exit 0' TERM; sleep 3600 & wait")
    job = job_spec(graceful, pod={"terminationGracePeriodSeconds": 15})
    space.submit("replaced", cpu={"max": "100m"}, job=job)
    first = space.wait_cpu("replaced", 0.1)
    space.edit("replaced", cpu={"max": "200m"})
    space.wait_cpu("replaced", 0.2)
    space.delete("pods", first["metadata"]["name"])

    def replacement():
        return [
            p for p in space.pods("replaced") if p["metadata"]["uid"] != first["metadata"]["uid"]
        ]

    space.wait("replaced", replacement, "a new pod")
    assert space.wait_cpu("replaced", 0.2)["metadata"]["uid"] != first["metadata"]["uid"]
    assert space.status("replaced")["ledger"]["pastRuns"] == [], "an evicted pod counted as done"
    space.delete("jobs", space.status("replaced")["workload"]["name"])


def test_a_restarted_container_is_a_new_run(module_space):
    space = module_space
    once = shell("sleep 2; test -e /state/ran || { touch /state/ran; exit 1; }")
    once["volumeMounts"] = [{"name": "state", "mountPath": "/state"}]
    pod = {"restartPolicy": "OnFailure", "volumes": [{"name": "state", "emptyDir": {}}]}
    space.submit("again", cpu={"max": "100m"}, job=job_spec(once, pod=pod))
    status = space.wait_finished("again")
    assert (status["phase"], restarts(space.pods("again")[0])) == ("Succeeded", 1)
    [successful] = status["ledger"]["pastRuns"]
    assert status["cpuSecondsUsed"] > successful


def test_an_existing_job_is_paced_once_it_appears(module_space):
    space = module_space
    space.submit("theirs", jobRef={"name": "theirs"}, cpu={"max": "120m"})
    space.wait_condition("theirs", "Stalled", "JobNotFound")
    created = space.create("jobs", "theirs", spec=job_spec(sleeper(resources=capped("50m"))))
    space.wait_cpu("theirs", 0.12, label="job-name")
    space.wait_condition("theirs", "Ready", "Steering")
    assert space.find("jobs", "theirs")["spec"] == created["spec"]

    space.submit("usurper", jobRef={"name": "theirs"}, cpu={"max": "80m"})
    assert "theirs" in space.wait_condition("usurper", "Stalled", "AlreadySteered")["message"]
    space.edit("usurper", deadline="1s", onMiss="Stop")
    space.operator.kill()
    space.operator.start()
    space.wait_status("usurper", lambda status: status["observedGeneration"] == 2)
    assert "activeDeadlineSeconds" not in space.find("jobs", "theirs")["spec"]
    space.edit("usurper", onMiss="Continue")
    assert held_cpu(space.pods("theirs", label="job-name")[0]) == 0.12
    space.delete("deadlinejobs", "theirs")
    space.wait_cpu("theirs", 0.08, label="job-name")
    space.delete("jobs", "theirs")


@pytest.mark.parametrize(
    ("reason", "container", "cpu"),
    [
        ("BestEffortPod", {}, {}),
        ("GuaranteedPodKeepsLimit", {"resources": capped("20m", **MEMORY)}, {"limit": "Keep"}),
        (
            "ResizeWouldRestart",
            {
                "resources": capped("20m"),
                "resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}],
            },
            {},
        ),
    ],
)
def test_a_pod_that_cannot_be_resized_stalls_and_runs_untouched(
    module_space, reason, container, cpu
):
    space, name = module_space, reason.lower()
    job = job_spec(sleeper(3, **container), pod={"restartPolicy": "OnFailure"})
    space.create("jobs", name, spec=job)
    space.submit(name, jobRef={"name": name}, cpu={"max": "200m"} | cpu)
    space.wait_condition(name, "Stalled", reason)
    status = space.wait_finished(name)
    assert (status["phase"], status["resizes"]) == ("Succeeded", 0)
    [pod] = space.pods(name, label="job-name")
    assert (pod["spec"]["containers"][0]["resources"], restarts(pod)) == (
        container.get("resources", {}),
        0,
    )


def test_a_limit_from_a_limit_range_follows_up_to_its_maximum(space):
    limits = {"type": "Container", "default": {"cpu": "50m"}, "max": {"cpu": "300m"}}
    space.create("limitranges", "limits", spec={"limits": [limits]})
    space.submit("ranged", cpu={"max": "200m"})
    assert held_cpu(space.wait_cpu("ranged", 0.2), "limits") == 0.2
    space.edit("ranged", cpu={"max": "1"})
    assert held_cpu(space.wait_cpu("ranged", 0.3), "limits") == 0.3
    assert "LimitRange" in space.wait_condition("ranged", "AtRisk", "LimitTooLow")["message"]


def test_a_limit_range_on_the_pod_counts_its_other_containers(space):
    limits = {"type": "Pod", "max": {"cpu": "400m"}, "maxLimitRequestRatio": {"cpu": "2"}}
    space.create("limitranges", "limits", spec={"limits": [limits]})
    job = job_spec(sleeper(resources=capped("200m")), sleeper(name="b", resources=capped("100m")))
    space.submit("whole", cpu={"max": "10m"}, job=job)
    assert held_cpu(space.wait_cpu("whole", 0.05), "limits") == 0.2
    space.edit("whole", cpu={"max": "1"})
    assert held_cpu(space.wait_cpu("whole", 0.3), "limits") == 0.3
    space.edit("whole", cpu={"max": "10m"})
    assert held_cpu(space.wait_cpu("whole", 0.05), "limits") == 0.2


def test_a_quota_for_other_pods_is_passed_over(space):
    scoped = {"hard": {"requests.cpu": "120m"}, "scopes": ["Terminating"]}
    space.create("resourcequotas", "cpu", spec=scoped)
    space.wait("quota", lambda: space.find("resourcequotas", "cpu")["status"], "the quota")
    timed = job_spec(sleeper(), pod={"activeDeadlineSeconds": 3600})
    for name, job, first in (("outside", job_spec(sleeper()), 0.2), ("inside", timed, 0.12)):
        space.submit(name, cpu={"max": "200m"}, job=job)
        space.wait_cpu(name, first)
        [container] = space.jobs(name)[0]["spec"]["template"]["spec"]["containers"]
        assert container["resources"]["requests"]["cpu"] == format_cpu(first)


def test_a_kept_limit_is_named_as_the_cause(space):
    job = job_spec(sleeper(resources=capped("100m")))
    space.submit(
        "kept", deadline="100s", cpu={"max": 1, "limit": "Keep"}, work={"cpuSeconds": 30}, job=job
    )
    assert "100m" in space.wait_condition("kept", "AtRisk", "LimitTooLow")["message"]
    space.wait_cpu("kept", 0.1)


def test_a_quota_is_filled_and_named_and_tried_again(space):
    space.create("resourcequotas", "cpu", spec={"hard": {"requests.cpu": "250m"}})
    space.wait("quota", lambda: space.find("resourcequotas", "cpu")["status"], "the quota")
    space.submit("quota", deadline="100s", cpu={"max": "600m"}, work={"cpuSeconds": 40})
    space.wait_cpu("quota", 0.25)
    space.wait_status("quota", lambda status: "refusal" in status["runs"][0])
    space.wait_condition("quota", "AtRisk", "QuotaExceeded")
    space.edit("cpu", "resourcequotas", hard={"requests.cpu": "400m"})
    space.wait_cpu("quota", 0.4)


def test_a_limit_is_not_put_out_of_the_way_where_a_quota_forbids_it(space):
    space.create("resourcequotas", "cpu", spec={"hard": {"limits.cpu": "150m"}})
    space.wait("quota", lambda: space.find("resourcequotas", "cpu")["status"], "the quota")
    space.create("jobs", "frugal", spec=job_spec(sleeper(resources=capped("50m"))))
    space.submit("frugal", jobRef={"name": "frugal"}, cpu={"max": "500m", "limit": "None"})
    assert held_cpu(space.wait_cpu("frugal", 0.15, label="job-name"), "limits") == 0.15


def test_on_a_full_node_it_takes_what_fits_and_the_rest_later(space, free_cpu):
    space.submit("squeezed", deadline="150s", cpu={"max": "100m"}, work={"cpuSeconds": 70})
    space.wait_cpu("squeezed", 0.1)
    filler = sleeper(resources={"requests": {"cpu": format_cpu(free_cpu() - 0.1)}})
    space.create("pods", "filler", spec=pod_spec(filler))
    space.wait("squeezed", lambda: held_cpu(space.find("pods", "filler")), "the node to fill")
    space.edit("squeezed", cpu={"max": "900m"})

    pod = space.wait_cpu("squeezed", 0.2)
    assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "200m"
    space.wait_condition("squeezed", "AtRisk", "NodeFull")
    assert condition(space.status("squeezed"), "DeadlineMet")["status"] == "Unknown"

    space.delete("pods", "filler")
    space.wait("squeezed", lambda: held_cpu(space.pods("squeezed")[0]) > 0.5, "the rest")
    space.wait_status(
        "squeezed", lambda status: condition(status, "AtRisk")["reason"] != "NodeFull"
    )


def test_a_size_that_fits_no_node_is_brought_down_until_the_pod_runs(space, free_cpu):
    room = free_cpu()
    space.submit("huge", cpu={"max": format_cpu(room * 3)})
    space.wait_cpu("huge", round(room, 3))
    space.wait_condition("huge", "AtRisk", "NodeFull")


def test_a_pod_that_cannot_start_is_named_as_the_cause(space):
    space.submit("stuck", job=job_spec(sleeper(), pod={"nodeSelector": {"no": "where"}}))
    assert "Unschedulable" in space.wait_condition("stuck", "AtRisk", "PodPending")["message"]


def test_an_impossible_deadline_is_at_risk_from_the_start(space):
    space.submit("hopeless", deadline="10m", cpu={"max": "200m"}, work={"cpuSeconds": 600})
    risk = space.wait_condition("hopeless", "AtRisk", "CpuMaxTooLow")
    assert "cpu.max is 200m" in risk["message"]
    space.wait_cpu("hopeless", 0.2)
    space.edit("hopeless", deadline="10h")
    space.wait_condition("hopeless", "AtRisk", "OnTrack", truth="False")
