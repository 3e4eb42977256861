"""The objects of one watch that cannot be read. Each is counted, and gets an Event."""

import logging
from collections.abc import Iterator

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.kube.client import Resource
from kubepace.adapters.kube.events import Events
from kubepace.adapters.kube.objects import pick
from kubepace.adapters.metrics import UNREADABLE
from kubepace.api.base import Json
from kubepace.api.resource import Finding

logger = logging.getLogger(__name__)

REASON = "Unreadable"


def cause_of(error: Exception) -> str:
    """One short line, since an error may quote a whole object."""
    return " ".join(f"{type(error).__name__}: {str(error)[:200]}".split())


class UnreadableObjects:
    def __init__(self, resource: Resource, events: Events | None) -> None:
        self._resource, self._events = resource, events
        self._found: dict[str, tuple[str, str]] = {}
        """The group and the description of each, by its UID."""
        self.kind = ""
        """The items of a list do not name their kind, so it is taken from the list."""

    def __contains__(self, uid: str) -> bool:
        return uid in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def add(self, item: Json, group: str, error: Exception) -> None:
        uid = item["metadata"]["uid"]
        if uid not in self._found:
            self.report(item, error)
        self._found[uid] = group, self._describe(item, error)

    def _describe(self, item: Json, error: Exception) -> str:
        return f"{self.kind} {item['metadata']['name']} cannot be read: {cause_of(error)}"

    def report(self, item: Json, error: Exception) -> None:
        meta, message = item["metadata"], self._describe(item, error)
        UNREADABLE.labels(self._resource.plural).inc()
        if self._events is None:
            logger.warning("%s", message)
            return
        subject = {"apiVersion": self._resource.api_version, "kind": self.kind, "namespace": ""}
        subject |= pick(meta, "namespace", "name", "uid")
        self._events.post_once(subject, Finding(REASON, message), REASON, warning=True)

    def discard(self, uid: str) -> str | None:
        """Returns the group that it was in."""
        return self._found.pop(uid)[0] if uid in self._found else None

    def require_none_in(self, group: str) -> None:
        for home, message in self._found.values():
            if home == group:
                raise MistakeError(REASON, message)
