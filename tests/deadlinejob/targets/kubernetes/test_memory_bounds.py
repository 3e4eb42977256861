"""What is read of a pod's memory: how far its request may fall, and whether it ran short."""

import pytest

from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION, WRITTEN_MEMORY_ANNOTATION
from kubepace.deadlinejob.targets.kubernetes import memory, watches
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import parse_limit_ranges
from tests.support.manifests import capped, pod_spec, sleeper
from tests.support.snapshots import resource

MIB = 2**20
BURSTABLE = {"requests": {"cpu": "1", "memory": "800Mi"}, "limits": {"memory": "1000Mi"}}


def pod(*others, annotations=None, status=None, spec=None, **main):
    containers = sleeper(**{"resources": BURSTABLE} | main), *others
    metadata = {"name": "p", "uid": "u", "annotations": annotations or {}}
    whole = {
        "metadata": metadata,
        "spec": pod_spec(*containers, **spec or {}),
        "status": status or {},
    }
    return watches.pods(None, "").trim(whole)


def bounds(seen, *limits):
    ranges = parse_limit_ranges([{"spec": {"limits": list(limits)}}])
    return memory.bounds_of(seen, CpuRules.for_pod(resource(), seen, ranges))


def other(size):
    return sleeper(name="other", resources=capped("1", memory=size))


@pytest.mark.parametrize(
    ("spec", "limit", "lowest"),
    [
        ({}, {"type": "Container", "min": {"memory": "300Mi"}}, 300),
        ({}, {"type": "Container", "maxLimitRequestRatio": {"memory": "4"}}, 250),
        ({}, {"type": "Pod", "min": {"memory": "300Mi"}}, 200),
        ({}, {"type": "Pod", "maxLimitRequestRatio": {"memory": "2"}}, 450),
        ({"initContainers": [other("600Mi") | {"name": "init"}]}, {}, 500),
    ],
)
def test_the_lowest_request(spec, limit, lowest):
    assert bounds(pod(other("100Mi"), spec=spec), limit).lowest == lowest * MIB


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ({"resources": capped("1", memory="1Gi")}, "Guaranteed"),
        ({"resources": {"requests": {"cpu": "1"}}}, "has none"),
        ({"spec": {"resources": {"requests": {"memory": "1Gi"}}}}, "spec.resources"),
        (
            {"resizePolicy": [{"resourceName": "memory", "restartPolicy": "RestartContainer"}]},
            "restart",
        ),
        ({"annotations": {"vpaUpdates": "By x: container 0: memory request"}}, "VerticalPod"),
    ],
)
def test_a_request_that_must_stay(shape, cause):
    assert cause in bounds(pod(**shape)).why_fixed


def record(text):
    return {WRITTEN_MEMORY_ANNOTATION: text, RESIZED_CONTAINER_ANNOTATION: "main"}


@pytest.mark.parametrize(
    ("text", "cpu_limit", "written"),
    [
        (str(900 * MIB), "2", 900 * MIB),
        (str(9000 * MIB), "2", 1000 * MIB),
        (str(1000 * MIB), "1", 1000 * MIB - 1024),
        ("lots", "2", None),
        ("0", "2", None),
    ],
)
def test_a_restore_stays_within_the_limit_and_the_qos_class(text, cpu_limit, written):
    resources = BURSTABLE | {"limits": {"cpu": cpu_limit, "memory": "1000Mi"}}
    seen = pod(annotations=record(text), resources=resources)
    assert memory.view_of(seen, seen["spec"]["containers"][0]).written == written


def ended(state="state", **end):
    return {"containerStatuses": [{"name": "main", state: {"terminated": end}}]}


def disrupted(reason):
    return {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("status", "if_lowered", "otherwise"),
    [
        (ended(reason="OOMKilled"), True, True),
        (ended("lastState", reason="OOMKilled"), True, True),
        ({"phase": "Failed", "reason": "Evicted"}, True, False),
        (disrupted("TerminationByKubelet"), True, False),
        (ended(exitCode=137), True, False),
        (ended(exitCode=137) | {"reason": "DeadlineExceeded"}, False, False),
        (ended("lastState", exitCode=137, reason="RestartingAllContainers"), False, False),
        (ended(exitCode=1), False, False),
        (disrupted("PreemptionByScheduler"), False, False),
    ],
)
def test_what_counts_as_a_shortage(status, if_lowered, otherwise):
    assert (
        bool(memory.shortage_of(pod(status=status, annotations=record("1")), is_lowered=True))
        == if_lowered
    )
    assert bool(memory.shortage_of(pod(status=status), is_lowered=False)) == otherwise
