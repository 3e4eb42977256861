"""The reading of a CronJob itself, and of the operator's Events on it.

Both only add to the view of its runs, so a user needs the right to neither.
"""

import asyncio

from kubepace.api.base import Json
from kubepace.api.names import FIELD_MANAGER
from kubepace.common.errors import TransientError
from kubepace.kube.client import CRON_JOBS, EVENTS, KubeClient, Resource
from kubepace.kube.objects import namespace_of


class CronJobLookup:
    """The CronJobs of one name, in one namespace or in all. With no name, it reads nothing."""

    def __init__(self, kube: KubeClient, namespace: str | None, name: str | None) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name
        self.bodies: dict[str, Json] | None = None
        """The CronJobs by namespace, or None if they cannot be read."""
        self._events: list[Json] = []

    @property
    def namespaces(self) -> set[str]:
        return set(map(namespace_of, self._events) if self.bodies is None else self.bodies)

    def events_in(self, namespace: str) -> list[Json]:
        """Leave out the Events of an earlier CronJob of the same name."""
        body = (self.bodies or {}).get(namespace)
        events = (each for each in self._events if namespace_of(each) == namespace)
        return [e for e in events if not body or e["involvedObject"].get("uid") == _uid(body)]

    async def load(self) -> None:
        """Read both again. What cannot be read stays as it was last seen."""
        if self._name is None:
            return
        about = f"involvedObject.kind=CronJob,involvedObject.name={self._name}"
        bodies, events = await asyncio.gather(
            self._list(CRON_JOBS, f"metadata.name={self._name}"),
            self._list(EVENTS, f"{about},source={FIELD_MANAGER}"),
        )
        self.bodies = self.bodies if bodies is None else {namespace_of(b): b for b in bodies}
        self._events = self._events if events is None else events

    async def _list(self, resource: Resource, fields: str) -> list[Json] | None:
        pages = self._kube.pages(resource.path(self._namespace), {"fieldSelector": fields})
        try:
            return [each async for page in pages for each in page["items"]]
        except (TransientError, KeyError):
            return None


def _uid(body: Json) -> str:
    return str(body["metadata"]["uid"])
