"""MERGED: Decides whether a DeadlineJob may touch a framework's job, and keeps a view of that job.

Bounds the actions that wait for one server.
"""

import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TypeVar

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.spec import ChronosSpec, MarathonSpec
from kubepace.api.resource import Reason
from kubepace.clients.connections import Connections, Server
from kubepace.common.errors import NotSentError, TerminalError, UnobservedError
from kubepace.common.poller import Feed
from kubepace.deadlinejob.targets.conflicts import require_no_conflict
from kubepace.kube.informer import Informers

# Workers wait for actions, so one slow server must not be able to take them all.
ACTIONS_AT_ONCE = 4


class ConcurrencyLimit:
    def __init__(self) -> None:
        self._acting: Counter[str] = Counter()

    @asynccontextmanager
    async def take(self, server: Server) -> AsyncIterator[None]:
        if self._acting[server.name] >= ACTIONS_AT_ONCE:
            raise NotSentError(f"connection {server.name} is busy")
        self._acting[server.name] += 1
        try:
            yield
        finally:
            self._acting[server.name] -= 1


T = TypeVar("T")

OWNER = "KUBEPACE_OWNER"
"""Marks what a DeadlineJob has created, with its UID."""
# A single failed poll is not worth a warning.
OUTAGE_SECONDS = 20.0
# Room may come back, so a size that did not fit is ruled out only for a while.
TOO_BIG_SECONDS = 1800.0


class FrameworkAccess:
    def __init__(
        self,
        kind: str,
        name_pattern: str,
        informers: Informers,
        connections: Connections,
        namespaces: list[str],
    ) -> None:
        self._kind, self._name_pattern = kind, name_pattern
        self._informers, self._connections, self._namespaces = informers, connections, namespaces
        self.turn = ConcurrencyLimit().take

    def grant(self, job: DeadlineJob, spec: ChronosSpec | MarathonSpec) -> tuple[Server, str]:
        """The server and the job's name there. Checked anew for every look and every action."""
        name = job.status.target.get("name") or spec.job_name
        # A name inside a definition has not been checked by the API server.
        if len(name) > 255 or not re.fullmatch(self._name_pattern, name):
            raise TerminalError("JobRefused", f"spec.{self._kind}: {name[:80]!r} is no valid name")
        creates = spec.definition is not None
        namespace = job.metadata.namespace
        return self._connections.for_job(
            spec.connection, self._kind, namespace, name, create=creates
        ), name

    async def require_no_rival(self, job: DeadlineJob) -> None:
        await require_no_conflict(self._informers, job, namespaces=self._namespaces)

    def renaming(self, spec: ChronosSpec | MarathonSpec, name: str) -> Reason | None:
        if spec.job_name == name:
            return None
        message = (
            f"spec.{self._kind} was for {name} when it started, and cannot move to another job"
        )
        return Reason("TargetChanged", message)


def last_acted(job: DeadlineJob) -> float:
    times = (job.status.launched_at, *(record.requested_at for record in job.status.runs))
    return max(at or 0.0 for at in times)


def current_view(feed: Feed[T], now: float, *, newer_than: float = 0.0) -> tuple[T, float]:
    """The view and its time. A failed poll says nothing of the job, so then there is none."""
    if feed.failing_since is not None:
        raise UnobservedError(feed.error if now - feed.failing_since > OUTAGE_SECONDS else None)
    if feed.value is None or feed.read_at is None:
        raise UnobservedError
    if feed.read_at < newer_than:
        feed.poll_soon()
        raise UnobservedError
    return feed.value, feed.read_at
