"""What the tiering policy keeps about a group between choices. It does not grow with the workers.

Each run of a phase starts afresh, except for the peak load and the throughput of its last run.
The field names are stored in `status.groups[].memory`.
"""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field

from kubepace.bandwidthpool.policy.tiering.model import Phase
from kubepace.bandwidthpool.policy.tiering.parameters import PARAMETERS
from kubepace.common.state_codec import StateCodec

Amount = Annotated[float, Field(ge=0, le=1e30)]
TierRate = Annotated[int, Field(gt=0, le=10**18)]


@dataclass(frozen=True, slots=True)
class Peak:
    """A load that no later one has come near."""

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
    """The peaks, falling in level and rising in time. There is at most one for each tier."""
    highest: Amount = 0
    saturated_since: Amount | None = None
    held: TierRate | None = None
    """The tier at which that load was counted."""
    came_down: bool = False
    """Whether a step down led to that tier, which has not been saturated since."""
    regrets: Annotated[int, Field(ge=0, le=100)] = 0
    """How many steps down in a row were saturated soon after."""
    throughputs: tuple[Throughput, ...] = ()
    moved: Amount = 0
    """The bits that all workers have moved since `done_before` tasks were done."""
    done_before: Amount | None = None


@dataclass(frozen=True, slots=True)
class PastRun:
    """The highest load of a phase's last run, and its throughput at the fastest tier it held."""

    name: str
    highest: Amount
    throughput: Throughput | None = None


@dataclass(frozen=True, slots=True)
class Order:
    """A move that is repeated until it takes effect, so that no sample withdraws it halfway."""

    rate: TierRate
    replaces: tuple[int, float]
    """The rate and start of the tier that it replaces."""
    until: Amount
    reason: str
    message: str
    yields_to_saturation: bool = False


@dataclass(frozen=True, slots=True)
class TieringState:
    """The policy's whole state for one group."""

    current: PhaseRun | None = None
    past: tuple[PastRun, ...] = ()
    order: Order | None = None


TIERING_CODEC = StateCodec(TieringState)


def enter_phase(
    state: TieringState, phase: Phase | None, now: float
) -> tuple[PhaseRun, tuple[PastRun, ...]]:
    """Return the run that the group is in, and the finished ones."""
    name, run = (phase.name, phase.run) if phase else (None, None)
    old = state.current
    if old is None:
        return PhaseRun(name, run), state.past
    if (old.name, old.run) == (name, run):
        return old, state.past
    past = _with_finished(state.past, old)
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


def _with_finished(past: tuple[PastRun, ...], run: PhaseRun) -> tuple[PastRun, ...]:
    if run.name is None or not run.seen:
        return past
    fastest = max(run.throughputs, key=lambda each: each.rate, default=None)
    others = (each for each in past if each.name != run.name)
    return (*others, PastRun(run.name, run.highest, fastest))[-PARAMETERS.max_phases :]
