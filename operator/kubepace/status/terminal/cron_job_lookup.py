"""The reading of a CronJob itself, and of its Events, its PacingPolicies and its savings.

These only add to the view of its runs, so a user needs the right to none of them.
"""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.names import FIELD_MANAGER
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError, TransientError
from kubepace.deadlinejob.adoption.policy.pacing_policies import read_policy
from kubepace.deadlinejob.adoption.policy.snapshot import Policy
from kubepace.kube.client import (
    CRON_JOBS,
    EVENTS,
    NAMESPACES,
    PACING_POLICIES,
    KubeClient,
    Resource,
)
from kubepace.kube.objects import namespace_of
from kubepace.status.cron_job import why_not_opted_in
from kubepace.status.savings.reader import list_reports
from kubepace.status.savings.totals import Savings
from kubepace.status.savings.window import parse_window

SAVINGS_DAYS = 30


class CronJobLookup:
    """The CronJobs of one name, in one namespace or in all. With no name, it reads nothing."""

    def __init__(self, kube: KubeClient, namespace: str | None, name: str | None) -> None:
        self._kube, self._namespace, self._name = kube, namespace, name
        self.bodies: dict[str, Json] | None = None
        """The CronJobs by namespace, or None if they cannot be read."""
        self._events: list[Json] = []
        self._policies: list[Policy] | None = None
        self._namespace_labels: dict[str, Mapping[str, str]] = {}
        self.savings: Savings | None = None
        """The totals of this workload alone, in the last 30 days."""

    @property
    def namespaces(self) -> set[str]:
        return set(map(namespace_of, self._events) if self.bodies is None else self.bodies)

    def events_in(self, namespace: str) -> list[Json]:
        """Leave out the Events of an earlier CronJob of the same name."""
        body = (self.bodies or {}).get(namespace)
        events = (each for each in self._events if namespace_of(each) == namespace)
        return [e for e in events if not body or e["involvedObject"].get("uid") == _uid(body)]

    def why_not_opted_in(self, namespace: str) -> Reason | None:
        if not (body := (self.bodies or {}).get(namespace)):
            return None
        return why_not_opted_in(body, self._policies, self._namespace_labels.get(namespace))

    async def load(self) -> None:
        """Read everything again. What cannot be read stays as it was last seen."""
        if self._name is None:
            return
        about = f"involvedObject.kind=CronJob,involvedObject.name={self._name}"
        bodies, events, *_ = await asyncio.gather(
            self._list(CRON_JOBS, f"metadata.name={self._name}"),
            self._list(EVENTS, f"{about},source={FIELD_MANAGER}"),
            self._read_policies(),
            self._read_savings(),
        )
        self.bodies = self.bodies if bodies is None else {namespace_of(b): b for b in bodies}
        self._events = self._events if events is None else events
        if any(policy.namespace_selector for policy in self._policies or ()):
            await asyncio.gather(*map(self._read_namespace, self.bodies or ()))

    async def _read_policies(self) -> None:
        with suppress(TransientError, KeyError):
            pages = self._kube.pages(PACING_POLICIES.path())
            self._policies = [read_policy(each) async for page in pages for each in page["items"]]

    async def _read_namespace(self, name: str) -> None:
        with suppress(TransientError, KeyError):
            found = await self._kube.get(NAMESPACES.path(None, name))
            self._namespace_labels[name] = found["metadata"].get("labels", {})

    async def _read_savings(self) -> None:
        window = parse_window(f"{SAVINGS_DAYS}d", None, time.time())
        savings = Savings(window, only=f"cronjob/{self._name}")
        with suppress(TransientError, TerminalError):
            async for reports in list_reports(self._kube, window, self._namespace):
                savings.add(reports)
            self.savings = None if savings.unreadable else savings

    async def _list(self, resource: Resource, fields: str) -> list[Json] | None:
        pages = self._kube.pages(resource.path(self._namespace), {"fieldSelector": fields})
        try:
            return [each async for page in pages for each in page["items"]]
        except (TransientError, KeyError):
            return None


def _uid(body: Json) -> str:
    return str(body["metadata"]["uid"])
