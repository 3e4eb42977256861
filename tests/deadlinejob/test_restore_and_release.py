"""Every way of ceasing to pace gives a pod its written size back, on a real kubelet."""

import subprocess
import sys

import pytest

from kubepace.api.names import (
    EVICTION_MARKS,
    OWN_MARKS_ANNOTATION,
    RELEASED_AT_ANNOTATION,
    RESIZED_CONTAINER_ANNOTATION,
    WRITTEN_CPU_ANNOTATION,
)
from kubepace.kube.objects import pick
from tests.support.adoption import MERGE, mark, ours, paced_job, post, wait_adopter, wait_told
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.manifests import job_spec, pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, condition, held_cpu

BY_JOB = "batch.kubernetes.io/job-name"
KARPENTER, AUTOSCALER = EVICTION_MARKS
WRITTEN, SHRUNK = 0.08, 0.02
RESOURCES = {"requests": {"cpu": "80m"}, "limits": {"cpu": "90m"}}
RECORD = {WRITTEN_CPU_ANNOTATION: "80m/90m", RESIZED_CONTAINER_ANNOTATION: "main"}
MARKED = RECORD | EVICTION_MARKS | {OWN_MARKS_ANNOTATION: ",".join(EVICTION_MARKS)}
CPU = {"min": "20m", "max": "50m", "limit": "Follow"}
PACING = {"deadline": "10h", "reserve": 0, "work": {"cpuSeconds": 1}, "cpu": CPU}
ASKING = {"deadline": "10h", "cpu_seconds": "1", "cpu_min": "20m", "reserve": "0"}


def pace(space, name, *, annotations=None, pod=None, **spec):
    """Starts a bare pod and a DeadlineJob for it."""
    body = pod or pod_spec(sleeper(resources=RESOURCES))
    made = space.create(
        "pods", name, metadata={"name": name, "annotations": annotations}, spec=body
    )
    space.submit(name, podRef={"name": name}, **PACING | spec)
    return made


def wait_pod(space, name, cpu, annotations):
    def probe():
        pod = space.find("pods", name)
        return held_cpu(pod) == cpu and pod["metadata"].get("annotations", {}) == annotations

    space.wait(name, probe, f"{cpu} CPU and the annotations {annotations}")
    return space.find("pods", name)


def shrunk(space, name, **more):
    pace(space, name, **more)
    return wait_pod(space, name, SHRUNK, MARKED)


def wait_restored(space, name):
    assert held_cpu(wait_pod(space, name, WRITTEN, {}), "limits") == 0.09


def kubepace(cluster, space, *words):
    """Runs the command for the operator of this namespace alone."""
    environment = cluster.env | {"KUBEPACE_NAMESPACES": f'["{space.name}"]'}
    command = [sys.executable, "-m", "kubepace", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def test_suspend_recommend_and_a_deletion_each_restore_the_pod(module_space):
    space, names = module_space, ("suspended", "advised", "deleted", "held")
    for name in names:
        pace(space, name)
    for name in names:
        wait_pod(space, name, SHRUNK, MARKED)
    space.edit("suspended", suspend=True)
    space.edit("advised", mode="Recommend")
    space.delete("deadlinejobs", "deleted")
    mark(space, "deadlinejobs", "held", finalizers=["example.com/hold"])
    space.delete("deadlinejobs", "held")
    for name in names:
        wait_restored(space, name)
    mark(space, "deadlinejobs", "held", finalizers=None)
    assert "back at 80m" in space.wait_condition("suspended", "Restored")["message"]
    wait_told(space, space.find("pods", "deleted"), "Restored")
    space.edit("suspended", suspend=False)
    wait_pod(space, "suspended", SHRUNK, MARKED)
    for name in names:
        space.delete("pods", name)


@pytest.mark.e2e
def test_the_original_size_outlives_a_deadline_job_that_is_made_again(space):
    spec = job_spec(sleeper(resources={"requests": {"cpu": "80m"}}))
    job = post(space, "jobs", paced_job("again", spec, **ASKING))
    first = wait_adopter(space, job)["metadata"]
    space.wait_cpu("again", SHRUNK, label=BY_JOB)
    space.operator.stop()
    space.delete("deadlinejobs", first["name"])
    space.operator.start()
    second = wait_adopter(space, job, lambda each: each.get("status", {}).get("runs"))
    assert second["status"]["runs"][0]["original"] == {"cpu": WRITTEN}
    mark(space, "jobs", "again", labels={"team": "a"} | ours(paced=None))
    space.wait_cpu("again", WRITTEN, label=BY_JOB)


@pytest.mark.e2e
def test_a_deletion_while_no_operator_runs_is_made_good_within_the_ceiling(open_space):
    with open_space({"maxCpu": "150m"}) as space:
        shrunk(space, "honest")
        shrunk(space, "greedy")
        space.operator.stop()
        mark(space, "pods", "greedy", annotations={WRITTEN_CPU_ANNOTATION: "900m/900m"})
        space.api.call("DELETE", "deadlinejobs", space.name)
        assert not space.items("deadlinejobs")
        space.operator.start()
        wait_restored(space, "honest")
        pod = wait_pod(space, "greedy", 0.15, {})
        assert "the most that the administrator" in wait_told(space, pod, "Restored")["message"]


@pytest.mark.e2e
@pytest.mark.alone
def test_on_a_full_node_it_says_so_and_the_cpu_comes_back_with_the_room(cluster, space, free_cpu):
    shrunk(space, "suspended")
    deleted = shrunk(space, "deleted")
    rest = {"requests": {"cpu": f"{free_cpu() - 0.01:.3f}"}}
    space.create("pods", "other", spec=pod_spec(sleeper(resources=rest)))
    space.wait("other", lambda: held_cpu(space.find("pods", "other")), "the node to be full")
    space.edit("suspended", suspend=True)
    space.delete("deadlinejobs", "deleted")
    space.wait_condition("suspended", "Restored", "NodeFull", "False")
    assert "node is full" in wait_told(space, deleted, "NotRestored")["message"]
    code, said = kubepace(cluster, space, "release", "--jobs", "--timeout=3")
    assert (code, "2 pods are not restored after 3s" in said) == (1, True), said
    assert kubepace(cluster, space, "release", "--jobs", "--uninstall", "--timeout=1")[0] == 0
    space.delete("pods", "other")
    wait_restored(space, "suspended")
    wait_restored(space, "deleted")


@pytest.mark.e2e
@pytest.mark.parametrize("elects", [True, False], ids=["elected", "alone"])
def test_a_release_needs_no_operator_and_holds_one_until_it_is_resumed(cluster, open_space, elects):
    with open_space({"leaderElection": {"enabled": elects}}) as space:
        shrunk(space, "old")
        space.operator.stop()
        code, said = kubepace(cluster, space, "release", "--jobs")
        assert (code, "Pod old is back at 80m CPU" in said) == (0, True), said
        wait_restored(space, "old")

        space.operator.start()
        space.submit("new", job=job_spec(sleeper(resources=RESOURCES)), **PACING)
        for name in ("old", "new"):
            assert "resume --jobs" in space.wait_condition(name, "Ready", "Released")["message"]
        assert held_cpu(space.wait_cpu("new")) == held_cpu(space.find("pods", "old")) == WRITTEN
        assert "all were released" in kubepace(cluster, space, "doctor", "--local")[1]

        assert "paces jobs again" in kubepace(cluster, space, "resume", "--jobs")[1]
        wait_pod(space, "old", SHRUNK, MARKED)
        space.wait_cpu("new", SHRUNK)
        assert kubepace(cluster, space, "release", "--jobs")[0] == 0
        assert held_cpu(space.wait_cpu("new")) == held_cpu(space.find("pods", "old")) == WRITTEN


@pytest.mark.e2e
def test_a_pod_that_was_shrunk_before_pods_had_a_record_is_taken_up(cluster, space):
    for name in ("paced", "released"):
        shrunk(space, name)
        space.wait_status(name, lambda status: status.get("resizes"))
    space.operator.stop()
    for name in ("paced", "released"):
        mark(space, "pods", name, annotations=dict.fromkeys(MARKED))
        [run] = space.status(name)["runs"]
        del run["resized"]
        older = {"status": {"runs": [run]}}
        space.api.call(
            "PATCH", "deadlinejobs", space.name, f"{name}/status", json=older, headers=MERGE
        )
    mark(space, "deadlinejobs", "released", labels={"part": "b"})
    assert kubepace(cluster, space, "release", "--jobs", "-lpart=b")[0] == 0
    wait_restored(space, "released")
    space.operator.start()
    wait_pod(space, "paced", SHRUNK, MARKED)


@pytest.mark.e2e
def test_marks_follow_evictable_and_the_deadline_and_spare_the_users_own(space):
    theirs = {AUTOSCALER: "true"}
    pace(space, "own", annotations=theirs)
    marked = theirs | RECORD | {KARPENTER: "true", OWN_MARKS_ANNOTATION: KARPENTER}
    wait_pod(space, "own", SHRUNK, marked)
    space.edit("own", evictable=True)
    wait_pod(space, "own", SHRUNK, theirs | RECORD)

    shrunk(space, "late")
    space.edit("late", deadline="1s")
    wait_pod(space, "late", 0.05, RECORD)

    space.submit("small", job=job_spec(sleeper(8, resources=RESOURCES)), **PACING)
    name = space.wait_cpu("small", SHRUNK)["metadata"]["name"]
    assert space.jobs("small")[0]["spec"]["template"]["metadata"]["annotations"] == RECORD
    released = pick(space.find("pods", name)["metadata"]["annotations"], RELEASED_AT_ANNOTATION)
    wait_pod(space, name, SHRUNK, MARKED | released)
    space.wait_finished("small")
    wait_pod(space, name, None, RECORD | released)


@pytest.mark.e2e
def test_a_terminating_pod_is_asked_to_have_its_original_size(space):
    lingering = sleeper(resources=RESOURCES) | {"command": ["sleep", "600"]}
    shrunk(space, "leaving", pod=pod_spec(lingering) | {"terminationGracePeriodSeconds": 60})
    space.delete("pods", "leaving")

    def asked():
        return space.find("pods", "leaving")["spec"]["containers"][0]["resources"]

    space.wait("leaving", lambda: asked() == RESOURCES, "its written size")


@pytest.mark.e2e
def test_without_the_right_to_annotate_nothing_is_shrunk_and_it_says_so(cluster, api, tmp_path):
    def refuse(request):
        is_refused = request.method == "PATCH" and request.path.endswith("/pods/kept")
        return Answer({"message": "no right to patch pods"}, 403) if is_refused else None

    space = Space(api)
    with api_proxy(api, tmp_path, refuse) as proxy:
        space.operator = Operator(cluster, tmp_path, "-n", space.name, env=proxy.env).start()
        try:
            pace(space, "kept")
            status = space.wait_status(
                "kept",
                lambda status: "patch pods" in condition(status, "Stalled").get("message", ""),
            )
            assert "not shrunk" in condition(status, "Stalled")["message"]
            assert space.find("pods", "kept")["spec"]["containers"][0]["resources"] == RESOURCES
        finally:
            space.operator.stop()
            space.remove()


@pytest.mark.e2e
def test_a_restore_that_is_refused_is_told_on_the_cron_job_too(cluster, space):
    work = sleeper(resources={"requests": {"cpu": "200m"}})
    runs = paced_job(None, job_spec(work), cpu_max="200m", cpu_min="20m", cpu_seconds="1")
    cron_job = space.create("cronjobs", "rare", spec={"schedule": "@yearly", "jobTemplate": runs})
    cluster.kubectl("-n", space.name, "create", "job", "run", "--from=cronjob/rare")
    space.wait_cpu("run", 0.02, label="job-name")
    space.create("resourcequotas", "tight", spec={"hard": {"requests.cpu": "30m"}})
    space.wait("run", lambda: space.find("resourcequotas", "tight")["status"], "the quota")
    mark(space, "cronjobs", "rare", labels=ours(paced="false"))
    assert wait_told(space, cron_job, "NotRestored")["message"].startswith("Job run: ")
