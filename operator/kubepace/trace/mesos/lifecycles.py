"""The lifecycles of tasks and agents, which are rebuilt from all the events under one id.

A task starts at its first TASK_RUNNING, and ends at its first terminal state, whoever reports it.
So a finished task stays finished when a teardown later calls it killed, and TASK_UNREACHABLE ends
nothing. Frameworks share and reuse ids, so each launch is a new task. A task that was launched
before the log begins is incomplete. Tasks and agents go on across a failover of the master.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from kubepace.trace.mesos.messages import ADDED, LAUNCHED, LEFT, REFUSED, REMOVED, Event
from kubepace.trace.model import FINISHED, Agent, Task

EventHistory = Iterator[tuple[float, Event]]
"""All that happened under one id, in order, with seconds since the epoch."""

_ENDINGS = ("FINISHED", "FAILED", "KILLED", "LOST", "ERROR", "DROPPED", "GONE", "GONE_BY_OPERATOR")
_TERMINAL = frozenset(f"TASK_{ending}" for ending in _ENDINGS)
_DISORDER = 1.0
"""The seconds by which a line's time may come before that of its cause."""
_REMEMBERED = 1_000
"""The number of ended tasks of one id whose repeated updates are still recognised."""


@dataclass(slots=True)
class _Run:
    """One launch of a task id by one framework."""

    task: str
    framework: str
    first_seen: float
    agent: str | None = None
    cpus: float | None = None
    mem: float | None = None
    launched: float | None = None
    was_starting: bool = False
    started: float | None = None
    ended: float | None = None
    state: str | None = None

    def matches(self, event: Event) -> bool:
        is_elsewhere = self.agent and event.agent and self.agent != event.agent
        return not is_elsewhere and event.framework in (None, self.framework)

    def awaits_launch(self, time: float) -> bool:
        return self.launched is None and self.state is None and time - self.first_seen < _DISORDER

    def fill_from(self, event: Event | None) -> None:
        if event and self.matches(event):
            self.agent = self.agent or event.agent
            if self.cpus is None:
                self.cpus, self.mem = event.cpus, event.mem

    def update(self, time: float, state: str | None) -> None:
        if self.state is None:
            self.state, self.ended = (state, time) if state in _TERMINAL else (None, None)
        if self.started is not None:
            return
        if state in ("TASK_STAGING", "TASK_STARTING"):
            self.was_starting = True
        elif state == "TASK_RUNNING":
            # The master can learn of the end while earlier updates still wait their turn.
            if self.ended is None:
                self.started = time
            elif self.state == FINISHED or time - self.ended < _DISORDER:
                self.started = self.ended

    def as_task(self) -> Task:
        # Health checks repeat RUNNING, so the first in a log need not be the start.
        started = self.started if self.launched is not None or self.was_starting else None
        launched, ended = self.launched, self.ended
        if started is not None:
            launched = None if launched is None else min(launched, started)
            ended = None if ended is None else max(ended, started)
        return Task(
            task_id=self.task,
            framework_id=self.framework,
            cpus=self.cpus,
            mem=self.mem,
            time_submitted=launched,
            time_started=started,
            time_ended=ended,
            terminated=self.state,
            slave_id=self.agent,
        )


class _Runs:
    """The launches of one task id, among which each event finds its own."""

    def __init__(self) -> None:
        self.current: dict[str, _Run] = {}
        """The latest run of each framework, ordered by their last events."""
        self.done: list[_Run] = []
        self._ended: deque[_Run] = deque()
        self._added: Event | None = None

    def apply(self, time: float, event: Event) -> None:
        if event.kind == ADDED or event.framework is None:
            self._apply_resources(time, event)
            return
        run = self.current.pop(event.framework, None)
        if run and event.kind == LAUNCHED and not run.awaits_launch(time):
            self.done.append(run)
            run = None
        run = self.current[event.framework] = run or _Run(event.subject, event.framework, time)
        if event.kind == REFUSED:
            self._refuse(run, time, event)
        elif run.matches(event):  # Otherwise it is about an earlier run, on an agent that returned.
            run.fill_from(event)
            run.fill_from(self._added)
            self._added = None if event.kind == LAUNCHED else self._added
            if event.kind == LAUNCHED:
                run.launched = time
            elif event.kind != REMOVED:
                self._update(run, time, event.detail)

    def _apply_resources(self, time: float, event: Event) -> None:
        """Apply `Adding task` or `Removing task`, which in most versions name no framework."""
        recent = islice(reversed(self.current.values()), _REMEMBERED)
        run = next((run for run in recent if run.matches(event)), None)
        if event.kind == ADDED:
            self._added = event
        if run and (event.kind == REMOVED or run.state is None):
            run.fill_from(event)
            if event.kind == REMOVED and run.state is None:
                run.ended = time  # Until 0.20, removing a framework logs no terminal state.

    def _refuse(self, run: _Run, time: float, event: Event) -> None:
        """Record a launch that the master refused, and leave a running task of that id alone."""
        if run.first_seen == time:
            self._update(run, time, event.detail)
        else:
            self.done.append(_Run(run.task, run.framework, time, ended=time, state=event.detail))

    def _update(self, run: _Run, time: float, state: str | None) -> None:
        if run.state is None and state in _TERMINAL:
            self._ended.append(run)
        run.update(time, state)
        if len(self._ended) > _REMEMBERED:
            oldest = self._ended.popleft()
            if self.current.get(oldest.framework) is oldest:
                self.done.append(self.current.pop(oldest.framework))


def tasks_of(history: EventHistory) -> Iterator[Task]:
    """Yield the tasks that ran under one id."""
    runs = _Runs()
    for time, event in history:
        runs.apply(time, event)
        while runs.done:
            yield runs.done.pop().as_task()
    for run in runs.current.values():
        yield run.as_task()


def stays_of(history: EventHistory) -> Iterator[Agent]:
    """Yield an agent's stays. Registering again continues one, unless the size has changed."""
    stay: Agent | None = None
    for time, event in history:
        is_sized = stay and None not in (stay.cpus, event.cpus)
        is_resized = stay and is_sized and (stay.cpus, stay.mem) != (event.cpus, event.mem)
        if stay and (event.kind == LEFT or is_resized):
            yield replace(stay, time_ended=max(time, stay.time_started))
            stay = None
        if event.kind != LEFT:
            stay = stay or Agent(slave_id=event.subject, time_started=time, hostname=event.detail)
            if event.cpus is not None:
                stay = replace(stay, cpus=event.cpus, mem=event.mem)
    if stay:
        yield stay
