"""Writes a status when it is worth writing, and announces what it changed."""

import time
from collections.abc import Callable, Hashable

from kubepace.adapters.kube.client import JSON_PATCH, ApiError, Kube, Resource
from kubepace.adapters.kube.events import Events
from kubepace.api.base import API_VERSION, Json
from kubepace.api.kind import Kind
from kubepace.api.resource import Finding, Metadata, Status
from kubepace.controllers.controller import GoneError
from kubepace.controllers.stored import Stored

REFRESH_SECONDS = 10.0
REFRESHES_PER_SECOND = 20.0

# The state in which a condition deserves a warning.
_ALARMS = {"Stalled": "True", "AtRisk": "True", "EditIgnored": "True", "DeadlineMet": "False"}


class Reporter:
    def __init__(
        self, kube: Kube, events: Events, kind: Kind, essence: Callable[[Json], Hashable]
    ) -> None:
        """A change in the `essence` of a status is written at once; any other can wait."""
        self._kube, self._events, self._kind, self._essence = kube, events, kind, essence
        self._resource = Resource(API_VERSION, kind.plural)
        self._next_refresh = 0.0

    async def report(self, stored: Stored, status: Status, now: float) -> None:
        new, old = status.to_json(), stored.body["status"]
        stored.draft = None if new == old else new
        if stored.draft is None:
            return
        if self._differs(old, new) or self._may_refresh(stored, now):
            await self.write(stored, new)

    async def write(self, stored: Stored, new: Json) -> None:
        """Succeeds only if the resource is still exactly as it was last seen."""
        meta, old = stored.body["metadata"], stored.body["status"]
        stored.draft = new
        path = self._resource.path(meta.get("namespace"), meta["name"])
        patch: list[Json] = [
            {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": meta["resourceVersion"],
            },
            {"op": "add", "path": "/status", "value": new},
        ]
        try:
            stored.written(await self._kube.patch(f"{path}/status", patch, JSON_PATCH))
        except ApiError as error:
            if error.code in (404, 409):
                fresh = await self._kube.find(path)
                if fresh is None or fresh["metadata"]["uid"] != stored.uid:
                    raise GoneError from error
                stored.update(fresh)
            raise
        self._announce(Metadata.model_validate(meta), old, new)

    def _differs(self, old: Json, new: Json) -> bool:
        def common(status: Json) -> object:
            conditions = [
                (c["type"], c["status"], c["reason"]) for c in status.get("conditions", ())
            ]
            return status.get("observedGeneration"), status.get("decisions"), conditions

        return common(old) != common(new) or self._essence(old) != self._essence(new)

    def _may_refresh(self, stored: Stored, now: float) -> bool:
        """Writes that only refresh figures share one budget, and are dropped beyond it."""
        earliest = max(self._next_refresh, time.monotonic() - 1.0)
        if now - stored.written_at < REFRESH_SECONDS or earliest > time.monotonic():
            return False
        self._next_refresh = earliest + 1 / REFRESHES_PER_SECOND
        return True

    def _announce(self, about: Metadata, old: Json, new: Json) -> None:
        before = {(c["type"], c["status"], c["reason"]) for c in old.get("conditions", ())}
        alarms = {
            Finding(c["reason"], c["message"]): None
            for c in new.get("conditions", ())
            if _ALARMS.get(c["type"]) == c["status"]
            and (c["type"], c["status"], c["reason"]) not in before
        }
        for decision in new.get("decisions", ()):
            finding = Finding(decision["reason"], decision["message"])
            if decision not in old.get("decisions", ()) and finding not in alarms:
                self._events.post(self._kind.name, about, finding, warning=False)
        for alarm in alarms:
            self._events.post(self._kind.name, about, alarm, warning=True)
