"""Adds a vote to what is known of the current run, once."""

from dataclasses import replace

from kubepace.policy.tiering.headroom import (
    MAX_REGRETS,
    REGRET_PERIODS,
    SHORT_PERIOD_SECONDS,
    with_peak,
)
from kubepace.policy.tiering.memory import Run
from kubepace.policy.tiering.model import Phase, Situation
from kubepace.policy.tiering.savings import with_tight_fit
from kubepace.policy.tiering.surges import with_surge
from kubepace.policy.tiering.throughput import with_measurement
from kubepace.policy.tiering.votes import Vote


def learn(run: Run, vote: Vote | None, situation: Situation) -> Run:
    if vote is None or vote.at <= run.seen:
        return run
    if situation.phase and situation.phase.total:
        run = _with_work(run, vote, situation.phase, situation)
    holding = situation.holding
    run = with_surge(with_tight_fit(run, vote, situation), vote, holding.rate)
    came_down = run.came_down if run.held == holding.rate else holding.rate < (run.held or 0)
    regrets, saturated_since = run.regrets, None
    if vote.is_saturated:
        goes_on = run.saturated_since is not None and run.saturated_since >= holding.since
        saturated_since = run.saturated_since if goes_on else vote.since
        if came_down:
            # A period may be shorter than a sample.
            soon = REGRET_PERIODS * max(situation.period, SHORT_PERIOD_SECONDS)
            is_soon = vote.at - holding.since < soon
            regrets = min(regrets + 1, MAX_REGRETS) if is_soon else 0
    return replace(
        run,
        seen=vote.at,
        peaks=with_peak(run.peaks, vote, situation),
        highest=max(run.highest, int(vote.level)),
        saturated_since=saturated_since,
        held=holding.rate,
        came_down=came_down and not vote.is_saturated,
        regrets=regrets,
    )


def _with_work(run: Run, vote: Vote, phase: Phase, situation: Situation) -> Run:
    sampled = vote.at - max(vote.since, run.seen)
    run = replace(run, throughputs=with_measurement(run.throughputs, vote, sampled, situation))
    done, bits_a_second = phase.done or 0, vote.level * len(situation.loads)
    if run.done_before is None or done < run.done_before:
        return replace(run, done_before=done, moved=round(bits_a_second * sampled))
    # Tasks also finish between samples, so the gaps count too.
    return replace(run, moved=round(run.moved + bits_a_second * (vote.at - run.seen)))
