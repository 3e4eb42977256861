"""MERGED: Checks that the Lease is renewed, whether jobs are released, and what other instances serve.

Checks that each resource in the operator's scope is read, reported on, and served by one.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from kubepace.api.bandwidthpool import BANDWIDTH_POOL
from kubepace.api.base import API_VERSION, Json
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.names import FIELD_MANAGER
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.resource import NOT_WRITTEN, condition_of
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.common.text import printable
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.report import MOST_LISTED, Check, Result, listed
from kubepace.kube.client import EVENTS, ApiError, KubeClient, Resource
from kubepace.kube.informer import UNREADABLE_REASON as UNREADABLE
from kubepace.reconcile.controller import INVALID_SPEC
from kubepace.reconcile.instances import LEASES, held_leases, is_installed_over, is_surely_dead
from kubepace.reconcile.lease import ACTING_SECONDS, lease_name, scope_of
from kubepace.reconcile.ownership import ASK_EVERY_SECONDS, Scope
from kubepace.reconcile.release_switch import release_on

NAMESPACES = Resource("v1", "namespaces")
LEASE_POLL_SECONDS = 0.5


async def check_leader(kube: KubeClient, operator: CheckedOperator) -> Check:
    if not operator.settings.leader_election.enabled:
        message = "leaderElection is off, so no Lease tells whether an operator acts"
        return Check("leader", Result.UNCHECKED, message, "See that exactly one process runs.")
    name = lease_name(operator.settings)
    lease = f"Lease {operator.namespace}/{name}"
    holder, is_renewed = await _watch_lease(kube, LEASES.path(operator.namespace, name))
    if is_renewed:
        waiting = "" if operator.should_run else ", so another `kubepace run` would stand by"
        return Check("leader", Result.PASSED, f"{holder} holds and renews {lease}{waiting}")
    state = f"{holder} has stopped renewing {lease}" if holder else f"nobody holds {lease}"
    if operator.should_run:
        logs = operator.installed.kubectl("logs") if operator.installed else "kubectl logs"
        fix = f"Read why with `{logs}`. An operator that has just started needs up to 15 s."
        return Check("leader", Result.FAILED, f"{state}, so nothing is paced", fix)
    if await _is_missing(kube, operator.namespace):
        fix = f"Run `kubectl create namespace {operator.namespace}`, or use another --context."
        return Check("leader", Result.FAILED, f"the namespace of {lease} does not exist", fix)
    for other in await _covering(kube, operator):
        holder, is_renewed = await _watch_lease(kube, LEASES.path(*other.lease.split("/")))
        if is_renewed:
            message = f"{holder} holds and renews Lease {other.lease}, and serves all of this"
            return Check("leader", Result.PASSED, message)
    message = f"no operator runs with these settings: {state}"
    return Check("leader", Result.FAILED, message, "Start one with `kubepace run`, or install it.")


async def check_pacing(kube: KubeClient, operator: CheckedOperator) -> Check:
    lease = await kube.find(LEASES.path(operator.namespace, lease_name(operator.settings)))
    if released := release_on(lease, time.time()):
        fix = "Run `kubepace resume --jobs` to pace them again."
        return Check("pacing", Result.WARNING, released.message, fix)
    return Check("pacing", Result.PASSED, "jobs are not released")


async def check_instances(kube: KubeClient, operator: CheckedOperator) -> Check:
    own = scope_of(operator.settings, operator.namespace)
    held = [scope for scope, _ in await held_leases(kube)]
    near = [each for each in held if each.lease != own.lease and each.overlaps(own)]
    watched = await asyncio.gather(
        *(_watch_lease(kube, LEASES.path(*each.lease.split("/"))) for each in near[:MOST_LISTED])
    )
    if live := [each.lease for each, (_, renews) in zip(near, watched, strict=False) if renews]:
        message = f"its scope overlaps that of Lease {listed(live)}; only one acts on a resource"
        fix = "Stop one of them, or give them separate namespaces or selectors."
        return Check("instances", Result.WARNING, message, fix)
    return Check("instances", Result.PASSED, "no other that runs has an overlapping scope")


async def _covering(kube: KubeClient, operator: CheckedOperator) -> list[Scope]:
    own = scope_of(operator.settings, operator.namespace)
    with suppress(ApiError):
        held = [scope for scope, _ in await held_leases(kube)]
        others = [each for each in held if each.lease != own.lease]
        return [each for each in others if await is_installed_over(kube, each, own)]
    return []


async def _watch_lease(kube: KubeClient, path: str) -> tuple[str | None, bool]:
    """The holder, and whether it renews while a leader may act. No clocks are compared."""
    give_up_at, first = time.monotonic() + ACTING_SECONDS, None
    while True:
        spec = (await kube.find(path) or {}).get("spec", {})
        holder = spec.get("holderIdentity")
        if not holder or is_surely_dead(holder):
            return holder, False
        first = first or spec
        if spec.get("renewTime") != first.get("renewTime"):
            return holder, True
        if time.monotonic() > give_up_at:
            return holder, False
        await asyncio.sleep(LEASE_POLL_SECONDS)


async def _is_missing(kube: KubeClient, namespace: str) -> bool:
    # Few users may read namespaces.
    with suppress(ApiError):
        return not await kube.find(NAMESPACES.path(None, namespace))
    return False


# Far longer than a healthy queue takes, and than clocks differ.
UNSERVED_SECONDS = 120.0

_DESCRIBE = "Read why with `kubectl describe`."
_READ_LOG = "See that an operator leads, and read its log and kubepace_queue_oldest_seconds."
_UNSERVED, _BEHIND, _REFUSED, _SHARED = "Unserved", "Behind", "Refused", "Shared"
_FAULTS = {
    NOT_WRITTEN: (Result.FAILED, "the status cannot be written", _DESCRIBE),
    _UNSERVED: (Result.FAILED, "no status after two minutes", _READ_LOG),
    _BEHIND: (Result.FAILED, "the status has not followed an edit after two minutes", _READ_LOG),
    _REFUSED: (Result.WARNING, "a status was refused lately", _DESCRIBE),
    UNREADABLE: (Result.WARNING, "cannot be read", _DESCRIBE),
    _SHARED: (
        Result.WARNING,
        "in the scope of two instances, of which one acts",
        "`status.servedBy` names that one. Give them separate namespaces or selectors.",
    ),
}


async def check_resources(kube: KubeClient, operator: CheckedOperator) -> Check:
    found: dict[str, dict[str, None]] = {fault: {} for fault in _FAULTS}
    count = 0
    async for kind, item in _resources(kube, operator.settings):
        count += 1
        if fault := _fault_of(item, time.time()):
            found[fault][_name(kind, item["metadata"])] = None
    # Jobs and pods have no status of ours, and some resources have none that can be written.
    for namespace, reason in itertools.product(
        operator.settings.namespaces or [""], (NOT_WRITTEN, UNREADABLE)
    ):
        fields = {"fieldSelector": f"reason={reason},source={FIELD_MANAGER}"}
        async for page in kube.pages(EVENTS.path(namespace), fields):
            for about in (event["involvedObject"] for event in page["items"]):
                name = _name(about.get("kind", ""), about)
                if name not in found[reason]:
                    found[UNREADABLE if reason == UNREADABLE else _REFUSED][name] = None
    faults = [(*_FAULTS[fault], names) for fault, names in found.items() if names]
    if not faults:
        return Check("resources", Result.PASSED, f"none of {count} is unreadable or left behind")
    message = "; ".join(f"{what}: {listed(names)}" for _, what, _, names in faults)
    fixes = dict.fromkeys(fix for _, _, fix, _ in faults)
    return Check("resources", faults[0][0], message, " ".join(fixes))


async def _resources(kube: KubeClient, settings: Settings) -> AsyncIterator[tuple[str, Json]]:
    kinds = [DEADLINE_JOB, BANDWIDTH_POOL, LOAD_SCALER]
    kinds += [POWER_POOL, CAPACITY_REQUEST] if settings.serves_power else []
    for kind, namespace in itertools.product(kinds, settings.namespaces or [""]):
        path = Resource(API_VERSION, kind.plural).path(namespace)
        try:
            async for page in kube.pages(path, {"labelSelector": settings.selector or ""}):
                for item in page["items"]:
                    yield kind.name, item
        except ApiError as error:
            if error.code != 404:  # The check of the CRDs tells of that.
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
    # A write that times out, or fails at a web hook, leaves neither a condition nor an Event.
    is_behind = 0 <= observed < meta["generation"] and "deletionTimestamp" not in meta
    if is_behind and now - _edited_at(meta) > UNSERVED_SECONDS:
        return _BEHIND
    if reason in (INVALID_SPEC, UNREADABLE):
        return UNREADABLE
    asked_at = status.get("servedBy", {}).get("askedAt")
    return _SHARED if asked_at and now - parse_time(asked_at) < 2 * ASK_EVERY_SECONDS else None


def _edited_at(meta: Json) -> float:
    """The last write of anything but the status. Where none is on record, its creation."""
    edits = (each for each in meta.get("managedFields", ()) if each.get("subresource") != "status")
    times = [each["time"] for each in edits if each.get("time")]
    return parse_time(max([meta["creationTimestamp"], *times]))


def _name(kind: str, meta: Json) -> str:
    path = "/".join(filter(None, (meta.get("namespace"), meta.get("name"))))
    return printable(f"{kind} {path}")[:400]
