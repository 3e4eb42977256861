"""The scheduling gate `kubepace.io/plan`: who has it, when it must go, and the patch that lifts it.

Everything that releases a pod uses `release_patch`: its DeadlineJob, the leader, the chart's
safeguard and `kubepace release --jobs`.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from enum import StrEnum

from kubepace.api.base import Json
from kubepace.api.names import (
    HOLD_REASON_ANNOTATION,
    PLAN_GATE,
    RELEASE_BY_ANNOTATION,
    RELEASE_CAUSE_ANNOTATION,
    RELEASED_AT_ANNOTATION,
)
from kubepace.api.units import format_time, parse_time
from kubepace.scheduling.fit import DEFAULT_SCHEDULER, HOSTNAME, POD_GROUP_FIELDS, PREFERRED

OVERDUE_SECONDS = 120.0
"""The age at which a gated pod that carries no time is overdue."""
# The scheduler adds the weights of the terms that a node meets, and 100 is the most for one.
_WEIGHT = 100


class Cause(StrEnum):
    """Why a pod was released by something other than its DeadlineJob."""

    OVERDUE = "Overdue"
    NO_DEADLINE_JOB = "NoDeadlineJob"
    OPERATOR_STOPPED = "OperatorStopped"
    JOBS_RELEASED = "JobsReleased"
    SAFEGUARD = "Safeguard"


def has_gate(pod_spec: Json) -> bool:
    return any(gate.get("name") == PLAN_GATE for gate in pod_spec.get("schedulingGates") or ())


def is_waiting(pod: Json) -> bool:
    """Tell whether a pod has our gate, and is not being deleted."""
    return has_gate(pod["spec"]) and "deletionTimestamp" not in pod["metadata"]


def annotated_time(pod: Json, key: str) -> float | None:
    with suppress(ValueError, OverflowError):
        found = datetime.fromisoformat((pod["metadata"].get("annotations") or {}).get(key, ""))
        # A time with no zone would mean another instant on each machine.
        return found.timestamp() if found.tzinfo else None
    return None


def release_by(pod: Json) -> float:
    """Return the time from which a gated pod is overdue. An unreadable time counts as none."""
    created_at = parse_time(pod["metadata"]["creationTimestamp"])
    written = annotated_time(pod, RELEASE_BY_ANNOTATION)
    return created_at + OVERDUE_SECONDS if written is None else max(written, created_at)


def is_placed_by_others(pod_spec: Json) -> bool:
    """Tell whether a pod names its node, its group or another scheduler, so is never gated."""
    scheduler = pod_spec.get("schedulerName") or DEFAULT_SCHEDULER
    return any(map(pod_spec.get, ("nodeName", *POD_GROUP_FIELDS))) or scheduler != DEFAULT_SCHEDULER


def hold_patch(pod: Json, until: float, why: str) -> Json:
    annotations = {RELEASE_BY_ANNOTATION: format_time(int(until)), HOLD_REASON_ANNOTATION: why}
    version = pod["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version, "annotations": annotations}}


def release_patch(
    pod: Json, now: float, hostnames: Sequence[str] = (), cause: Cause | None = None
) -> Json:
    """Return the merge patch that lifts our gate, and steers the pod to the first of those nodes.

    The other nodes are fallbacks, since in a large cluster the scheduler scores only a sample. The
    terms name the hostname label, because Karpenter has never read `matchFields`. The patch
    replaces two lists, so it fails if the pod has changed.
    """
    gates = [each for each in pod["spec"]["schedulingGates"] if each["name"] != PLAN_GATE]
    spec: Json = {"schedulingGates": gates or None}
    if hostnames:
        own = ((pod["spec"].get("affinity") or {}).get("nodeAffinity") or {}).get(PREFERRED) or []
        ours = [_term(hostnames[:1])]
        ours += [_term(hostnames)] if len(hostnames) > 1 else []
        spec["affinity"] = {"nodeAffinity": {PREFERRED: own + ours}}
    annotations = {
        RELEASE_BY_ANNOTATION: None,
        HOLD_REASON_ANNOTATION: None,
        RELEASED_AT_ANNOTATION: format_time(now),
        RELEASE_CAUSE_ANNOTATION: cause and cause.value,
    }
    metadata = {"resourceVersion": pod["metadata"]["resourceVersion"], "annotations": annotations}
    return {"metadata": metadata, "spec": spec}


def _term(hostnames: Sequence[str]) -> Json:
    test = {"key": HOSTNAME, "operator": "In", "values": list(hostnames)}
    return {"weight": _WEIGHT, "preference": {"matchExpressions": [test]}}
