"""The plan as both views show it: the jobs on each node over time, and the jobs that are held.

It is made from the summaries of DeadlineJobs alone, so it needs no right to read pods or nodes, and
it knows nothing of other pods or of deleted jobs. Whatever lies after `now` is a forecast: a job
stays on its nodes until its predicted finish, or for ever if it has none. A held job has no node
yet, so it adds nothing to the forecast.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from kubepace.common.text import plural
from kubepace.status.intervals import Interval, divided, merged
from kubepace.status.summary import OUT_OF_DATE, OUT_OF_DATE_SECONDS, Summary, Wait

SCOPE = (
    "Only paced jobs that still exist are shown, so a free node may run other pods."
    " The forecast leaves out held jobs, which have no node yet."
)
MIN_SIDE_SECONDS, USUAL_PAST_SECONDS, MAX_AHEAD_SECONDS = 30.0, 3600.0, 86400.0
# A latest start beyond this multiple of the nodes' forecast would squeeze their lanes flat.
MAX_WAIT_FACTOR = 3.0


class Stay(NamedTuple):
    """A job's time on one node. Unless it is over, `until` is a forecast, or else infinite."""

    job: Summary
    since: float
    until: float
    is_over: bool


class NodeCount(NamedTuple):
    """A number of nodes, which lasts until the next count."""

    at: float
    nodes: int


class Lane:
    """One node, with its stays from the oldest to the newest."""

    def __init__(self, node: str, stays: Iterable[Stay]) -> None:
        self.node, self.stays = node, sorted(stays, key=attrgetter("since"))
        self.running = [stay for stay in self.stays if not stay.is_over]
        self.free_at = max(stay.until for stay in self.stays)
        """When its last job ended or is expected to. It is infinite if one has no forecast."""

    @cached_property
    def busy(self) -> list[Interval]:
        """The spans in which it has any job."""
        return merged(Interval(stay.since, stay.until) for stay in self.stays)


class Plan:
    """The lanes, with the nodes in use first, and the held jobs, with the next to start first."""

    def __init__(self, summaries: Iterable[Summary], now: float) -> None:
        stays: dict[str, list[Stay]] = defaultdict(list)
        self.now, self.running_jobs = now, 0
        self.held: list[tuple[Summary, Wait]] = []
        for job in summaries:
            if job.hold:
                self.held.append((job, job.hold))
            is_running = False
            for node, since, until in job.nodes:
                is_running |= until is None
                # The operator's clock may be ahead of this one.
                end = _expected_end(job, now) if until is None else min(until, now)
                stays[node].append(Stay(job, min(since, now, end), end, until is not None))
            self.running_jobs += is_running
        self.held.sort(key=lambda each: (each[1].latest_start, each[0].namespace, each[0].name))
        lanes = (Lane(node, each) for node, each in stays.items())
        self.lanes = sorted(lanes, key=lambda lane: (not lane.running, lane.node))
        self.in_use = [lane for lane in self.lanes if lane.running]

    @property
    def is_active(self) -> bool:
        return bool(self.in_use or self.held)

    def headline(self) -> str:
        jobs = plural(self.running_jobs, "paced job runs", "paced jobs run")
        running = f"{jobs} on {plural(len(self.in_use), 'node')}"
        running = running if self.in_use else "No paced job is on a node"
        held = plural(len(self.held), "job waits", "jobs wait")
        return f"{running}, and {held} by plan" if self.held else running

    @cached_property
    def steps(self) -> list[NodeCount]:
        """The number of nodes in use, at each time that it changes."""
        changes: dict[float, int] = defaultdict(int)
        for lane in self.lanes:
            for start, end in lane.busy:
                changes[start] += 1
                changes[end] -= 1
        times = sorted(at for at, change in changes.items() if change and at < math.inf)
        return list(map(NodeCount, times, accumulate(changes[at] for at in times)))

    def peaks(self, window: Interval, parts: int) -> list[int]:
        """Return the most nodes in use in each of that many equal parts of the window."""
        times = [step.at for step in self.steps]
        counts = [0, *(step.nodes for step in self.steps)]
        return [
            max(counts[bisect_right(times, start) : bisect_left(times, end) + 1])
            for start, end in divided(window, parts)
        ]

    def window(self, reach: float | None = None) -> Interval:
        """Return what there is to see within `reach` of now, or else within a span that suits."""
        ends = (stay.until - self.now for lane in self.in_use for stay in lane.running)
        ahead = max((each for each in ends if each < math.inf), default=0.0)
        waits = [hold.latest_start - self.now for _, hold in self.held]
        if ahead and reach is None:
            waits = [each for each in waits if each <= MAX_WAIT_FACTOR * ahead]
        ahead = min(max([ahead, *waits]), reach or MAX_AHEAD_SECONDS)
        known = self.now - min((lane.stays[0].since for lane in self.lanes), default=self.now)
        back = min(known, reach or max(ahead / 2, USUAL_PAST_SECONDS))
        # Each side keeps some room, so that the present is never at an edge.
        least = max((back + ahead) / 8, MIN_SIDE_SECONDS)
        return Interval(self.now - max(back, least), self.now + max(ahead * 1.04, least))

    def lanes_in(self, window: Interval) -> Sequence[Lane]:
        return [lane for lane in self.lanes if lane.free_at > window.start]


def _expected_end(job: Summary, now: float) -> float:
    """A forecast that has just passed means any moment now, and an older one means nothing."""
    if job.finish is None or job.state == OUT_OF_DATE or job.finish < now - OUT_OF_DATE_SECONDS:
        return math.inf
    return max(job.finish, now + 1)
