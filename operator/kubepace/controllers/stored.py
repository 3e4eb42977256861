"""A resource as the API server last showed it, and the status that is still to be written."""

import time
from collections.abc import Callable, Iterable

from kubepace.adapters.kube.client import is_older
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.deadlinejob.definitions import packed
from kubepace.api.names import FINALIZER, GROUP
from kubepace.api.resource import condition_of

_KEPT_METADATA = (
    "name",
    "namespace",
    "uid",
    "generation",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
    "finalizers",
)


class GoneError(Exception):
    """The resource has been deleted, or no longer matches this instance's selector."""


class Stored:
    __slots__ = ("body", "draft", "not_before", "served_by", "subscriber", "written_at")

    def __init__(self, body: Json, wake: Callable[[], None]) -> None:
        self.body = _trim(body)
        self.draft: Json | None = None
        """A status that is newer than the stored one, but not yet worth a write."""
        self.not_before = 0.0
        """The monotonic time until which another look would cost others too much."""
        self.served_by: Json | None = None
        """What each write puts into `status.servedBy`."""
        self.subscriber = Subscriber(wake)
        self.written_at = time.time()

    @property
    def uid(self) -> str:
        return str(self.body["metadata"]["uid"])

    @property
    def is_deleted(self) -> bool:
        return "deletionTimestamp" in self.body["metadata"]

    @property
    def is_held(self) -> bool:
        return FINALIZER in self.body["metadata"].get("finalizers", ())

    def update(self, body: Json) -> bool:
        """Says whether anything has changed that calls for a new look."""
        if is_older(body, self.body):
            return False
        old, self.body = self.body, _trim(body)
        if self.body["status"] != old["status"]:
            # Another process has written, and what it stored outranks what we remember.
            self.draft = None
        return self.differs_from(old)

    def differs_from(self, old: Json) -> bool:
        return self.body is not old and _substance(self.body) != _substance(old)

    def written(self, body: Json) -> None:
        if not is_older(body, self.body):
            self.body = _trim(body)
        self.draft, self.written_at = None, time.time()

    def current(self) -> Json:
        return self.body if self.draft is None else self.body | {"status": self.draft}


def count_holding(statuses: Iterable[Json], kind: str) -> int:
    return sum(condition_of(each, kind).get("status") == "True" for each in statuses)


def _trim(body: Json) -> Json:
    metadata = {key: body["metadata"][key] for key in _KEPT_METADATA if key in body["metadata"]}
    for part in ("labels", "annotations"):
        entries = body["metadata"].get(part, {}).items()
        if ours := {key: value for key, value in entries if key.startswith(GROUP)}:
            metadata[part] = ours
    spec = packed(body.get("spec", {}))
    return {"metadata": metadata, "spec": spec, "status": body.get("status", {})}


def _substance(body: Json) -> object:
    meta = body["metadata"]
    return (
        meta["generation"],
        meta.get("annotations"),
        meta.get("deletionTimestamp"),
        body["status"],
    )
