"""Starts afresh with each run of a phase, and remembers what the last few phases needed."""

from dataclasses import replace

from kubepace.policy.tiering.memory import Memory, PastRun, Peak, Run
from kubepace.policy.tiering.model import Phase

MAX_PHASES = 16


def enter_phase(memory: Memory, phase: Phase | None, now: float) -> tuple[Run, tuple[PastRun, ...]]:
    name, run = (phase.name, phase.run) if phase else (None, None)
    old = memory.current
    if old is None:
        return Run(name, run), memory.past
    if (old.name, old.run) == (name, run):
        return old, memory.past
    past = _with_finished(memory.past, old)
    new = Run(name, run, began=now)
    last_time = next((each for each in past if each.name == name), None)
    if last_time is None:
        return new, past
    measured = last_time.throughput
    return replace(
        new,
        peaks=(Peak(last_time.highest, now),),
        throughputs=(replace(measured, seconds=0, at=now),) if measured else (),
    ), past


def expected_level(run: Run) -> float | None:
    """What the phase needed last time, until this run has a vote of its own."""
    return run.peaks[0].level if run.peaks and not run.seen else None


def _with_finished(past: tuple[PastRun, ...], run: Run) -> tuple[PastRun, ...]:
    if run.name is None or not run.seen:
        return past
    fastest = max(run.throughputs, key=lambda each: each.rate, default=None)
    others = (each for each in past if each.name != run.name)
    return (*others, PastRun(run.name, run.highest, fastest))[-MAX_PHASES:]
