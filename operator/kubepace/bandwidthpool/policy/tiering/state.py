"""MERGED: What is kept about a group between two choices. Nothing here grows with its workers.

Starts afresh with each run of a phase, and remembers what the last few phases needed.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from kubepace.bandwidthpool.policy.tiering.model import Phase
from kubepace.common.state_codec import StateCodec

MAX_AMOUNT = 1e30
Amount = Annotated[float, Field(ge=0, le=MAX_AMOUNT)]
TierRate = Annotated[int, Field(gt=0, le=10**18)]


@dataclass(frozen=True, slots=True)
class Peak:
    level: Amount
    at: Amount


@dataclass(frozen=True, slots=True)
class Throughput:
    """The mean load of a worker while one tier was held."""

    rate: TierRate
    mean: Amount
    seconds: Amount
    at: Amount


@dataclass(frozen=True, slots=True)
class PhaseRun:
    """What the current run of a phase has shown. Traffic without a phase is one nameless run."""

    name: str | None = None
    run: str | None = None
    began: Amount = 0
    seen: Amount = 0
    """The end of the newest load that was counted."""
    peaks: tuple[Peak, ...] = ()
    """Falling in level and rising in time, at most one for each tier."""
    highest: Amount = 0
    saturated_since: Amount | None = None
    held: TierRate | None = None
    """The tier of the newest quorum."""
    came_down: bool = False
    """A step down led to that tier, and it has not been saturated since."""
    regrets: Annotated[int, Field(ge=0, le=100)] = 0
    """Steps down in a row that were saturated soon after."""
    throughputs: tuple[Throughput, ...] = ()
    moved: Amount = 0
    """Bits, over all workers, since `done_before` tasks were done."""
    done_before: Amount | None = None


@dataclass(frozen=True, slots=True)
class PastRun:
    name: str
    highest: Amount
    throughput: Throughput | None = None
    """At the fastest tier that it held."""


@dataclass(frozen=True, slots=True)
class Order:
    """Repeated until it lands, so that a new sample cannot withdraw it halfway."""

    rate: TierRate
    replaces: tuple[int, float]
    """The rate and start of the holding."""
    until: Amount
    reason: str
    message: str
    yields_to_saturation: bool = False


@dataclass(frozen=True, slots=True)
class TieringState:
    current: PhaseRun | None = None
    past: tuple[PastRun, ...] = ()
    order: Order | None = None


TIERING_CODEC = StateCodec(TieringState)


MAX_PHASES = 16


def enter_phase(
    memory: TieringState, phase: Phase | None, now: float
) -> tuple[PhaseRun, tuple[PastRun, ...]]:
    name, run = (phase.name, phase.run) if phase else (None, None)
    old = memory.current
    if old is None:
        return PhaseRun(name, run), memory.past
    if (old.name, old.run) == (name, run):
        return old, memory.past
    past = _with_finished(memory.past, old)
    new = PhaseRun(name, run, began=now)
    last_time = next((each for each in past if each.name == name), None)
    if last_time is None:
        return new, past
    measured = last_time.throughput
    return replace(
        new,
        peaks=(Peak(last_time.highest, now),),
        throughputs=(replace(measured, seconds=0, at=now),) if measured else (),
    ), past


def expected_level(run: PhaseRun) -> float | None:
    """What the phase needed last time, until this run has a quorum of its own."""
    return run.peaks[0].level if run.peaks and not run.seen else None


def _with_finished(past: tuple[PastRun, ...], run: PhaseRun) -> tuple[PastRun, ...]:
    if run.name is None or not run.seen:
        return past
    fastest = max(run.throughputs, key=lambda each: each.rate, default=None)
    others = (each for each in past if each.name != run.name)
    return (*others, PastRun(run.name, run.highest, fastest))[-MAX_PHASES:]
