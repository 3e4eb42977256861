"""The cached copy of one of our own resources, with the status that is still to be written."""

import time
from collections.abc import Callable, Iterable

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import pack_definitions
from kubepace.api.names import FINALIZER, GROUP
from kubepace.api.resource import condition_of
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import is_older
from kubepace.kube.objects import pick

_IDENTITY = ("name", "namespace", "uid", "generation", "resourceVersion")
_LIFECYCLE = ("creationTimestamp", "deletionTimestamp", "finalizers")


class GoneError(Exception):
    """The resource has been deleted, or no longer matches this instance's selector."""


class CachedObject:
    """A resource as the API server last showed it, and what the operator keeps beside it."""

    __slots__ = (
        "body",
        "is_urgent",
        "not_before",
        "pending_status",
        "served_by",
        "subscriber",
        "written_at",
    )

    def __init__(self, body: Json, wake: Callable[[], None]) -> None:
        self.body = _trim(body)
        self.pending_status: Json | None = None
        """A status that is newer than the stored one, but not yet worth a write."""
        self.is_urgent = False
        """Whether its wake-ups and short requeues go before the routine work of its namespace."""
        self.not_before = 0.0
        """The monotonic time before which another reconcile would delay other resources."""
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
    def has_finalizer(self) -> bool:
        return FINALIZER in self.body["metadata"].get("finalizers", ())

    def update(self, body: Json) -> bool:
        """Takes in a watch event, and says whether it calls for a reconcile."""
        if is_older(body, self.body):
            return False
        old, self.body = self.body, _trim(body)
        if self.body["status"] != old["status"]:
            # Another process has written, and what it stored outranks what we remember.
            self.pending_status = None
        return self.differs_from(old)

    def differs_from(self, old: Json) -> bool:
        return self.body is not old and _watched_fields(self.body) != _watched_fields(old)

    def record_write(self, body: Json) -> None:
        if not is_older(body, self.body):
            self.body = _trim(body)
        self.pending_status, self.written_at = None, time.time()

    def current(self) -> Json:
        if self.pending_status is None:
            return self.body
        return self.body | {"status": self.pending_status}


def count_holding(statuses: Iterable[Json], kind: str) -> int:
    """Counts the statuses in which the condition of that type is true."""
    return sum(condition_of(each, kind).get("status") == "True" for each in statuses)


def _trim(body: Json) -> Json:
    metadata = pick(body["metadata"], *_IDENTITY, *_LIFECYCLE)
    for part in ("labels", "annotations"):
        entries = body["metadata"].get(part, {}).items()
        if ours := {key: value for key, value in entries if key.startswith(GROUP)}:
            metadata[part] = ours
    spec = pack_definitions(body.get("spec", {}))
    return {"metadata": metadata, "spec": spec, "status": body.get("status", {})}


def _watched_fields(body: Json) -> object:
    return pick(body["metadata"], "generation", "annotations", "deletionTimestamp"), body["status"]
