"""A resource as the API server last showed it, and the status that is still to be written."""

import time
from collections.abc import Callable

from kubepace.adapters.kube.client import is_older
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json

_KEPT_METADATA = (
    "name",
    "namespace",
    "uid",
    "generation",
    "resourceVersion",
    "creationTimestamp",
    "deletionTimestamp",
)


class Stored:
    __slots__ = ("body", "draft", "subscriber", "written_at")

    def __init__(self, body: Json, wake: Callable[[], None]) -> None:
        self.body = _trim(body)
        self.draft: Json | None = None
        """A status that is newer than the stored one, but not yet worth a write."""
        self.subscriber = Subscriber(wake)
        self.written_at = time.time()

    @property
    def uid(self) -> str:
        return str(self.body["metadata"]["uid"])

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
        new_generation, old_generation = (b["metadata"]["generation"] for b in (self.body, old))
        return bool(new_generation != old_generation or self.body["status"] != old["status"])

    def written(self, body: Json) -> None:
        if not is_older(body, self.body):
            self.body = _trim(body)
        self.draft, self.written_at = None, time.time()

    def current(self) -> Json:
        return self.body if self.draft is None else self.body | {"status": self.draft}


def _trim(body: Json) -> Json:
    metadata = {key: body["metadata"][key] for key in _KEPT_METADATA if key in body["metadata"]}
    return {"metadata": metadata, "spec": body.get("spec", {}), "status": body.get("status", {})}
