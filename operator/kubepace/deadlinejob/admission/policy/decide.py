"""The decision for one new pod: whether this instance will pace it, and the patch that gates it.

A gate that nobody lifts delays a pod until it is overdue, so a pod is gated only when a
DeadlineJob of this instance will act on it. The patch also makes the two changes that no resize
can: it gives a BestEffort pod a request, and frees a request from its limit if the owner asks.
"""

from collections.abc import Sequence

from kubepace.api import names
from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import CpuSpec, LimitMode
from kubepace.api.resource import Mode
from kubepace.api.selector import matches_labels, parse_selector
from kubepace.api.settings import Settings
from kubepace.api.units import format_cpu, format_time
from kubepace.deadlinejob.admission.policy.snapshot import Pacer, Pacing, Sizes, Target
from kubepace.deadlinejob.adoption.policy import decide as adoption
from kubepace.deadlinejob.adoption.policy.manifest import foreseen_refusal
from kubepace.deadlinejob.adoption.policy.snapshot import Snapshot
from kubepace.planner.policy.gate import has_gate

RELEASE_SECONDS = 30
"""How long a pod may wait for its first plan, which is enough for a change of leader."""
BEST_EFFORT, GUARANTEED = "BestEffort", "Guaranteed"
# A manifest that was copied from a held pod brings these along.
_OF_AN_EARLIER_HOLD = (
    names.HOLD_REASON_ANNOTATION,
    names.RELEASED_AT_ANNOTATION,
    names.RELEASE_CAUSE_ANNOTATION,
)
# These stalls end when the pod comes to exist.
_AWAITING_THE_POD = (None, "JobNotFound", "PodNotFound", "PodRefused")


def pacing_of(
    target: Target, pacers: Sequence[Pacer], settings: Settings, own_lease: str, now: float
) -> Pacing | None:
    """Return how this instance will pace the target's pods, or None if it will not change them."""
    if target.is_under_kueue or settings.mode is Mode.RECOMMEND:
        return None
    selector = parse_selector(settings.selector or "")
    concerned = [each for each in pacers if _is_about(each, target)]
    if pacer := min(concerned, key=lambda each: (each.is_over, each.rank), default=None):
        is_ours = pacer.served_by in (None, own_lease) and matches_labels(selector, pacer.labels)
        is_at_work = not pacer.is_over and pacer.stalled_for in _AWAITING_THE_POD
        pacing = Pacing.model_validate(pacer.spec) if is_ours and is_at_work else None
    elif target.adoption and settings.adoption.enabled:
        pacing = _by_adoption(target.adoption, settings, now)
    else:
        return None
    return pacing if pacing and pacing.may_act else None


def _is_about(pacer: Pacer, target: Target) -> bool:
    """Tell it from the DeadlineJob of an earlier Job or pod of the same name."""
    if target.owner_uid:
        return pacer.uid == target.owner_uid
    return pacer.target_uid == target.uid if pacer.target_uid else not pacer.is_over


def _by_adoption(seen: Snapshot, settings: Settings, now: float) -> Pacing | None:
    manifest = adoption.decide(seen, settings, now).write
    if manifest is None or foreseen_refusal(manifest["spec"], settings):
        return None
    return Pacing.model_validate(manifest["spec"])


def may_resize(cpu: CpuSpec, qos: str) -> bool:
    """Tell whether admission might change the pod's CPU, which spares most pods the reading."""
    frees_request = qos == GUARANTEED and cpu.limit in (LimitMode.BURST, LimitMode.KEEP)
    return qos == BEST_EFFORT or frees_request or cpu.limit is LimitMode.NONE


def admitted_cpu(cpu: CpuSpec, sizes: Sizes) -> tuple[int, int] | None:
    """Return a new request and limit in millicores, where zero is none, or None to keep both."""
    if not (sizes.is_resizable and may_resize(cpu, sizes.qos)):
        return None
    if sizes.qos == BEST_EFFORT:
        request = max(round(cpu.least * 1000), sizes.lowest)
        return None if sizes.must_stay_best_effort else (request, 0)
    if cpu.limit is LimitMode.NONE and sizes.limit and sizes.request and not sizes.needs_limit:
        return sizes.request, 0
    if sizes.qos == GUARANTEED and sizes.request > sizes.lowest:
        return sizes.request - 1, sizes.limit
    return None


def pod_patch(
    pod: Json, target: Target, cpu: CpuSpec, sizes: Sizes | None, now: float
) -> list[Json]:
    """Return the JSON patch for a pod that will be paced. `sizes` is needed if `may_resize`."""
    written = pod["metadata"].get("annotations") or {}
    annotations = {key: text for key, text in written.items() if key not in _OF_AN_EARLIER_HOLD}
    annotations[names.RELEASE_BY_ANNOTATION] = format_time(int(now) + RELEASE_SECONDS)
    changes: Json = {"/metadata/annotations": annotations}
    if not has_gate(pod["spec"]):
        gates = pod["spec"].get("schedulingGates") or ()
        changes["/spec/schedulingGates"] = [*gates, {"name": names.PLAN_GATE}]
    if sizes and (admitted := admitted_cpu(cpu, sizes)):
        resources = pod["spec"]["containers"][sizes.index].get("resources") or {}
        changes[f"/spec/containers/{sizes.index}/resources"] = _with_cpu(resources, *admitted)
        # The template of a DeadlineJob's own Job has the record of what its owner wrote.
        if not (target.owner_uid and names.WRITTEN_CPU_ANNOTATION in written):
            annotations[names.WRITTEN_CPU_ANNOTATION] = f"{sizes.request}m/{sizes.limit}m"
            annotations[names.RESIZED_CONTAINER_ANNOTATION] = sizes.name
    elif sizes and sizes.qos == BEST_EFFORT:
        return []
    return [{"op": "add", "path": path, "value": value} for path, value in changes.items()]


def _with_cpu(resources: Json, request: int, limit: int) -> Json:
    requests = (resources.get("requests") or {}) | {"cpu": format_cpu(request / 1000)}
    limits = (resources.get("limits") or {}).items()
    kept = {name: amount for name, amount in limits if name != "cpu" or limit}
    return resources | {"requests": requests, "limits": kept}
