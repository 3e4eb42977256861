"""The search for resources whose kind is switched off, so that none is ignored in silence.

An upgrade can switch a kind off while resources of it exist, and their statuses then go on showing
the last thing that was true. The operator needs only the right to list such a kind. It reports
each resource in its log, in an Event and in a metric, and `kubepace doctor` finds the same ones.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping

from kubepace.api.bandwidthpool import BANDWIDTH_POOL
from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.names import FINALIZER
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.common.errors import TransientError
from kubepace.common.metrics import UNSERVED
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import pick
from kubepace.reconcile.manager import UntilLeading, log_failure
from kubepace.reconcile.status_writer import REMIND_SECONDS

logger = logging.getLogger(__name__)

NOT_SERVED = "KindNotServed"
SEARCH_SECONDS = 30.0
# Another instance that serves a new resource names itself in the status within this time.
CLAIM_SECONDS = 10.0
# A tenant must not be able to fill the log. The metric counts them all.
MAX_EVENTS_PER_SEARCH = 100
SWITCHES = {
    BANDWIDTH_POOL: "pools.enabled",
    LOAD_SCALER: "scalers.enabled",
    POWER_POOL: "power.enabled",
    CAPACITY_REQUEST: "power.enabled",
}
"""The kinds that can be switched off, with the setting for each, which is a chart value too."""
_CONSEQUENCES = {
    BANDWIDTH_POOL: "Its tiers no longer change, and any limits stay as they are",
    LOAD_SCALER: "Its target is not scaled",
    POWER_POOL: "Any machine that it has powered off stays off, and tainted",
    CAPACITY_REQUEST: "No machine is woken for it",
}


def switched_off(settings: Settings) -> dict[Kind, str]:
    """Returns the kinds that this instance could serve but does not, with the setting for each."""
    is_off = {
        "pools.enabled": not settings.pools.enabled,
        "scalers.enabled": not settings.scalers.enabled,
        "power.enabled": not (settings.serves_power or settings.namespaces),
    }
    return {kind: setting for kind, setting in SWITCHES.items() if is_off[setting]}


def is_unserved(item: Json, lease: str, now: float) -> bool:
    """Says whether a resource is left to the instance with that Lease, or to nobody."""
    if served_by := item.get("status", {}).get("servedBy"):
        return bool(served_by.get("lease") == lease)
    return now - parse_time(item["metadata"]["creationTimestamp"]) >= CLAIM_SECONDS


async def find_unserved(kube: KubeClient, settings: Settings, kind: Kind, lease: str) -> list[Json]:
    """Returns the metadata of the unserved resources of a kind that is switched off."""
    found: list[Json] = []
    for namespace in settings.namespaces or [""]:
        path = Resource(API_VERSION, kind.plural).path(namespace)
        try:
            async for page in kube.pages(path, {"labelSelector": settings.selector or ""}):
                items = (each for each in page["items"] if is_unserved(each, lease, time.time()))
                found += (
                    pick(each["metadata"], "name", "namespace", "uid", "finalizers")
                    for each in items
                )
        except ApiError as error:
            if error.code != 404:  # Without its CRD, there are none of a kind.
                raise
    return found


class UnservedReporter:
    """The leader's periodic search for unserved resources, and the gauge of what it found."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        settings: Settings,
        lease: str,
        is_leading: Callable[[], bool],
    ) -> None:
        self._kube, self._events, self._settings = kube, events, settings
        self._lease, self._is_leading = lease, is_leading
        self._reported_at: dict[Kind, Mapping[str, float]] = {}
        """For each kind that could be listed, when each of its resources last got an Event."""
        self._refused: set[Kind] = set()

    async def run(self, until_leading: UntilLeading) -> None:
        while kinds := switched_off(self._settings):
            await until_leading()
            for kind, setting in kinds.items():
                try:
                    await self._report(kind, setting)
                except Exception as error:
                    self._log_failure(kind, error)
            await asyncio.sleep(SEARCH_SECONDS)

    async def _report(self, kind: Kind, setting: str) -> None:
        found = await find_unserved(self._kube, self._settings, kind, self._lease)
        now, before = time.time(), self._reported_at.get(kind, {})
        reported_at = {meta["uid"]: before.get(meta["uid"], 0.0) for meta in found}
        due = [meta for meta in found if now - reported_at[meta["uid"]] >= REMIND_SECONDS]
        for meta in due[:MAX_EVENTS_PER_SEARCH]:
            subject = {"apiVersion": API_VERSION, "kind": kind.name, "namespace": ""}
            subject |= pick(meta, "name", "namespace", "uid")
            why, occasion = _why(kind, setting, meta), f"{NOT_SERVED} {now // REMIND_SECONDS}"
            self._events.post_once(subject, why, occasion, warning=True)
            reported_at[meta["uid"]] = now
        self._reported_at[kind] = reported_at
        # It is 0 on a standby, so that a sum over replicas is right.
        UNSERVED.labels(kind.name).set_function(lambda: len(reported_at) * self._is_leading())

    def _log_failure(self, kind: Kind, error: Exception) -> None:
        if not isinstance(error, TransientError):
            log_failure(f"The search for unserved {kind.plural}", error)
        elif isinstance(error, ApiError) and error.code == 403 and kind not in self._refused:
            self._refused.add(kind)
            logger.info("%ss are switched off, and may not be listed to warn of any", kind.name)


def _why(kind: Kind, setting: str, meta: Json) -> Reason:
    message = f"{kind.name}s are switched off, so its status is out of date. {_CONSEQUENCES[kind]}"
    if FINALIZER in meta.get("finalizers", ()):
        message += ". Its deletion would wait for the operator"
    return Reason(NOT_SERVED, f"{message}. To serve it, set {setting} to true")
