"""Checks that an operator is reconciling, from its Lease and from the resources' statuses.

A leader counts as alive if its Lease is renewed while the doctor watches, so this machine's clock
is never compared with the operator's.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from kubepace.api.base import API_VERSION, Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import FIELD_MANAGER
from kubepace.api.resource import NOT_WRITTEN, Mode, condition_of
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.common.text import plural, printable
from kubepace.doctor import report
from kubepace.doctor.installation import CheckedOperator, served_kinds
from kubepace.doctor.report import Check, Result, failed, first_few, passed, unchecked, warning
from kubepace.kube.client import EVENTS, NAMESPACES, ApiError, KubeClient, Resource
from kubepace.kube.informer import UNREADABLE_REASON as UNREADABLE
from kubepace.reconcile.controller import INVALID_SPEC
from kubepace.reconcile.instances import LEASES, held_leases, is_installed_over, is_surely_dead
from kubepace.reconcile.lease import ACTING_SECONDS, lease_name, release_on, scope_of
from kubepace.reconcile.operator_mode import OVERRIDE
from kubepace.reconcile.ownership import ASK_EVERY_SECONDS, Scope
from kubepace.reconcile.unserved import SWITCHES, find_unserved, switched_off

LEASE_POLL_SECONDS = 0.5
# This is far longer than a healthy queue takes, and than clocks differ.
UNSERVED_SECONDS = 120.0
_DESCRIBE = "`kubectl describe` shows the cause."
_READ_LOG = "Check that there is a leader, then its log and kubepace_queue_oldest_seconds."
_UNSERVED, _BEHIND, _REFUSED, _SHARED = "Unserved", "Behind", "Refused", "Shared"
_FAULTS = {
    NOT_WRITTEN: (Result.FAILED, "the status cannot be written", _DESCRIBE),
    _UNSERVED: (Result.FAILED, "no status after two minutes", _READ_LOG),
    _BEHIND: (Result.FAILED, "no new status two minutes after an edit", _READ_LOG),
    _REFUSED: (Result.WARNING, "the API server recently refused its status", _DESCRIBE),
    UNREADABLE: (Result.WARNING, "cannot be read", _DESCRIBE),
    _SHARED: (
        Result.WARNING,
        "selected by two operators, of which only one acts",
        "`status.servedBy` names that one. Give them separate namespaces or selectors.",
    ),
}


async def check_leader(kube: KubeClient, operator: CheckedOperator) -> Check:
    if not operator.settings.leader_election.enabled:
        message = "leaderElection is off, so no Lease shows whether an operator is running"
        return unchecked(message, "Check that exactly one is running.")
    name = f"{operator.namespace}/{lease_name(operator.settings)}"
    lease = f"Lease {name}"
    holder, is_renewed = await _watch_lease(kube, name)
    if is_renewed:
        waiting = "" if operator.should_run else ", so another `kubepace run` would stand by"
        return passed(f"{holder} holds and renews {lease}{waiting}")
    state = f"{holder} has stopped renewing {lease}" if holder else f"nobody holds {lease}"
    if operator.should_run:
        logs = operator.deployment.kubectl("logs") if operator.deployment else "kubectl logs"
        fix = f"Find the cause with `{logs}`. An operator that has just started needs up to 15 s."
        return failed(f"{state}, so nothing is paced", fix)
    if await _is_namespace_missing(kube, operator.namespace):
        fix = f"Run `kubectl create namespace {operator.namespace}`, or use another --context."
        return failed(f"the namespace of {lease} does not exist", fix)
    for other in await _covering_instances(kube, operator):
        holder, is_renewed = await _watch_lease(kube, other.lease)
        if is_renewed:
            message = f"{holder} holds and renews Lease {other.lease}, and serves this scope"
            return passed(message)
    message = f"no operator runs with these settings: {state}"
    return failed(message, "Start one with `kubepace run`, or install it.")


async def check_pacing(kube: KubeClient, operator: CheckedOperator) -> Check:
    lease = await kube.find(LEASES.path(operator.namespace, lease_name(operator.settings)))
    if released := release_on(lease, time.time()):
        return warning(released.message, "Run `kubepace resume --jobs` to pace them again.")
    if operator.settings.mode is Mode.RECOMMEND:
        return warning(f"{OVERRIDE.message}, so nothing is changed", "Set it to Enforce to act.")
    return passed("pacing is not paused by `kubepace release --jobs`")


async def check_instances(kube: KubeClient, operator: CheckedOperator) -> Check:
    own = scope_of(operator.settings, operator.namespace)
    others = [each.lease for each in await _other_instances(kube, own) if each.overlaps(own)]
    watching = (_watch_lease(kube, each) for each in others[: report.MAX_LISTED])
    watched = await asyncio.gather(*watching)
    if live := [lease for lease, (_, renews) in zip(others, watched, strict=False) if renews]:
        message = f"its scope overlaps that of the operator with Lease {first_few(live)}"
        fix = "Stop one of them, or give them separate namespaces or selectors."
        return warning(message, fix)
    return passed("no other running operator has an overlapping scope")


async def _other_instances(kube: KubeClient, own: Scope) -> list[Scope]:
    return [scope for scope, _ in await held_leases(kube) if scope.lease != own.lease]


async def _covering_instances(kube: KubeClient, operator: CheckedOperator) -> list[Scope]:
    """Find the other instances that serve everything that this operator would serve."""
    own = scope_of(operator.settings, operator.namespace)
    with suppress(ApiError):
        others = await _other_instances(kube, own)
        return [each for each in others if await is_installed_over(kube, each, own)]
    return []


async def _watch_lease(kube: KubeClient, lease: str) -> tuple[str | None, bool]:
    """Return a Lease's holder, and whether it renews within the time that a leader may act."""
    give_up_at, first = time.monotonic() + ACTING_SECONDS, None
    while True:
        spec = (await kube.find(LEASES.path(*lease.split("/"))) or {}).get("spec", {})
        holder = spec.get("holderIdentity")
        if not holder or is_surely_dead(holder):
            return holder, False
        first = first or spec
        if spec.get("renewTime") != first.get("renewTime"):
            return holder, True
        if time.monotonic() > give_up_at:
            return holder, False
        await asyncio.sleep(LEASE_POLL_SECONDS)


async def _is_namespace_missing(kube: KubeClient, namespace: str) -> bool:
    # Few users may read namespaces.
    with suppress(ApiError):
        return not await kube.find(NAMESPACES.path(None, namespace))
    return False


async def check_resources(kube: KubeClient, operator: CheckedOperator) -> Check:
    """Check that each resource in scope has a current status, and one operator that serves it."""
    found: dict[str, dict[str, None]] = {fault: {} for fault in _FAULTS}
    count = 0
    async for kind, item in _resources(kube, operator.settings):
        count += 1
        if fault := _fault_of(item, time.time()):
            found[fault][_name(kind, item["metadata"])] = None
    # Events report what no status can: unreadable Jobs and pods, and refused status writes.
    namespaces = operator.settings.namespaces or [""]
    for namespace, reason in itertools.product(namespaces, (NOT_WRITTEN, UNREADABLE)):
        fields = {"fieldSelector": f"reason={reason},source={FIELD_MANAGER}"}
        async for page in kube.pages(EVENTS.path(namespace), fields):
            for about in (event["involvedObject"] for event in page["items"]):
                name = _name(about.get("kind", ""), about)
                if name not in found[reason]:
                    found[UNREADABLE if reason == UNREADABLE else _REFUSED][name] = None
    faults = [(*_FAULTS[fault], names) for fault, names in found.items() if names]
    if not faults:
        return passed(f"{plural(count, 'resource')} checked; none is unreadable or out of date")
    message = "; ".join(f"{what}: {first_few(names)}" for _, what, _, names in faults)
    fixes = dict.fromkeys(fix for _, _, fix, _ in faults)
    return Check(faults[0][0], message, " ".join(fixes))


async def check_kinds(kube: KubeClient, operator: CheckedOperator) -> Check:
    """Check that no resource waits for a controller that is switched off."""
    settings, names, switches = operator.settings, list[str](), dict[str, None]()
    lease, kinds = scope_of(settings, operator.namespace).lease, switched_off(settings)
    for kind, switch in kinds.items():
        if found := await find_unserved(kube, settings, kind, lease):
            names += (_name(kind.name, meta) for meta in found)
            switches[switch] = None
    if names:
        fix = f"Set {' and '.join(switches)} to true. Delete any that you no longer need while on."
        return failed(f"not served, since their kind is switched off: {first_few(names)}", fix)
    off = first_few(f"{kind.name}s" for kind in kinds)
    return passed(
        f"switched off, with none left unserved: {off}" if off else "none is switched off"
    )


async def _resources(kube: KubeClient, settings: Settings) -> AsyncIterator[tuple[str, Json]]:
    kinds = [DEADLINE_JOB, *(kind for kind in served_kinds(settings) if kind in SWITCHES)]
    for kind, namespace in itertools.product(kinds, settings.namespaces or [""]):
        path = Resource(API_VERSION, kind.plural).path(namespace)
        try:
            async for page in kube.pages(path, {"labelSelector": settings.selector or ""}):
                for item in page["items"]:
                    yield kind.name, item
        except ApiError as error:
            if error.code != 404:  # The check of the CRDs reports a missing kind.
                raise


def _fault_of(item: Json, now: float) -> str | None:
    status = item.get("status", {})
    stalled = condition_of(status, "Stalled")
    reason = stalled.get("reason") if stalled.get("status") == "True" else None
    if reason == NOT_WRITTEN:
        return NOT_WRITTEN
    meta, observed = item["metadata"], status.get("observedGeneration", -1)
    if observed < 0 and now - parse_time(meta["creationTimestamp"]) > UNSERVED_SECONDS:
        return _UNSERVED
    # A write that times out, or fails at a webhook, leaves neither a condition nor an Event.
    is_behind = 0 <= observed < meta["generation"] and "deletionTimestamp" not in meta
    if is_behind and now - _edited_at(meta) > UNSERVED_SECONDS:
        return _BEHIND
    if reason in (INVALID_SPEC, UNREADABLE):
        return UNREADABLE
    asked_at = status.get("servedBy", {}).get("askedAt")
    return _SHARED if asked_at and now - parse_time(asked_at) < 2 * ASK_EVERY_SECONDS else None


def _edited_at(meta: Json) -> float:
    """Return when anything but the status was last written, or else the time of creation."""
    edits = (each for each in meta.get("managedFields", ()) if each.get("subresource") != "status")
    times = [each["time"] for each in edits if each.get("time")]
    return parse_time(max([meta["creationTimestamp"], *times]))


def _name(kind: str, meta: Json) -> str:
    path = "/".join(filter(None, (meta.get("namespace"), meta.get("name"))))
    return printable(f"{kind} {path}")[:400]
