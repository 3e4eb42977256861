"""MERGED: Follows a few series at once, and chooses the one that is the job's progress.

What the reader carries from one call to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from zlib import crc32

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.progress import trust
from kubepace.deadlinejob.progress.figures import Figure
from kubepace.deadlinejob.progress.log_lines import LogLine, excerpt
from kubepace.deadlinejob.progress.series import LoopPosition, Point, Row, Series, weigh
from kubepace.deadlinejob.progress.stages import Loop, Stage
from kubepace.deadlinejob.progress.trust import Doubt
from kubepace.deadlinejob.progress.wording import Form


@dataclass(frozen=True, slots=True, kw_only=True)
class ReaderState:
    """One for each start of a container. It is stored in a status, so it is small and all JSON."""

    read_until: float | None = None
    """The time of the newest line or value that was read."""
    rule: int | None = None
    """Identifies the rule under which the rest was learnt."""
    series: tuple[str, ...] = ()
    loop: Loop | None = None
    stage: Stage | None = None
    leader: int | None = None
    """The key of the series that is followed."""
    report: Progress | None = None
    text: str | None = None
    """The leader's newest line; without a leader, that of the likeliest series."""
    doubt: str | None = None
    """The name of the Doubt that stands against that line."""
    fault: str | None = None
    """What is wrong with the rule."""

    @property
    def progress(self) -> Progress | None:
        """The newest trusted report."""
        return None if self.doubt else self.report

    @property
    def line(self) -> str | None:
        """The line of that report."""
        return self.text if self.progress else None

    @property
    def note(self) -> str:
        if self.fault:
            return f"Progress cannot be read: {self.fault}."
        if self.progress:
            return "Progress is trusted."
        if self.doubt in Doubt.__members__ and self.doubt:
            return f"Saw '{self.text}', but do not trust it as progress: {Doubt[self.doubt]}."
        return "No progress line was seen yet."


MAX_SERIES = 5
MAX_TEXT_BYTES = 200
TABLE_SECONDS = 2
"""The rows of one table are printed within this time."""
DISAGREEMENT = 0.05


def key_of(text: str) -> int:
    return crc32(text.encode(errors="replace")) % 10**6


class Candidates:
    """A Memory, opened for the length of one call."""

    def __init__(self, state: ReaderState, usage: Sequence[Usage]) -> None:
        self._memory = state
        self._usage = usage
        self._series = {each.key: each for each in map(Series.unpack, state.series) if each}

    def observe(
        self,
        sighting: Figure,
        line: LogLine,
        loop: Loop | None = None,
        stage: Stage | None = None,
    ) -> None:
        """Take in one report, which was printed inside `loop` and `stage` if they are given."""
        sighting, backlog = self._counted_up(sighting)
        # Each stage may draw a bar of another length.
        key = key_of(f"stage {stage.last} {sighting.form}" if stage else sighting.shape)
        known = self._series.get(key)
        if known is None and sighting.fraction > trust.OVERRUN and sighting.form < Form.NAMED:
            return
        fraction, step = _in_whole_job(sighting.fraction, known, loop, stage)
        share = sighting.fraction if fraction is None else fraction
        point = Point(round(line.at, 1), round(min(share, 2.0), 6)).measured(self._usage)
        if known is None:
            series = trust.begin(key, sighting.form, point, sighting.labels)
            series = series if step else self._after_finished(series, line)
            self._make_room(line.at)
        else:
            unordered = sighting.is_unordered and step is None
            series = trust.advance(known, point, sighting.labels, unordered, self._usage)
        series = replace(series, step=step, backlog=backlog)
        if sighting.row and step is None:
            series = self._in_table(series, Row(*sighting.row, int(line.at)), point, line)

        discount = None if fraction is None else 1.0
        if (
            stage
            and stage.loop.rounds
            and not stage.is_even
            and (loop or not (step and step.overall))
        ):
            costs = weigh(series.costs, point, stage.loop.rounds, stage.is_foreseeable, self._usage)
            series, discount = replace(series, costs=costs), discount and costs.discount
        if discount is None:
            doubt: Doubt | None = Doubt.ONE_STAGE if stage else Doubt.ONE_EPOCH
        else:
            doubt = trust.doubt_in(series)
        series = self._series[key] = replace(series, trusted=doubt is None)
        if doubt is None and self._should_lead(series, line.at):
            self._show(line, None, key, Progress(line.at, series.fraction * (discount or 0.0)))
        elif doubt and (key == self._memory.leader or self._is_likeliest(series, line.at)):
            self._show(line, doubt)

    def observe_stage(self, line: LogLine) -> None:
        """A first stage heading shows that what was followed so far was not the whole job."""
        if self._leader():
            self._show(line, Doubt.ONE_STAGE)

    def observe_measurement(self, line: LogLine) -> None:
        if not self._series:
            self._show(line, Doubt.MEASUREMENT)

    def close(
        self, read_until: float | None, loop: Loop | None, stage: Stage | None
    ) -> ReaderState:
        state = self._memory
        if leader := self._leader():
            # Judged afresh in every call, since the next line may clear it.
            now = self._usage[-1].at if self._usage else leader.peak.at
            doubt = trust.doubt_since(leader, self._usage, now)
            state = replace(state, doubt=doubt.name if doubt else None)
        packed = tuple(trust.measured(each, self._usage).pack() for each in self._series.values())
        return replace(state, series=packed, read_until=read_until, loop=loop, stage=stage)

    def _counted_up(self, sighting: Figure) -> tuple[Figure, float | None]:
        """A countdown as the share that is done, and what it began at if it has no total."""
        known = self._series.get(key_of(sighting.shape))
        if sighting.backlog is not None:
            backlog = max(sighting.backlog, (known and known.backlog) or 1.0)
            return replace(sighting, fraction=1 - sighting.backlog / backlog), backlog
        if sighting.count is None or sighting.is_left:
            return sighting, None
        # No word says that this counts down, so it has to prove itself against CPU time.
        mirror = Figure(f"{sighting.shape} down", 1 - sighting.fraction, Form.SENTENCE)
        mirror = replace(mirror, labels=sighting.labels, row=sighting.row)
        if falling := self._series.get(key_of(mirror.shape)):
            if mirror.fraction >= falling.peak.fraction or falling.rises >= 2:
                return mirror, None
            del self._series[falling.key]
        elif known and known.rises == 0 and known.first > sighting.fraction >= 0.7:
            del self._series[known.key]
            return mirror, None
        return sighting, None

    def _after_finished(self, series: Series, line: LogLine) -> Series:
        """A series that begins when another has ended is the next stage, like a bar that fell."""
        for other in self._series.values():
            is_work = min(other.form, series.form) > Form.CHORE and series.form is not Form.EPOCH
            has_ended = other.rises >= 2 and other.peak.fraction >= trust.FINISHED
            if is_work and has_ended and series.first < 0.35:
                if other.key == self._memory.leader and series.form >= other.form:
                    self._show(line, Doubt.FELL)
                fall = trust.fall_of(other, line.at, self._usage)
                if series.fall is None or fall.pass_seconds > series.fall.pass_seconds:
                    series = replace(series, fall=fall)
        return series

    def _in_table(self, series: Series, row: Row, point: Point, line: LogLine) -> Series:
        """Marks the rows that are ahead of another row of their table."""
        for other in list(self._series.values()):
            if other.row is None or other.row.layout != row.layout or other.row.name == row.name:
                continue
            if row.at - other.row.at > TABLE_SECONDS or _rank(other) != _rank(series):
                continue
            lead = other.peak.fraction - point.fraction
            if lead < -DISAGREEMENT:
                series = replace(series, outran=True)
            elif lead > DISAGREEMENT and other.peak.fraction < 1:
                if other.key == self._memory.leader:
                    self._show(line, Doubt.OUTRAN)
                self._series[other.key] = replace(other, outran=True)
                series = replace(series, outran=series.outran or other.key == series.key)
        return replace(series, row=row)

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
            return lag > DISAGREEMENT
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


def _rank(series: Series) -> tuple[bool, bool]:
    """Rows of one table may differ in form, since a small total makes a count less plain."""
    return series.form is Form.CHORE, series.form >= Form.PLAIN


def _in_whole_job(
    fraction: float, known: Series | None, loop: Loop | None, stage: Stage | None
) -> tuple[float | None, LoopPosition | None]:
    """A report as a share of the whole job; None inside a loop of unknown length."""
    outer = loop or (stage.loop if stage else None)
    if outer is None:
        return fraction, None
    last = known.step if known else None
    if last is None:
        # It was rising before the loop was first heard of.
        runs_on = known is not None and known.rises > 0 and fraction >= known.peak.fraction
    elif last.overall:
        runs_on = fraction >= last.fraction
    else:
        runs_on = outer.done > last.round and 0 < last.fraction <= fraction < 1
        # Stages that run at once take turns in the log, and one may seem to continue another.
        runs_on = runs_on and (loop is not None or (known is not None and known.fall is None))
    step = LoopPosition(
        outer.done, round(fraction, 4), runs_on and outer.could_be_overall(fraction)
    )
    share = fraction if step.overall else outer.share(fraction)
    if share is not None and loop and stage:
        share = stage.loop.share(share)
    if share is not None and known and last and loop and loop.rounds and loop.done >= last.round:
        # Steps start again for validation, or in an epoch whose heading was missed.
        share = max(share, known.peak.fraction)
    return share, step
