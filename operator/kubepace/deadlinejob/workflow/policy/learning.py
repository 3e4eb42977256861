"""What a workflow's earlier runs show of each step: its length, and the time that follows it.

No graph is given, so each run is read as one. A pod may have waited for any pod that ended before
it started, which includes every true dependency, and also the queue of an engine that runs only a
few pods at once. A pod's *tail* is the longest chain of such pods after it. Each counts with the
time that it would have taken without pacing, and with the gap before it.

That errs on the safe side, and later runs correct it. A step that has once begun before any pod of
another step ended does not follow that step, unless one of its pods was ever seen to start on the
end of one of those.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_high

from kubepace.api.workflowhistory import MAX_STEPS, MAX_TAILS, LearntStep, WorkflowRun

RUNS_LEARNT_FROM = 10
# An end is read from a node's clock, and a start from the API server's.
CLOCK_SKEW = 2
# After this long with no pod, a run is more likely to be over than to be waiting.
IDLE_SECONDS = 600


@dataclass(slots=True, eq=False)
class _Pod:
    step: str
    start: int
    end: int
    seconds: int
    has_succeeded: bool
    gap: int = 0
    tail: int = 0

    @property
    def until_the_end(self) -> int:
        return self.gap + self.seconds + self.tail


@dataclass(slots=True)
class _Timeline:
    """One run's pods in the order of their starts, and the steps that each step has started."""

    pods: list[_Pod]
    by_step: dict[str, list[_Pod]]
    waiters: dict[str, set[str]]


def learn(runs: Sequence[WorkflowRun]) -> tuple[list[LearntStep], int | None]:
    """Return the steps and the length of a whole run, from successful runs, newest first."""
    timelines = [each for each in map(_timeline, runs) if each.pods]
    if not timelines:
        return [], None
    names = list(dict.fromkeys(name for each in timelines for name in each.by_step))
    waiters = {name: set().union(*(t.waiters.get(name, ()) for t in timelines)) for name in names}
    independent = {name: _not_waiting_for(name, timelines) - waiters[name] for name in names}
    for timeline in timelines:
        _set_tails(timeline, independent)
    lengths = [max(pod.until_the_end for pod in each.pods) for each in timelines]
    steps = [_step(name, timelines, bool(waiters[name])) for name in names[:MAX_STEPS]]
    # The reserve must be that of a run which takes a branch that is often skipped.
    runs_with = (
        [n for n, t in zip(lengths, timelines, strict=True) if name in t.by_step] for name in names
    )
    return steps, max(lengths[0], *map(median_high, runs_with))


def part_of(rank: int, pods: int, parts: int) -> int:
    """Return the index in `tails` for a pod that starts after `rank` others of its step."""
    return min(rank * parts // pods, parts - 1)


def _timeline(run: WorkflowRun) -> _Timeline:
    pods = [
        _Pod(step.name, job.start, job.end, max(job.seconds, 0), job.seconds >= 0)
        for step in run.steps
        for job in step.attempts
    ]
    pods.sort(key=lambda pod: (pod.start, pod.end))
    by_end = sorted(pods, key=lambda pod: pod.end)
    ends, due = [pod.end for pod in by_end], (run.deadline_at or math.inf) - run.started_at
    timeline, causes = _Timeline([], {}, {}), dict[int, list[_Pod]]()
    for pod in pods:
        if pod.start not in causes:
            causes[pod.start] = _last_to_end(by_end, ends, pod.start)
        before = causes[pod.start]
        # The wait for a retry is the reserve's to cover.
        if before and before[-1].has_succeeded:
            pod.gap = max(pod.start - before[-1].end, 0)
        if pod.gap > IDLE_SECONDS and pod.start > due and pod.step in timeline.by_step:
            # Somebody has run a step again, long after the run was over.
            break
        timeline.pods.append(pod)
        timeline.by_step.setdefault(pod.step, []).append(pod)
        for name in {each.step for each in before}:
            timeline.waiters.setdefault(name, set()).add(pod.step)
    return timeline


def _last_to_end(by_end: list[_Pod], ends: list[int], start: int) -> list[_Pod]:
    """Return the pods whose end may be what started a pod at that time, with the latest last."""
    stop = bisect_right(ends, start + CLOCK_SKEW)
    while stop and by_end[stop - 1].start >= start:
        stop -= 1
    first = bisect_left(ends, ends[stop - 1] - CLOCK_SKEW) if stop else 0
    return [pod for pod in by_end[first:stop] if pod.start < start]


def _not_waiting_for(name: str, timelines: Iterable[_Timeline]) -> set[str]:
    found: set[str] = set()
    for by_step in (each.by_step for each in timelines if name in each.by_step):
        first_end = min(pod.end for pod in by_step[name]) - CLOCK_SKEW
        found.update(other for other, pods in by_step.items() if pods[0].start < first_end)
    return found


def _set_tails(timeline: _Timeline, independent: Mapping[str, set[str]]) -> None:
    # For each step, the negated starts of its later pods, and the longest chain from each on.
    later: dict[str, tuple[list[int], list[int]]] = {}
    for pod in reversed(timeline.pods):
        since = max(pod.end - CLOCK_SKEW, pod.start + 1)
        for name in later.keys() - independent[pod.step]:
            starts, longest = later[name]
            if count := bisect_right(starts, -since):
                pod.tail = max(pod.tail, longest[count - 1])
        starts, longest = later.setdefault(pod.step, ([], []))
        starts.append(-pod.start)
        longest.append(max([pod.until_the_end, *longest[-1:]]))


def _step(name: str, timelines: Sequence[_Timeline], is_critical: bool) -> LearntStep:
    seen = [each.by_step[name] for each in timelines if name in each.by_step]
    runs = [[pod for pod in pods if pod.has_succeeded] or pods for pods in seen]
    count = median_high(map(len, runs))
    tails = [-1] * min(count, MAX_TAILS)
    for pods in runs:
        starts = [pod.start for pod in pods]
        for pod in pods:
            # Pods may start in another order next time, so an early one allows for all later ones.
            for part in range(1 + part_of(bisect_left(starts, pod.start), count, len(tails))):
                tails[part] = max(tails[part], pod.tail)
    usual_tail = median_high(max(pods, key=lambda pod: pod.end).tail for pods in runs)
    return LearntStep(
        name=name,
        seconds=max(median_high(max(pod.seconds for pod in pods) for pods in runs), 1),
        pods=count,
        tails=_filled(tails, usual_tail),
        usual_tail=usual_tail,
        is_critical=is_critical,
        is_optional=len(seen) < len(timelines),
    )


def _filled(tails: list[int], least: int) -> list[int]:
    """Give a part in which no pod has started, since all started together, the tail before it."""
    for part in range(1, len(tails)):
        tails[part] = tails[part - 1] if tails[part] < 0 else tails[part]
    return [max(tail, least) for tail in tails]
