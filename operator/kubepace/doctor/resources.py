"""Checks that each resource in the operator's scope is read, reported on, and served by one."""

import itertools
import time
from collections.abc import AsyncIterator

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
from kubepace.doctor.report import Check, Result, listed
from kubepace.kube.client import EVENTS, ApiError, KubeClient, Resource
from kubepace.kube.informer import UNREADABLE_REASON as UNREADABLE
from kubepace.reconcile.controller import INVALID_SPEC
from kubepace.reconcile.ownership import ASK_EVERY_SECONDS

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


async def check_resources(kube: KubeClient, subject: CheckedOperator) -> Check:
    found: dict[str, dict[str, None]] = {fault: {} for fault in _FAULTS}
    count = 0
    async for kind, item in _resources(kube, subject.settings):
        count += 1
        if fault := _fault_of(item, time.time()):
            found[fault][_name(kind, item["metadata"])] = None
    # Jobs and pods have no status of ours, and some resources have none that can be written.
    for namespace, reason in itertools.product(
        subject.settings.namespaces or [""], (NOT_WRITTEN, UNREADABLE)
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
