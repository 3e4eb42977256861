"""The views of one CronJob or workflow, made from what the reader has in each namespace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.workhistory import WORK_HISTORY
from kubepace.common.text import plural, printable, quoted
from kubepace.status.cron_job import CronJobRuns, entries_of
from kubepace.status.runs import run_named
from kubepace.status.terminal.arguments import CRON_JOB, Arguments, Workload
from kubepace.status.terminal.cron_job_view import CronJobView, event_time
from kubepace.status.terminal.listing import Listing
from kubepace.status.terminal.reader import ClusterReader
from kubepace.status.terminal.screen import Line, Screen, span
from kubepace.status.terminal.workflow_view import WorkflowView, workflow_document

MAX_RUNS_NAMED = 5


class _View(NamedTuple):
    lines: Callable[[], Iterator[Line]]
    document: Callable[[], Json]


class WorkloadViews:
    """One view for each namespace that has the workload, which without `-A` is at most one."""

    def __init__(
        self,
        workload: Workload,
        reader: ClusterReader,
        screen: Screen,
        arguments: Arguments,
        now: float,
    ) -> None:
        self._name, self._reader, self._screen = workload.name, reader, screen
        self._arguments, self._now = arguments, now
        self.nothing_found = reader.nothing_found()
        self._views = list(self._cron_jobs() if workload.kind == CRON_JOB else self._workflows())

    @property
    def is_empty(self) -> bool:
        return not self._views

    def lines(self) -> Iterator[Line]:
        for index, view in enumerate(self._views):
            if index:
                yield from self._screen.rule()
            yield from view.lines()

    def document(self) -> Json:
        items = [view.document() for view in self._views]
        return {"items": items} if self._arguments.all_namespaces else items[0]

    def _cron_jobs(self) -> Iterator[_View]:
        found, lookup = self._reader.resources(), self._reader.cron_jobs
        for namespace in sorted({each.summary.namespace for each in found} | lookup.namespaces):
            own = [each for each in found if each.summary.namespace == namespace]
            jobs = ((e.summary, e.body) for e in own if e.summary.kind == DEADLINE_JOB.name)
            histories = (each.body for each in own if each.summary.kind == WORK_HISTORY.name)
            entries = (e for each in histories for e in entries_of(self._name, each, self._now))
            view = CronJobView(
                namespace=namespace,
                name=self._name,
                runs=CronJobRuns(jobs, entries),
                body=(lookup.bodies or {}).get(namespace),
                is_gone=lookup.bodies is not None and namespace not in lookup.bodies,
                events=sorted(lookup.events_in(namespace), key=event_time)[::-1],
                not_opted_in=lookup.why_not_opted_in(namespace),
                totals=lookup.savings.namespaces.get(namespace) if lookup.savings else None,
            )
            yield _View(partial(view.lines, self._screen, self._now), view.document)

    def _workflows(self) -> Iterator[_View]:
        workflows, wanted = self._reader.workflows(), self._arguments.run
        for namespace in sorted({each.summary.namespace for each in self._reader.resources()}):
            runs = workflows.runs_of(namespace, self._name)
            jobs = [
                job
                for job in workflows.others
                if job.kind == DEADLINE_JOB.name and job.namespace == namespace
                if not wanted or (job.run and job.run.run == wanted)
            ]
            if run := run_named(runs, wanted):
                view = WorkflowView(runs, run, self._screen, self._arguments)
                yield _View(view.lines, partial(workflow_document, runs, run))
            elif jobs:
                names = {"namespace": namespace, "workflow": self._name, "runs": []}
                document = names | {"deadlineJobs": [job.name for job in jobs]}
                table = Listing(self._screen, self._arguments).table(jobs, self._now)
                yield _View(partial(self._without_a_run, len(jobs), table), document.copy)
            elif runs and wanted:
                newest = ", ".join(quoted(each.record.run) for each in runs[:MAX_RUNS_NAMED])
                missing = f"Workflow {self._name} has no run {quoted(wanted)}"
                self.nothing_found = printable(f"{missing}. Its newest are {newest}")

    def _without_a_run(self, count: int, table: Iterator[Line]) -> Iterator[Line]:
        jobs = plural(count, "DeadlineJob")
        note = f"Workflow {self._name} has {jobs}, but no run that can be read."
        yield from self._screen.wrapped([], span(note, "bold"))
        yield from table
