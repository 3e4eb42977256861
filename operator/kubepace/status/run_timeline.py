"""The timeline of one run of a workflow, as both views draw it: a lane for each step.

Whatever lies after the present is a forecast. A step that has not started is placed by its usual
length and by the time that usually follows it, counted back from the run's predicted finish.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from kubepace.api.workflowhistory import FAILED, LOST, RUNNING, LearntStep, RunPhase, StepRecord
from kubepace.common.text import joined, plural
from kubepace.status.intervals import Interval, merged
from kubepace.status.kinds import HELD
from kubepace.status.runs import ENDED, Run
from kubepace.status.summary import Summary, trouble_first

NOT_STARTED, SKIPPED = "NotStarted", "Skipped"
# A forecast or a deadline beyond this multiple of the rest would squeeze the steps flat.
MAX_FACTOR = 4.0
# More parallel jobs than this share rows, and bars that are closer than this share are joined.
MAX_ROWS, NARROWEST = 6, 0.002
_PHASES = {RUNNING: RunPhase.RUNNING, FAILED: RunPhase.FAILED, LOST: RunPhase.UNKNOWN}
_WORDS = {"Succeeded": "done", "Running": "running", "Failed": "failed", "Unknown": "lost"}


class Attempt(NamedTuple):
    """One DeadlineJob of a step, in a row of its own among those that ran beside it."""

    start: float
    end: float
    phase: RunPhase
    row: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """One lane of the timeline."""

    name: str
    state: str
    attempts: Sequence[Attempt] = ()
    forecast: Interval | None = None
    """The rest of a step that runs, or the whole of one that has not started."""
    jobs: Sequence[Summary] = ()
    """Its DeadlineJobs that still exist, with trouble first."""
    usual: LearntStep | None = None
    """What earlier runs have shown of a step that has not started."""

    @property
    def span(self) -> Interval | None:
        if not self.attempts:
            return None
        return Interval(self.attempts[0].start, max(each.end for each in self.attempts))

    @property
    def width(self) -> int:
        """The most jobs that it has had at once."""
        return max((each.row + 1 for each in self.attempts), default=0)

    @property
    def cpu(self) -> float:
        return sum(job.cpu for job in self.jobs)

    @property
    def share(self) -> str:
        """Why a job of it that is still running has its share of the run's time."""
        return next((job.share for job in self.jobs if job.share), "")

    def describe(self) -> str:
        """Say how it fans out and how often it has failed, unless it is one plain job."""
        if usual := self.usual:
            pods = usual.pods > 1 and f"usually {usual.pods:,} jobs"
            return joined(pods, usual.is_optional and "not in every run")
        counts, total = Counter(each.phase for each in self.attempts), len(self.attempts)
        if total <= 1:
            return ""
        if self.width == 1 and all(each.phase is RunPhase.FAILED for each in self.attempts[:-1]):
            return f"retried {plural(total - 1, 'time') if total > 2 else 'once'}"
        parts = (f"{counts[RunPhase(p)]:,} {w}" for p, w in _WORDS.items() if counts[RunPhase(p)])
        at_once = f", up to {self.width:,} at once" if 1 < self.width < total else ""
        return f"{total:,} jobs{at_once}: {joined(*parts)}"


class RunTimeline:
    """The steps of a run in the order of their starts, and the window that shows them."""

    def __init__(self, run: Run) -> None:
        self.run, record = run, run.record
        jobs: dict[str, list[Summary]] = defaultdict(list)
        for job in sorted(run.jobs, key=trouble_first):
            jobs[job.step].append(job)
        self.steps = [self._started(step, jobs.pop(step.name, [])) for step in record.steps]
        running = {job.step for job in run.active}
        self.steps += [
            Step(name=name, state="Running" if name in running else "Unknown", jobs=unrecorded)
            for name, unrecorded in jobs.items()
        ]
        self.steps += map(self._unstarted, run.unstarted)

        attempts = sorted(each for step in self.steps for each in step.attempts)
        start = record.started_at
        ends = [record.finished_at or start, *(each.end for each in attempts)]
        self.present = max(*ends, start + 1, start if run.is_over else run.now)
        """The present or, if the run is over, its end."""
        busy = merged(Interval(each.start, each.end) for each in attempts)
        edges = [Interval(start, start), *busy, Interval(self.present, self.present)]
        self.gaps = [Interval(a.end, b.start) for a, b in pairwise(edges) if b.start > a.end]
        """The times so far in which it had no job."""
        self.window = self._window()
        self.wide_gaps = [gap for gap in self.gaps if gap.seconds >= self._narrowest]

    @property
    def _narrowest(self) -> float:
        return NARROWEST * self.window.seconds

    @property
    def idle_seconds(self) -> float:
        return sum(end - start for start, end in self.gaps)

    def x(self, at: float) -> float:
        """Return the place of a time in percent of the window, or the nearest edge."""
        return self.window.percent(at)

    def bars(self, step: Step) -> list[Attempt]:
        """Return a step's attempts in at most `MAX_ROWS` rows, with the failures last."""
        spans: dict[tuple[RunPhase, int], list[Interval]] = defaultdict(list)
        for each in step.attempts:
            spans[each.phase, each.row % MAX_ROWS].append(Interval(each.start, each.end))
        bars = (
            Attempt(start, end, phase, row)
            for (phase, row), alike in spans.items()
            for start, end in merged(alike, self._narrowest)
        )
        return sorted(bars, key=lambda bar: bar.phase is not RunPhase.SUCCEEDED)

    def _window(self) -> Interval:
        start, deadline = self.run.record.started_at, self.run.record.deadline_at or 0.0
        ends = (step.forecast.end for step in self.steps if step.forecast)
        forecast = max([self.run.finish or 0.0, *ends])
        furthest = start + MAX_FACTOR * (max(self.present, deadline) - start)
        end = max(self.present, min(forecast, furthest))
        if end < deadline <= start + MAX_FACTOR * (end - start):
            end = deadline
        # The margin keeps the last line off the edge.
        return Interval(start, end + (end - start) / 50)

    def _started(self, step: StepRecord, jobs: Sequence[Summary]) -> Step:
        began, now = self.run.record.started_at, self.run.now
        attempts: list[Attempt] = []
        free_at: list[tuple[float, int]] = []
        for job in sorted(step.attempts, key=lambda each: each.start):
            start, is_open = began + job.start, job.seconds == RUNNING and not self.run.is_over
            end = max(now if is_open else began + job.end, start)
            has_room = free_at and free_at[0][0] <= start
            row = heapq.heappop(free_at)[1] if has_room else len(free_at)
            heapq.heappush(free_at, (end, row))
            attempts.append(Attempt(start, end, _PHASES.get(job.seconds, RunPhase.SUCCEEDED), row))
        finish = step.predicted_finish if step.phase is RunPhase.RUNNING else None
        states = {job.state for job in jobs if job.state not in ENDED}
        return Step(
            name=step.name,
            state=HELD if states == {HELD} else step.phase.value,
            attempts=attempts,
            forecast=Interval(now, max(finish, now)) if finish else None,
            jobs=jobs,
        )

    def _unstarted(self, usual: LearntStep) -> Step:
        run, forecast = self.run, None
        if run.finish and not run.is_over:
            start = run.finish - usual.usual_tail - usual.seconds
            # A step that some runs go without is not expected once its time has passed.
            if start >= run.now or not usual.is_optional:
                start = max(start, run.now)
                forecast = Interval(start, start + usual.seconds)
        is_complete = run.is_over and run.record.phase is RunPhase.SUCCEEDED
        # A run that is too large to record may have had the step.
        missing = "Unknown" if run.record.is_truncated else SKIPPED if is_complete else NOT_STARTED
        return Step(name=usual.name, state=missing, forecast=forecast, usual=usual)
