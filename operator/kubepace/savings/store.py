"""The reads and writes of SavingsReports, and the hourly sweep that prunes and expires them.

Every change reads its report from the API server, and its write fails if the report has changed
since. Reports are optional: without their CRD or the rights to them, the operator warns once.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from kubepace.api.base import API_VERSION, Json
from kubepace.api.savingsreport import SAVINGS_REPORT, Saving, SavingsReportStatus
from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.kube.client import (
    DEADLINE_JOBS,
    SAVINGS_REPORTS,
    ApiError,
    KubeClient,
    retry_on_conflict,
)
from kubepace.kube.objects import name_of, namespace_of
from kubepace.reconcile.manager import UntilLeading, log_failure
from kubepace.savings.policy.days import HOUR, WEEK, has_expired, key_of, week_of
from kubepace.savings.policy.nodes import saved_by_date
from kubepace.savings.policy.runs import old_keys, prune_keys

logger = logging.getLogger(__name__)

TRIES = 4
SWEEP_RETRY_SECONDS = 60.0
_PREFIX = "week-"

Change = Callable[[SavingsReportStatus], Awaitable[None]]


class ReportId(NamedTuple):
    """The namespace of a report, and the Monday of its week."""

    namespace: str
    week: str

    @property
    def path(self) -> str:
        return SAVINGS_REPORTS.path(self.namespace, _PREFIX + self.week)


class ReportStore:
    """The SavingsReports of the namespaces that the operator serves, and of its own."""

    def __init__(self, kube: KubeClient, settings: Settings) -> None:
        self._kube, self._namespaces = kube, settings.namespaces
        self._warned_of: set[int] = set()
        self._saved: dict[ReportId, dict[str, Saving]] = {}
        self._knows_all = False

    def stand_down(self) -> None:
        self._knows_all = False

    def saved_in(self, week: str) -> list[Mapping[str, Saving]] | None:
        """Returns each namespace's requests by date, or None until all have been read."""
        saved: list[Mapping[str, Saving]] = [s for at, s in self._saved.items() if at.week == week]
        return saved if self._knows_all else None

    async def read(self, report: ReportId) -> SavingsReportStatus:
        return _status_of(await self._kube.find(report.path) or {})

    async def update(self, report: ReportId, change: Change) -> None:
        """Applies a change, and creates the report if need be. It writes only what has changed."""
        await retry_on_conflict(partial(self._update_once, report, change), TRIES)

    async def _update_once(self, report: ReportId, change: Change) -> None:
        found = await self._kube.find(report.path)
        status = _status_of(found or {})
        before = status.to_json()
        await change(status)
        try:
            if (after := status.to_json()) != before:
                await self._write(report, found, after)
        except ApiError as error:
            if _is_namespace_gone(error):
                return
            if found and error.code == 404:
                raise ApiError(409, "the report was deleted after it was read") from error
            raise
        self._saved[report] = saved_by_date(status)

    async def counters_before(self, report: ReportId) -> dict[str, list[float]]:
        """Returns each pool's counters, from the newest earlier report that has them."""
        earlier = [
            (each.week, _status_of(item).counters)
            async for each, item in self._list(report.namespace)
            if each.week < report.week
        ]
        earlier.sort(key=lambda each: each[0])
        return {key: values for _, counters in earlier for key, values in counters.items()}

    def note_failure(self, error: Exception) -> bool:
        """Logs a failure, and says whether it will last until a person mends its cause."""
        if not (isinstance(error, ApiError) and (error.is_refusal or error.code == 404)):
            log_failure("SavingsReports", error)
            return not isinstance(error, TransientError)
        if error.code not in self._warned_of:
            self._warned_of.add(error.code)
            advice = "Install their CRD, and grant the rights in examples/rbac.yaml"
            logger.warning("SavingsReports cannot be kept: %s. %s", error, advice)
        return True

    async def sweep(self, until_leading: UntilLeading) -> None:
        own, swept_at = self._kube.credentials.namespace, 0.0
        scopes: Sequence[str | None] = (
            list({*self._namespaces, own}) if self._namespaces else [None]
        )
        while True:
            await until_leading()
            if not self._knows_all or abs(time.time() - swept_at) > HOUR:
                swept_at, is_complete = time.time(), True
                for scope in scopes:
                    try:
                        await self._sweep(scope, swept_at)
                    except Exception as error:
                        # A namespace that refuses has no reports from this operator.
                        is_complete &= self.note_failure(error)
                self._knows_all = is_complete
            await asyncio.sleep(SWEEP_RETRY_SECONDS)

    async def _sweep(self, scope: str | None, now: float) -> None:
        recent, keys = week_of(now - WEEK), dict[str, dict[ReportId, set[str]]]()
        self._saved = {at: saved for at, saved in self._saved.items() if at.week >= recent}
        async for report, item in self._list(scope):
            if has_expired(report.week, now):
                await self._kube.delete(report.path, item["metadata"]["uid"])
            elif not self._namespaces or report.namespace in self._namespaces:
                status = _status_of(item)
                if report.week >= recent:
                    self._saved[report] = saved_by_date(status)
                if old := old_keys(status, now):
                    keys.setdefault(report.namespace, {})[report] = old
        for namespace, by_report in keys.items():
            # The jobs are listed after the keys were read, so a job that is missing has gone.
            existing = await self.existing_jobs(namespace)
            for report, old in by_report.items():
                if gone := old - existing:
                    await self.update(report, partial(_prune, gone))

    async def existing_jobs(self, namespace: str) -> set[str]:
        """Asks the API server for the keys, since the cache lacks the jobs of other instances."""
        return set(map(key_of, await self._kube.uids(DEADLINE_JOBS.path(namespace), {})))

    async def _list(self, scope: str | None) -> AsyncIterator[tuple[ReportId, Json]]:
        async for page in self._kube.pages(SAVINGS_REPORTS.path(scope)):
            for item in page["items"]:
                if name_of(item) == _PREFIX + (week := item["spec"]["weekOf"]):
                    yield ReportId(namespace_of(item), week), item

    async def _write(self, report: ReportId, found: Json | None, status: Json) -> None:
        body = {
            "apiVersion": API_VERSION,
            "kind": SAVINGS_REPORT.name,
            "metadata": found["metadata"] if found else {"name": _PREFIX + report.week},
            "spec": {"weekOf": report.week},
            "status": status,
        }
        if found:
            await self._kube.replace(report.path, body)
        else:
            await self._kube.create(SAVINGS_REPORTS.path(report.namespace), body)


async def _prune(gone: set[str], status: SavingsReportStatus) -> None:
    prune_keys(status, gone)


def _status_of(report: Json) -> SavingsReportStatus:
    return SavingsReportStatus.model_validate(report.get("status", {}))


def _is_namespace_gone(error: ApiError) -> bool:
    is_missing = error.code == 404 and str(error).startswith("namespaces ")
    return is_missing or (error.code == 403 and "is being terminated" in str(error))
