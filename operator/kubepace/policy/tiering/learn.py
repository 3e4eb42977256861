"""Adds a vote to what is known of the current run, once."""

from dataclasses import replace

from kubepace.policy.tiering.headroom import with_peak
from kubepace.policy.tiering.memory import Run
from kubepace.policy.tiering.model import Situation
from kubepace.policy.tiering.throughput import with_measurement
from kubepace.policy.tiering.votes import Vote


def learn(run: Run, vote: Vote | None, situation: Situation) -> Run:
    if vote is None or vote.at <= run.seen:
        return run
    saturated_since = None
    if vote.is_saturated:
        goes_on = (run.saturated_since or -1) >= situation.holding.since
        saturated_since = run.saturated_since if goes_on else vote.since
    learnt = replace(
        run,
        seen=vote.at,
        peaks=with_peak(run.peaks, vote, situation),
        highest=max(run.highest, round(vote.level)),
        saturated_since=saturated_since,
    )
    phase = situation.phase
    if phase is None or not phase.total:
        return learnt
    done = phase.done or 0
    sampled = vote.at - max(vote.since, run.seen)
    learnt = replace(
        learnt, throughputs=with_measurement(run.throughputs, vote, sampled, situation)
    )
    bits_a_second = vote.level * len(situation.loads)
    if run.done_before is None or done < run.done_before:
        return replace(learnt, done_before=done, moved=round(bits_a_second * sampled))
    # Tasks also finish between samples, so the gaps count too.
    return replace(learnt, moved=round(run.moved + bits_a_second * (vote.at - run.seen)))
