"""Follows a few series at once, and chooses the one that is the job's progress."""

from collections.abc import Sequence
from dataclasses import replace
from zlib import crc32

from kubepace.policy.progress import trust
from kubepace.policy.progress.formats import Sighting
from kubepace.policy.progress.log_lines import LogLine, excerpt
from kubepace.policy.progress.loops import Loop
from kubepace.policy.progress.memory import Memory
from kubepace.policy.progress.series import Point, Series, Step
from kubepace.policy.progress.trust import Doubt
from kubepace.policy.progress.wording import Form
from kubepace.policy.readings import Progress, Usage

MAX_SERIES = 5
MAX_TEXT_BYTES = 200


def key_of(text: str) -> int:
    return crc32(text.encode(errors="replace")) % 10**6


class Candidates:
    """A Memory, opened for the length of one call."""

    def __init__(self, memory: Memory, usage: Sequence[Usage]) -> None:
        self._memory = memory
        self._usage = usage
        self._series = {each.key: each for each in map(Series.unpack, memory.series) if each}

    def observe(self, sighting: Sighting, line: LogLine, loop: Loop | None = None) -> None:
        """Take in one report, which was printed inside `loop` if one is given."""
        key = key_of(sighting.shape)
        known = self._series.get(key)
        if known is None and sighting.fraction > trust.OVERRUN and sighting.form < Form.NAMED:
            return
        fraction, step = _in_whole_job(sighting.fraction, known, loop)
        share = sighting.fraction if fraction is None else fraction
        point = Point(round(line.at, 1), round(min(share, 2.0), 6)).measured(self._usage)
        if known is None:
            self._make_room(line.at)
            series = trust.begin(key, sighting.form, point)
        else:
            series = trust.advance(known, point, self._usage)
        doubt = Doubt.ONE_EPOCH if fraction is None else trust.doubt_in(series)
        series = self._series[key] = replace(series, step=step, trusted=doubt is None)
        if doubt is None and self._should_lead(series, line.at):
            self._show(line, None, key, Progress(line.at, min(series.peak.fraction, 1.0)))
        elif doubt and (key == self._memory.leader or self._is_likeliest(series, line.at)):
            self._show(line, doubt)

    def observe_measurement(self, line: LogLine) -> None:
        if not self._series:
            self._show(line, Doubt.MEASUREMENT)

    def close(self, read_until: float | None, loop: Loop | None) -> Memory:
        memory = self._memory
        if leader := self._leader():
            # Judged afresh in every call, since the next line may clear it.
            now = self._usage[-1].at if self._usage else leader.peak.at
            doubt = trust.doubt_since(leader, self._usage, now)
            memory = replace(memory, doubt=doubt.name if doubt else None)
        packed = tuple(trust.measured(each, self._usage).pack() for each in self._series.values())
        return replace(memory, series=packed, read_until=read_until, loop=loop)

    def _leader(self) -> Series | None:
        return None if self._memory.leader is None else self._series.get(self._memory.leader)

    def _show(
        self,
        line: LogLine,
        doubt: Doubt | None,
        leader: int | None = None,
        report: Progress | None = None,
    ) -> None:
        self._memory = replace(
            self._memory,
            leader=leader,
            report=report,
            text=excerpt(line.text, MAX_TEXT_BYTES),
            doubt=doubt.name if doubt else None,
        )

    def _should_lead(self, series: Series, now: float) -> bool:
        leader = self._leader()
        if leader is None or leader.key == series.key:
            return True
        if series.peak.fraction >= 1 or trust.doubt_since(series, self._usage, now):
            return False
        if leader.peak.fraction >= 1 or trust.doubt_since(leader, self._usage, now):
            return True
        # Of two that disagree, the slower is the safer: the other may be a part of it.
        lag = leader.peak.fraction - series.peak.fraction
        if series.form == leader.form:
            return lag > 0.05
        return series.form > leader.form and (lag > -0.25 or leader.form <= Form.SENTENCE)

    def _is_likeliest(self, series: Series, now: float) -> bool:
        best = max(self._worth(each, now)[:3] for each in self._series.values())
        return self._leader() is None and self._worth(series, now)[:3] == best

    def _make_room(self, now: float) -> None:
        if len(self._series) >= MAX_SERIES:
            others = (each for each in self._series.values() if each.key != self._memory.leader)
            del self._series[min(others, key=lambda each: self._worth(each, now)).key]

    @staticmethod
    def _worth(series: Series, now: float) -> tuple[bool, bool, Form, float]:
        """Among equals the newest goes, so that a flood of shapes cannot push out all others."""
        is_promising = series.form > Form.SENTENCE or series.rises > 0
        patience = 600 if is_promising and series.peak.fraction < 1 else 30
        has_moved = series.rises > 0 or (series.fall is not None and series.form > Form.SENTENCE)
        return now - series.peak.at < patience, has_moved, series.form, -series.since


def _in_whole_job(
    fraction: float, known: Series | None, loop: Loop | None
) -> tuple[float | None, Step | None]:
    """A report as a share of the whole job; None inside a loop of unknown length."""
    if loop is None:
        return fraction, None
    last = known.step if known else None
    if last is None:
        # It was rising before the loop was first heard of.
        runs_on = known is not None and known.rises > 0 and fraction >= known.peak.fraction
    elif last.overall:
        runs_on = fraction >= last.fraction
    else:
        runs_on = loop.done > last.round and 0 < last.fraction <= fraction < 1
    step = Step(loop.done, round(fraction, 4), runs_on and loop.could_be_overall(fraction))
    share = fraction if step.overall else loop.share(fraction)
    if share is not None and known and last and loop.done >= last.round:
        # Steps start again for validation, or in an epoch whose heading was missed.
        share = max(share, known.peak.fraction) if loop.rounds else share
    return share, step
