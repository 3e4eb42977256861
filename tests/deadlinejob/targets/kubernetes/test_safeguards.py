"""On real pods: the right container is paced, and only as far as does it no harm."""

import pytest

from tests.support.manifests import capped, job_spec, pod_spec, shell, sleeper
from tests.support.space import held_cpu, seconds

WRITTEN = {"requests": {"cpu": "200m"}}
PROBE = {
    "exec": {"command": ["test", "!", "-e", "/ill"]},
    "periodSeconds": 1,
    "failureThreshold": 600,
}


def requested(pod):
    return {c["name"]: c["resources"]["requests"]["cpu"] for c in pod["spec"]["containers"]}


def test_a_container_that_is_not_in_the_template_is_left_alone(module_space):
    space = module_space
    main, proxy = sleeper(resources=capped("40m")), sleeper(name="proxy", resources=capped("10m"))
    # A Job adopts a pod that matches its selector, so this one stands for an injector's work.
    labels = {"job-name": "meshed"}
    meta = {"name": "meshed", "labels": labels}
    space.create("pods", "meshed", metadata=meta, spec=pod_spec(proxy, main))
    space.wait_cpu("meshed", 0.04, label="job-name")
    job = job_spec(main, manualSelector=True, selector={"matchLabels": labels})
    job["template"]["metadata"] = {"labels": labels}
    space.create("jobs", "meshed", spec=job)
    space.submit("meshed", jobRef={"name": "meshed"}, cpu={"max": "150m"})
    pod = space.wait_cpu("meshed", 0.15, label="job-name")
    assert requested(pod) == {"proxy": "10m", "main": "150m"}
    space.delete("jobs", "meshed")


def test_a_container_is_raised_only_after_its_init_containers(module_space):
    space = module_space
    job = job_spec(sleeper(resources=capped("20m")), pod={"initContainers": [sleeper(8, name="a")]})
    space.create("jobs", "dump", spec=job)
    space.submit("dump", jobRef={"name": "dump"}, cpu={"max": "100m"})
    pod = space.wait_cpu("dump", 0.1, label="job-name")
    [run] = space.wait_status("dump", lambda status: "requestedAt" in status["runs"][0])["runs"]
    [init] = pod["status"]["initContainerStatuses"]
    assert run["requestedAt"] >= seconds(init["state"]["terminated"]["finishedAt"])
    space.delete("jobs", "dump")


def test_a_job_with_pod_level_resources_starts_as_written(module_space):
    space = module_space
    job = job_spec(sleeper(resources=WRITTEN), pod={"resources": WRITTEN})
    space.submit("whole", cpu={"max": "50m"}, job=job)
    space.wait_condition("whole", "Stalled", "PodLevelResources")
    assert requested(space.pods("whole")[0]) == {"main": "200m"}
    space.delete("jobs", space.status("whole")["workload"]["name"])


def test_a_sidecars_failing_liveness_probe_raises_the_pod(module_space, cluster):
    space = module_space
    job = job_spec(sleeper(resources=WRITTEN), sleeper(name="proxy", livenessProbe=PROBE))
    space.submit("proxied", cpu={"max": "50m"}, job=job)
    pod = space.wait_cpu("proxied", 0.05)["metadata"]["name"]
    cluster.kubectl("exec", "-n", space.name, pod, "-c", "proxy", "--", "touch", "/ill")
    space.wait_cpu("proxied", 0.2)
    space.delete("jobs", space.status("proxied")["workload"]["name"])


@pytest.mark.parametrize(
    ("probe", "limit"), [("livenessProbe", "Follow"), ("readinessProbe", None)]
)
def test_a_pod_whose_probe_fails_is_raised_for_good(module_space, cluster, probe, limit):
    space, name = module_space, probe.lower()
    main = shell("sleep 3600", resources=capped("200m"), **{probe: PROBE})
    cpu = {"max": "50m"} | ({"limit": limit} if limit else {})
    space.submit(name, cpu=cpu, job=job_spec(main))
    pod = space.wait_cpu(name, 0.05)["metadata"]["name"]
    cluster.kubectl("exec", "-n", space.name, pod, "--", "touch", "/ill")
    space.wait_cpu(name, 0.2)

    cluster.kubectl("exec", "-n", space.name, pod, "--", "rm", "/ill")
    space.operator.kill()
    cluster.kubectl("delete", "events", "-n", space.name, "--field-selector=reason=Unhealthy")
    space.operator.start()
    space.edit(name, cpu={"max": "60m"})
    status = space.wait_status(name, lambda status: status["observedGeneration"] == 2)
    assert status["target"]["probeFailed"]
    assert [held_cpu(space.pods(name)[0], side) for side in ("requests", "limits")] == [0.2, 0.2]
    assert "ProbeFailed" in {each["reason"] for each in status["decisions"]}
    assert requested(space.pods(name)[0]) == {"main": "200m"}
    space.delete("jobs", status["workload"]["name"])
