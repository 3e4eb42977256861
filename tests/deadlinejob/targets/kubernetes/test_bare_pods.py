"""What is read from a pod's versions, in the order in which a watch would deliver them."""

from itertools import pairwise

import pytest

from kubepace.api.units import format_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.workload import RunState
from kubepace.deadlinejob.targets.kubernetes.containers import DEFAULT_CONTAINER, main_container
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules, paced_container
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges
from kubepace.deadlinejob.targets.kubernetes.watches import note_deletion, trim_bare_pod
from kubepace.deadlinejob.targets.kubernetes.workloads import require_bare, runs_of, workload_of_pod
from kubepace.kube.informer import DELETED
from tests.support.snapshots import START, resource

RUNNING = {"running": {"startedAt": format_time(START)}}


def exited(code, at):
    times = {"startedAt": format_time(START), "finishedAt": format_time(START + at)}
    return {"terminated": {"exitCode": code} | times}


def pod(states, *, deleted=None, gone=False, cpu=None, meta=None, policy="Never", **status):
    """`deleted` is the time that `deletionTimestamp` names, and the grace."""
    meta = {"name": "p", "uid": "u", "creationTimestamp": format_time(START)} | (meta or {})
    if deleted:
        meta["deletionTimestamp"] = format_time(START + deleted[0])
        meta["deletionGracePeriodSeconds"] = deleted[1]
    containers = [
        {"name": name, "resources": {"requests": {"cpu": (cpu or {}).get(name, "100m")}}}
        for name in states
    ]
    status["containerStatuses"] = [{"name": name, "state": each} for name, each in states.items()]
    spec = {"containers": containers, "nodeName": "node", "restartPolicy": policy}
    kept = trim_bare_pod({"metadata": meta, "spec": spec, "status": {"phase": "Running"} | status})
    return kept | ({DELETED: True} if gone else {})


def rules_for(last):
    return CpuRules.for_pod(resource(podRef={"name": "p"}), last, LimitRanges())


def read(*versions):
    for before, after in pairwise(versions):
        note_deletion(before, after)
    return workload_of_pod(versions[-1], rules_for(versions[-1]), START + 100)


@pytest.mark.parametrize(
    ("names", "more", "chosen"),
    [
        (["vault", "base", "airflow-xcom-sidecar"], {}, "base"),
        (["wait", "main"], {}, "main"),
        (["wait", "main", "b"], {"meta": {"annotations": {DEFAULT_CONTAINER: "b"}}}, "b"),
        (["a", "b"], {"meta": {"annotations": {DEFAULT_CONTAINER: "absent"}}}, "a"),
        (["step-get", "step-build", "sidecar-db"], {}, "step-build"),
        (["step-get", "step-build", "step-push"], {"cpu": {"step-build": 2}}, "step-build"),
        (["a", "b"], {"cpu": {"b": 2}}, "a"),
    ],
)
def test_the_main_container(names, more, chosen):
    assert main_container(pod(dict.fromkeys(names, RUNNING), **more)) == chosen


def test_a_chosen_step_stays_chosen_once_it_is_the_smaller():
    job = resource(podRef={"name": "p"})
    job.status = job.status.model_copy(update={"target": {"container": "step-a"}})
    assert paced_container(job, pod({"step-a": RUNNING, "step-b": RUNNING}))["name"] == "step-a"


LIVE = {"base": RUNNING, "side": RUNNING}
DONE = LIVE | {"base": exited(0, 50)}
BOTH = DONE | {"side": exited(137, 52)}
LAST = {"deleted": (52, 0), "gone": True, "phase": "Failed"}
ENDINGS = {
    "running": ([pod(LIVE)], RunState.RUNNING),
    "the sidecar runs on": ([pod(DONE)], RunState.SUCCEEDED),
    "deleted in the second of its end": (
        [pod(DONE), pod(DONE, deleted=(80, 30)), pod(BOTH, **LAST)],
        RunState.SUCCEEDED,
    ),
    "its end is reported after the deletion": (
        [pod(LIVE), pod(LIVE, deleted=(81, 30)), pod(BOTH, **LAST)],
        RunState.SUCCEEDED,
    ),
    "being deleted": ([pod(LIVE), pod(LIVE, deleted=(80, 30))], RunState.RUNNING),
    "exits with 0 as soon as it is told to": (
        [pod(LIVE), pod(LIVE, deleted=(80, 30)), pod(BOTH, **LAST)],
        RunState.LOST,
    ),
    "exits with 0 in its grace": (
        [pod(LIVE), pod(LIVE, deleted=(70, 30)), pod(BOTH, **LAST)],
        RunState.LOST,
    ),
    "deleted by force": ([pod(LIVE), pod(LIVE, deleted=(50, 0), gone=True)], RunState.LOST),
    "failed": ([pod(LIVE | {"base": exited(3, 50)})], RunState.FAILED),
    "to be retried": ([pod(LIVE | {"base": exited(3, 50)}, policy="OnFailure")], RunState.RUNNING),
    "evicted": ([pod(BOTH, phase="Failed", reason="Evicted")], RunState.FAILED),
    "never started": ([pod({"base": {"waiting": {}}}, phase="Failed")], RunState.FAILED),
}


@pytest.mark.parametrize("case", ENDINGS)
def test_the_outcome(case):
    versions, state = ENDINGS[case]
    workload = read(*versions)
    assert workload.state is state
    assert (workload.ended_at is None) == (state is RunState.RUNNING)
    assert (workload.runs[-1].state is RunState.SUCCEEDED) == (state is RunState.SUCCEEDED)


def test_a_jobs_pod_that_a_ttl_of_0_removes_in_the_second_of_its_end_has_succeeded():
    done = {"main": exited(0, 50)}
    last = pod(done, phase="Succeeded", deleted=(50, 0), gone=True)
    note_deletion(pod(done, phase="Succeeded"), last)
    assert runs_of(last, rules_for(last), START + 51)[-1].state is RunState.SUCCEEDED


def test_a_step_runs_from_its_turn_and_the_task_ends_with_its_last_step():
    def task(*states):
        steps = dict(zip(("step-a", "step-b", "step-c"), states, strict=True))
        return read(pod(steps | {"sidecar-db": RUNNING}, cpu={"step-b": 1}))

    assert task(RUNNING, RUNNING, RUNNING).runs[-1].state is RunState.WAITING
    assert task(exited(0, 20), RUNNING, RUNNING).runs[-1].started_at == START + 20
    after_ours = task(exited(0, 20), exited(0, 60), RUNNING)
    assert after_ours.is_wrapping_up
    assert after_ours.ended_at is None
    assert task(exited(0, 20), exited(0, 60), exited(0, 70)).ended_at == START + 70
    assert "step-c exited with 1" in task(exited(0, 20), exited(0, 60), exited(1, 70)).message


def owned_by(api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "o", "uid": "o", "controller": True}
    return pod(LIVE, meta={"ownerReferences": [owner]})


def test_only_a_pod_that_can_end_and_is_no_jobs_is_taken():
    require_bare(owned_by("argoproj.io/v1alpha1", "Workflow"), "base")
    with pytest.raises(TerminalError, match="use jobRef"):
        require_bare(owned_by("batch/v1", "Job"), "base")
    with pytest.raises(TerminalError, match="never ends"):
        require_bare(pod(LIVE, policy="Always"), "base")


def vpa(first, second):
    text = f"Pod resources updated by sizer: container 0: {first}; container 1: {second}"
    return {"annotations": {"vpaUpdates": text, "vpaObservedContainers": "wait, main"}}


ALONE = {"kueue.x-k8s.io/managed": "true"}


@pytest.mark.parametrize(
    ("meta", "reason"),
    [
        ({}, None),
        (vpa("", "memory request, cpu request, cpu limit"), "ManagedByVpa"),
        (vpa("", ""), "ManagedByVpa"),
        (vpa("memory request", "memory request, memory limit"), None),
        (vpa("cpu request", ""), None),
        ({"labels": ALONE}, "ManagedByKueue"),
        ({"labels": ALONE | {"kueue.x-k8s.io/pod-group-name": "g"}}, None),
        ({"labels": {"kueue.x-k8s.io/podset": "main"}}, None),
    ],
)
def test_whose_pods_are_left_alone(meta, reason):
    bounds = read(pod({"wait": RUNNING, "main": RUNNING}, meta=meta)).runs[-1].bounds
    assert (bounds.why_fixed and bounds.why_fixed.reason) == reason
    assert (bounds.why_highest and bounds.why_highest.reason) == reason


def sized(cpu, memory, **more):
    return {"resources": {"requests": {"cpu": cpu, "memory": memory}}} | more


@pytest.mark.parametrize(
    ("spec", "cores", "mib"),
    [
        ({}, 0.1, 100),
        ({"initContainers": [sized("50m", "30Mi", restartPolicy="Always")]}, 0.15, 130),
        ({"initContainers": [sized("2", "30Mi")]}, 2, 100),
        (sized("1", "1Gi"), 1, 1024),
        (sized("1", "1Gi", overhead={"cpu": "250m", "memory": "6Mi"}), 1.25, 1030),
    ],
    ids=["alone", "sidecar", "init-container", "pod-level", "overhead"],
)
def test_a_run_knows_what_its_whole_pod_reserves(spec, cores, mib):
    whole = pod({"main": RUNNING})
    whole["spec"] |= {"containers": [sized("100m", "100Mi", name="main")]} | spec
    [run] = read(whole).runs
    assert (run.pod_cpu.total(run.requested), run.memory / 2**20) == pytest.approx((cores, mib))
