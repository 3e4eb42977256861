"""Pods with their own `spec.resources`: their sizes, their resize and their restore."""

import pytest

from kubepace.api.deadlinejob.status import Refusal, RunStatus, Size
from kubepace.api.units import format_time
from kubepace.deadlinejob.restorer import ResizedPod, restore_step
from kubepace.deadlinejob.targets.kubernetes import pod_level
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules, qos_class
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges
from kubepace.deadlinejob.targets.kubernetes.resize import view_of
from kubepace.deadlinejob.targets.kubernetes.safeguards import with_floors
from kubepace.deadlinejob.targets.kubernetes.watches import trim_bare_pod
from kubepace.deadlinejob.targets.kubernetes.workloads import runs_of
from tests.model.api_server import merged
from tests.support.manifests import pod_spec, sleeper
from tests.support.snapshots import START, resource

META = {"name": "p", "namespace": "n", "uid": "u", "creationTimestamp": format_time(START)}
MEMORY = {"requests": {"memory": "64Mi"}, "limits": {"memory": "64Mi"}}
RESTARTS = [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]


def cpu(request=None, limit=None):
    sides = {"requests": request, "limits": limit}
    return {side: {"cpu": amount} for side, amount in sides.items() if amount}


def spec(whole, own=None, *others, **more):
    return pod_spec(sleeper(resources=own or {}), *others, resources=whole, **more)


def other(request=None, limit=None, **more):
    return sleeper(name="other", resources=cpu(request, limit), **more)


def running(written, **status):
    """Return the pod as a kubelet with the feature gate reports it, once it has its size."""
    state = {"running": {"startedAt": format_time(START)}}
    statuses = [each | {"state": state} for each in written["containers"]]
    whole = {
        "allocatedResources": written["resources"]["requests"],
        "resources": written["resources"],
    }
    status = whole | {"containerStatuses": statuses} | status
    return trim_bare_pod(
        {"metadata": META, "spec": written | {"nodeName": "node"}, "status": status}
    )


def read(pod, job=None, **limit):
    job = job or resource(podRef={"name": "p"}, cpu={"max": 4} | limit)
    rules = CpuRules.for_pod(job, pod, LimitRanges())
    return rules, with_floors(runs_of(pod, rules, START)[-1], rules, None)


def patched(written, patch):
    [change], [own, *others] = patch["containers"], written["containers"]
    return merged(written, patch | {"containers": [merged(own, change), *others]})


def resized(written, cores, mode=None):
    rules, run = read(running(written), **({"limit": mode} if mode else {}))
    assert not run.bounds.why_fixed
    return patched(written, rules.share.patch(rules.resources(run.bounds.clamp(cores))))


# The pod as written, the cores that pacing wants, `cpu.limit`, and the pod afterwards.
RESIZES = {
    "pod-only": (spec(cpu("2", "3")), 0.5, None, spec(cpu("500m", "3"))),
    "past-the-limit": (spec(cpu("1", "2")), 3, None, spec(cpu("3", "3"))),
    "follow": (spec(cpu("2", "3")), 0.5, "Follow", spec(cpu("500m", "500m"))),
    "keep": (spec(cpu("1", "2")), 3, "Keep", spec(cpu("2", "2"))),
    "equal-request": (spec(cpu("2", "3"), cpu("2")), 1, None, spec(cpu("1", "3"), cpu("1"))),
    "equal-limit": (
        spec(cpu("1", "2"), cpu("1", "2")),
        3,
        None,
        spec(cpu("3", "3"), cpu("3", "3")),
    ),
    "own-limit": (spec(cpu("1"), cpu("1", "2")), 3, None, spec(cpu("3"), cpu("3", "3"))),
    "smaller-request": (spec(cpu("2"), cpu("1")), 0.5, None, spec(cpu("1001m"), cpu("1"))),
    "neighbour": (
        spec(cpu("2", "3"), None, other("250m")),
        0.5,
        None,
        spec(cpu("750m", "3"), None, other("250m")),
    ),
    "neighbours-limit": (
        spec(cpu("2", "3"), None, other("250m", "1")),
        0.5,
        "Follow",
        spec(cpu("1", "1"), None, other("250m", "1")),
    ),
    "shared": (spec(cpu("2"), None, other()), 0.5, None, spec(cpu("2"), None, other())),
    "init-container": (
        spec(cpu("2"), initContainers=[other("1")]),
        0.5,
        None,
        spec(cpu("1"), initContainers=[other("1")]),
    ),
    "stays-burstable": (
        spec(merged(MEMORY, cpu("1", "2"))),
        2,
        None,
        spec(merged(MEMORY, cpu("2", "2001m"))),
    ),
    "guaranteed-shrink": (
        spec(merged(MEMORY, cpu("2", "2"))),
        1,
        None,
        spec(merged(MEMORY, cpu("2", "2"))),
    ),
    "guaranteed-raise": (
        spec(merged(MEMORY, cpu("2", "2"))),
        3,
        None,
        spec(merged(MEMORY, cpu("3", "3"))),
    ),
}
resizes = pytest.mark.parametrize(
    ("written", "cores", "mode", "expected"), RESIZES.values(), ids=RESIZES
)


class Server:
    def __init__(self, written):
        self.spec = written

    async def patch(self, path, patch, kind=None):
        if path.endswith("/resize"):
            self.spec = patched(self.spec, patch["spec"])
        return self.pod

    @property
    def pod(self):
        return merged(running(self.spec), {"metadata": {"resourceVersion": "1"}})


@resizes
async def test_a_resize_and_its_restore(written, cores, mode, expected):
    server = Server(resized(written, cores, mode))
    assert server.spec == expected
    ours = ResizedPod("n", "p", "u", "main", read(running(written))[1].original)
    await restore_step(server, server.pod, ours, None)
    assert server.spec == written
    assert (await restore_step(server, server.pod, ours, None)).restored


def test_the_whole_pod_is_counted_at_each_size():
    written = spec(cpu("2"), None, other("250m"), overhead={"cpu": "100m"})
    _, run = read(running(written, allocatedResources={"cpu": "2100m"}))
    assert (run.requested, run.allocated, run.other_cpu) == (1.75, 1.75, 0.35)
    assert run.pod_cpu.total(0.5) == pytest.approx(0.85)


@pytest.mark.parametrize(
    ("granted", "applied", "condition", "allocated", "obstacle"),
    [
        ("2", "1991m", None, 2, None),
        ("1", "1", ("PodResizePending", "Deferred"), 1, "NodeFull"),
        ("2", "1", ("PodResizeInProgress", "Error"), 1, "ResizeRefused"),
    ],
)
def test_a_size_counts_once_it_is_granted(granted, applied, condition, allocated, obstacle):
    conditions = [{"type": condition[0], "reason": condition[1]}] if condition else []
    status = {"allocatedResources": {"cpu": granted}, "resources": cpu(applied)}
    pod = running(spec(cpu("2", "3")), conditions=conditions, **status)
    _, run = read(pod)
    assert (run.allocated, run.obstacle and run.obstacle.reason) == (allocated, obstacle)
    assert view_of(pod, "main", None).allocated == Size(cpu=allocated, limit=3)


@pytest.mark.parametrize(
    ("written", "reason"),
    [
        (spec(cpu("1", "3"), cpu("1", "2")), "PodLevelResources"),
        (spec(cpu("3"), cpu("1", "2")), "PodLevelResources"),
        (spec(cpu("1"), None, other("1")), "PodLevelResources"),
        (spec(cpu("2"), None, other("1", resizePolicy=RESTARTS)), "ResizeWouldRestart"),
        (spec(MEMORY, cpu("1")), None),
    ],
)
def test_which_pods_are_left_alone(written, reason):
    why = read(running(written))[1].bounds.why_fixed
    assert (why and why.reason) == reason


@pytest.mark.parametrize(("holds", "why_fixed"), [(2, pod_level.UNSUPPORTED), (1, None)])
def test_only_a_shrunk_pod_asks_again_after_a_refusal(holds, why_fixed):
    job, message = resource(podRef={"name": "p"}), "pods with pod-level resources cannot be resized"
    refusal = Refusal(reason="ResizeRefused", message=message, retry_at=START)
    job.status.runs = [
        RunStatus(id="u/0", name="p", cpu=holds, original=Size(cpu=2), refusal=refusal)
    ]
    assert read(running(spec(cpu(str(holds)))), job)[1].bounds.why_fixed == why_fixed


@pytest.mark.e2e
@resizes
def test_a_real_server_admits_the_new_size_in_the_same_class(
    module_space, written, cores, mode, expected
):
    def class_of(tried):
        body = {"metadata": {"name": "tried"}, "spec": tried}
        made = module_space.api.call(
            "POST", "pods", module_space.name, json=body, params={"dryRun": "All"}
        )
        return made["status"]["qosClass"]

    assert class_of(resized(written, cores, mode)) == class_of(written) == qos_class(written)


@pytest.mark.e2e
def test_a_real_server_without_the_feature_is_recognised(module_space):
    space, written = module_space, spec(cpu("40m", "100m"))
    space.create("pods", "whole", spec=written)
    space.submit("whole", podRef={"name": "whole"}, cpu={"max": "20m"})
    space.wait_condition("whole", "Stalled", "PodLevelResources")
    pod = space.find("pods", "whole")
    assert pod["spec"]["resources"] == written["resources"]

    patch = {"spec": read(trim_bare_pod(pod))[0].share.patch(cpu("20m"))}
    headers = {"Content-Type": "application/strategic-merge-patch+json"}
    reply = space.api.request(
        "PATCH", "pods", space.name, "whole/resize", json=patch, headers=headers
    )
    refusal = Refusal(reason="ResizeRefused", message=reply.json()["message"], retry_at=START)
    job = resource(podRef={"name": "p"})
    job.status.runs = [RunStatus(id="u/0", name="p", cpu=1, original=Size(cpu=1), refusal=refusal)]
    assert reply.status_code == 422
    assert read(running(written), job)[1].bounds.why_fixed == pod_level.UNSUPPORTED
