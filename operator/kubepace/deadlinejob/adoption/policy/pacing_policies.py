"""The rules for PacingPolicies themselves: how one is read, their order, and their status."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.pacingpolicy import MAX_SKIPS, PacingPolicySpec, PacingPolicyStatus, Skip
from kubepace.api.resource import MAX_MESSAGE, Mode, Reason
from kubepace.api.selector import matches_labels, requirements_of
from kubepace.api.settings import Settings
from kubepace.api.units import MAX_CORES
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.adoption.policy.annotations import (
    FIELDS,
    PREFIX,
    bad_annotation,
    misspelt,
    read_spec,
)
from kubepace.deadlinejob.adoption.policy.decide import Match
from kubepace.deadlinejob.adoption.policy.manifest import foreseen_refusal, validated
from kubepace.deadlinejob.adoption.policy.snapshot import Policy


def read_policy(item: Json) -> Policy:
    meta, written, error = item["metadata"], item.get("spec", {}), None
    try:
        spec = PacingPolicySpec.model_validate(written)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        error = Reason("InvalidSpec", f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}")
        spec = PacingPolicySpec(**{k: v for k, v in written.items() if k in ("mode", "priority")})
    annotations = {PREFIX + key.removeprefix(PREFIX): text for key, text in spec.defaults.items()}
    try:
        _check_defaults(annotations)
    except TerminalError as bad:
        error = Reason("BadDefaults", f"spec.defaults: {bad.why.message.replace(PREFIX, '')}")
    return Policy(
        name=meta["name"],
        uid=meta["uid"],
        generation=meta["generation"],
        spec=spec,
        namespace_selector=requirements_of(written.get("namespaceSelector", {})),
        selector=requirements_of(written.get("selector", {})),
        annotations=annotations,
        error=error,
    )


def _check_defaults(annotations: Mapping[str, str]) -> None:
    for name in ("mode", "suspend"):
        if PREFIX + name in annotations:
            raise bad_annotation(f"{name} cannot be a default, so set spec.{name} instead")
    if unknown := sorted(annotations.keys() - FIELDS.keys()):
        raise bad_annotation("; ".join(map(misspelt, unknown)))
    given = read_spec(annotations)
    # These stand in for what each workload brings.
    workflow = dict.fromkeys(("name", "run", "step"), "any") | given.get("workflow", {})
    cpu = {"max": MAX_CORES} | given.get("cpu", {})
    validated(spec := {"deadline": "1h"} | given | {"cpu": cpu, "workflow": workflow})
    if refusal := foreseen_refusal(spec, Settings()):
        raise bad_annotation(refusal.message)


def policies_for(
    policies: Sequence[Policy], namespace_labels: Mapping[str, str] | None
) -> tuple[Policy, ...] | None:
    """Return those that select a namespace, in order, or None if that needs its unknown labels."""
    if namespace_labels is None and any(each.namespace_selector for each in policies):
        return None
    labels = namespace_labels or {}
    selecting = (each for each in policies if matches_labels(each.namespace_selector, labels))
    return tuple(sorted(selecting, key=_precedence))


def _precedence(policy: Policy) -> tuple[int, bool, str]:
    return -policy.spec.priority, policy.spec.mode is Mode.ENFORCE, policy.name


def next_status(
    policy: Policy,
    before: PacingPolicyStatus,
    matches: Iterable[Match],
    trouble: str | None,
    settings: Settings,
    now: float,
) -> PacingPolicyStatus:
    """Return a policy's status. While a cache has `trouble`, the counts stay as they were."""
    status = before.model_copy(update={"observed_generation": policy.generation})
    if trouble is None:
        _count(status, policy, matches)
    share = f"{status.paced} of the {status.matched} workloads that it selects"
    if policy.error:
        status.set_stalled(policy.error, now)
    elif trouble:
        status.set_ready(Reason("CannotObserve", f"The operator {trouble}"), now, ready=False)
    elif policy.spec.suspend:
        status.set_ready(Reason("Suspended", f"It watches {share}, but is suspended"), now)
    elif policy.spec.mode is Mode.RECOMMEND:
        status.set_ready(Reason("Recommending", f"It watches {share}, and changes no pod"), now)
    elif settings.mode is Mode.RECOMMEND:
        message = f"It only watches {share}, since the operator's setting mode is Recommend"
        status.set_ready(Reason("Recommending", message), now)
    else:
        status.set_ready(Reason("Enforcing", f"It paces {share}"), now)
    return status


def _count(status: PacingPolicyStatus, policy: Policy, matches: Iterable[Match]) -> None:
    skipped: dict[str, list[tuple[str, str]]] = defaultdict(list)
    status.paced = 0
    for match in (each for each in matches if policy in each.policies):
        first, ref = match.policies[0], match.ref
        outranked = Reason("OtherPolicy", f"PacingPolicy {first.name} comes first")
        if why := match.skip if first == policy else outranked:
            skipped[why.reason].append(
                (f"{ref.namespace}/{ref.kind.lower()}/{ref.name}", why.message)
            )
        else:
            status.paced += 1
    skips = []
    for reason, cases in skipped.items():
        example, message = min(cases)
        skips.append(
            Skip(reason=reason, count=len(cases), message=message[:MAX_MESSAGE], example=example)
        )
    status.skips = sorted(skips, key=lambda each: (-each.count, each.reason))[:MAX_SKIPS]
    status.skipped = sum(each.count for each in skips)
    status.matched = status.paced + status.skipped
