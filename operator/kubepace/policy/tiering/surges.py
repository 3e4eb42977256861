"""Spots a burst that began within a sample, whose mean is therefore still short of saturation."""

from dataclasses import replace

from kubepace.policy.tiering.memory import Run
from kubepace.policy.tiering.model import SATURATED_SHARE
from kubepace.policy.tiering.votes import Vote

SURGE_SHARE = 0.5


def with_surge(run: Run, vote: Vote, rate: int) -> Run:
    """Judges the last surge by this vote, at whichever tier, and notes a new one."""
    if run.surged_at_rate:
        run = replace(run, surge_came_true=vote.level >= SATURATED_SHARE * run.surged_at_rate)
    is_surge = run.seen and not vote.is_saturated and vote.level - run.level >= SURGE_SHARE * rate
    return replace(run, surged_at_rate=rate if is_surge else None)


def is_worth_a_bet(run: Run, rate: int) -> bool:
    return run.surged_at_rate == rate and run.surge_came_true and run.saved > 0
