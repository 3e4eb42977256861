"""The reader that lists or watches resources for `kubepace status`, and explains its failures.

It also reads the operators' Leases, since every status still looks healthy after its operator has
died. That check needs the permission to list Leases in all namespaces. It misses one dead
operator among live ones, and an operator without leader election.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from http import HTTPStatus

from kubepace.api.base import Json, Kind
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.pacingpolicy import PACING_POLICY
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.units import parse_time
from kubepace.api.workflowhistory import WORKFLOW_HISTORY, WorkflowHistory
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import printable
from kubepace.kube.client import ApiError, KubeClient, Query
from kubepace.kube.reflector import Reflector
from kubepace.reconcile.instances import LEASES
from kubepace.status.cron_job import entries_of, is_job_of
from kubepace.status.runs import Workflows, read_workflow
from kubepace.status.summary import Health, Summary, as_of, summarize, trouble_first
from kubepace.status.terminal.arguments import CRON_JOB, Arguments, Workload, path_of
from kubepace.status.terminal.cron_job_lookup import CronJobLookup
from kubepace.status.terminal.times import TimeFormatter

# This is several times the life of a Lease, since this machine's clock is not the operator's.
LEASE_SILENT_SECONDS = 60.0
LEASE_POLL_SECONDS, LEASE_TIMEOUT_SECONDS = 10.0, 3.0
# A broken connection is not reported while the resources were current this recently.
BROKEN_WATCH_GRACE_SECONDS = 5.0
_NOT_NODE_LEASES = {"fieldSelector": "metadata.namespace!=kube-node-lease"}


@dataclass(frozen=True, slots=True)
class CachedResource:
    """One version of a resource. `body` is empty in a listing, which may have 10,000 rows."""

    summary: Summary
    version: str
    body: Json
    is_gone: bool = False
    workflow: WorkflowHistory | None = None


class KindCache:
    """The resources of one kind, by UID, which a reflector lists and keeps up to date."""

    def __init__(
        self,
        kube: KubeClient,
        kind: Kind,
        namespace: str | None,
        query: Query,
        keeps_bodies: bool,
        workload: Workload | None = None,
    ) -> None:
        self.kind, self._keeps_bodies, self._workload = kind, keeps_bodies, workload
        self.items: dict[str, CachedResource] = {}
        self.on_change: Callable[[CachedResource], None] = lambda _: None
        self.reflector = Reflector(kube, path_of(kind, namespace), query, self)

    @property
    def code(self) -> int | None:
        return error.code if isinstance(error := self.reflector.error, ApiError) else None

    @property
    def error(self) -> TransientError | None:
        """Why `items` are missing or out of date, unless the next list is likely to fix that."""
        if self.reflector.synced_at is None:
            return self.reflector.error
        is_fresh = time.time() - self.reflector.synced_at < BROKEN_WATCH_GRACE_SECONDS
        is_hidden = self.code == HTTPStatus.GONE or (self.code is None and is_fresh)
        return None if is_hidden else self.reflector.error

    async def load(self) -> None:
        try:
            await self.reflector.list()
        except TransientError as error:
            self.reflector.error = error

    def put(self, item: Json, *, deleted: bool) -> None:
        uid, version = item["metadata"]["uid"], item["metadata"]["resourceVersion"]
        if deleted or not self._is_wanted(item):
            self._drop(uid)
        elif uid not in self.items or self.items[uid].version != version:
            item["metadata"].pop("managedFields", None)
            body = item if self._keeps_bodies else {}
            workflow = read_workflow(item) if self.kind is WORKFLOW_HISTORY else None
            summary = summarize(self.kind.name, item)
            self.items[uid] = CachedResource(summary, version, body, workflow=workflow)
            self.on_change(self.items[uid])

    def retain(self, uids: Set[str], version: str) -> None:
        for uid in self.items.keys() - uids:
            self._drop(uid)

    def _is_wanted(self, item: Json) -> bool:
        """Choose the resources of a workload where no field selector can."""
        if self._workload is None:
            return True
        kind, name = self._workload
        if self.kind is DEADLINE_JOB:
            return kind != CRON_JOB or is_job_of(name, item)
        if self.kind is WORKFLOW_HISTORY:
            return bool(item["spec"]["workflow"] == name)
        return any(entries_of(name, item, time.time()))

    def _drop(self, uid: str) -> None:
        if known := self.items.pop(uid, None):
            self.on_change(replace(known, is_gone=True))


class ClusterReader:
    """Everything that one run of the command reads from the cluster."""

    def __init__(self, kube: KubeClient, arguments: Arguments) -> None:
        self._kube, self._arguments, self._selection = kube, arguments, arguments.selection
        self._namespace = arguments.scope(kube.credentials.namespace)
        self._lease_warning: str | None = None
        labels = {"labelSelector": arguments.selector or ""}
        keeps_bodies, workload = arguments.shows_bodies, self._selection.workload
        self.caches = [
            KindCache(
                kube,
                kind,
                self._namespace,
                labels | {"fieldSelector": fields},
                keeps_bodies,
                workload,
            )
            for kind in self._selection.kinds
            for fields in self._selection.field_selectors(kind)
        ]
        self.machine_caches: list[KindCache] = []
        """The PowerNodes of a PowerPool that is shown in detail."""
        cron_job = workload.name if workload and workload.kind == CRON_JOB else None
        self.cron_jobs = CronJobLookup(kube, self._namespace, cron_job)

    async def load(self) -> None:
        """List everything once, and fail only if nothing at all can be read."""
        lists = (cache.load() for cache in self.caches)
        await asyncio.gather(self._read_leases(), self.cron_jobs.load(), *lists)
        if all(cache.error for cache in self.caches):
            raise TerminalError("Unreadable", printable(". ".join(self.errors())))
        has_pool = any(cache.items for cache in self.caches if cache.kind is POWER_POOL)
        if has_pool and self._arguments.shows_details:
            query = {"fieldSelector": f"status.pool={self._selection.name}"}
            machines = KindCache(self._kube, POWER_NODE, None, query, keeps_bodies=False)
            self.machine_caches.append(machines)
            await machines.load()

    def start_watches(self) -> list[asyncio.Task[None]]:
        """Watch without ever giving up, so that a kind appears once it is installed or allowed."""
        # After an outage, a list is the quickest proof that everything is current again.
        watches = [c.reflector.run(always_relist=True) for c in self.caches + self.machine_caches]
        return [asyncio.create_task(each) for each in (*watches, self._poll())]

    def require_complete(self) -> None:
        """Fail if a kind is missing by accident, so that no script trusts a partial list."""
        expected = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
        if any(cache.error and cache.code not in expected for cache in self.caches):
            raise TransientError("Some kinds could not be read, so the list may be incomplete")

    def resources(self) -> list[CachedResource]:
        return _in_order(self.caches)

    def workflows(self) -> Workflows:
        found = self.resources()
        histories = (each.workflow for each in found if each.workflow)
        return Workflows(histories, (each.summary for each in found), time.time())

    def rows(self) -> list[Summary]:
        """Return the rows of a listing. Where it has workflows and jobs, a run is one row."""
        if DEADLINE_JOB in self._selection.kinds and not self._selection.name:
            return self.workflows().rows()
        return [each.summary for each in self.resources()]

    def machines(self) -> list[Summary]:
        return [each.summary for each in _in_order(self.machine_caches)]

    @property
    def stale_reason(self) -> str | None:
        """The warning that no operator runs, unless every resource has ended anyway."""
        healths = (each.summary.health for cache in self.caches for each in cache.items.values())
        is_stale = self._lease_warning and any(each is not Health.DONE for each in healths)
        return self._lease_warning if is_stale else None

    @property
    def namespace_hint(self) -> str | None:
        """A note that the namespace is empty, which a list of healthy machines would hide."""
        namespaced = [cache for cache in self.caches if cache.kind.is_namespaced]
        is_empty = namespaced and not any(cache.items or cache.error for cache in namespaced)
        is_list = self._namespace and not (self._selection.name or self._selection.workload)
        has_others = any(cache.items for cache in self.caches)
        return self.nothing_found() if is_list and is_empty and has_others else None

    def nothing_found(self) -> str:
        kinds, name = self._selection.kinds, self._selection.name
        what = f"No {kinds[0].name}" if len(kinds) == 1 else "Nothing"
        if workload := self._selection.workload:
            what, name = f"No {workload.kind}", workload.name
        what += f" named {name}" if name else ""
        what += f" with the labels {self._arguments.selector}" if self._arguments.selector else ""
        if not any(kind.is_namespaced for kind in kinds):
            where = "the cluster"
        elif self._namespace:
            where = f"the namespace {self._namespace}. Use -A to look in all namespaces"
        else:
            where = "any namespace"
        return printable(f"{what} was found in {where}")

    def errors(self) -> list[str]:
        """Explain what cannot be read, with one message for each cause."""
        plurals_by_cause: dict[str, dict[str, None]] = {}
        can_read_some = not all(cache.error for cache in self.caches)
        for cache in self.caches + self.machine_caches:
            # Only administrators are meant to read PacingPolicies.
            is_expected = cache.kind is PACING_POLICY and cache.code == HTTPStatus.FORBIDDEN
            if cache.error and not (is_expected and can_read_some):
                plurals_by_cause.setdefault(self._cause(cache), {})[cache.kind.plural] = None
        messages = []
        for cause, plurals in plurals_by_cause.items():
            is_all = len(plurals) == len(self._selection.kinds) > 1
            kinds = "kubepace's resources" if is_all else ", ".join(plurals)
            messages.append(f"Cannot read {kinds}{cause}")
        return messages

    def _cause(self, cache: KindCache) -> str:
        if cache.code == HTTPStatus.NOT_FOUND:
            return ": the CRD is not installed. Run `kubepace crds | kubectl apply -f -`"
        if cache.code == HTTPStatus.FORBIDDEN:
            cause = f": you may not {'list and watch' if self._arguments.watch else 'list'} them"
            namespaced = [each for each in self.caches if each.kind.is_namespaced]
            if namespaced and all(each.error for each in namespaced):
                scope = f"the namespace {self._namespace}" if self._namespace else "all namespaces"
                cause += f". That was in {scope}; choose your own with -n"
            return cause
        if cache.code == HTTPStatus.UNAUTHORIZED:
            return ": the cluster refused your credentials. Log in again, or check --context"
        if cache.code == HTTPStatus.BAD_REQUEST and self._arguments.selector:
            return f": --selector: {cache.error}"
        return f" from {self._kube.credentials.server}: {cache.error}"

    async def _read_leases(self) -> None:
        # If they cannot be read, what was last known is still the best guess.
        with suppress(TransientError, TimeoutError, KeyError, TypeError, ValueError):
            async with asyncio.timeout(LEASE_TIMEOUT_SECONDS):
                pages = self._kube.pages(LEASES.path(), _NOT_NODE_LEASES)
                leases = [each async for page in pages for each in page["items"]]
            self._lease_warning = stale_reason_from(leases, time.time())

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(LEASE_POLL_SECONDS)
            await asyncio.gather(self._read_leases(), self.cron_jobs.load())


def stale_reason_from(leases: Sequence[Json], now: float) -> str | None:
    """Return a warning if there are Leases of kubepace, and none is being renewed."""
    ours = (each.get("spec", {}) for each in leases if "kubepace" in each["metadata"]["name"])
    renewals = [
        (parse_time(s["renewTime"]), s.get("holderIdentity")) for s in ours if s.get("renewTime")
    ]
    if not renewals or any(holder and now - at < LEASE_SILENT_SECONDS for at, holder in renewals):
        return None
    since = TimeFormatter(now).zoned(max(at for at, _ in renewals))
    return (
        f"No operator has renewed its Lease since {since}, so these statuses may be out of date"
        " and no job is being paced. Run `kubepace doctor`"
    )


def _in_order(caches: Iterable[KindCache]) -> list[CachedResource]:
    now = time.time()
    items = {uid: each for cache in caches for uid, each in cache.items.items()}
    for uid, each in items.items():
        if (summary := as_of(each.summary, now)) is not each.summary:
            items[uid] = replace(each, summary=summary)
    return sorted(items.values(), key=lambda each: trouble_first(each.summary))
