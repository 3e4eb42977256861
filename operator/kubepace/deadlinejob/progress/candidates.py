"""Follows a few series of reports at once, and chooses the one that is the job's progress.

The chosen series is the *leader*. A clearer series takes over from it, and so does a slower one
that is as clear, since the faster may be only a part of the job.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.progress import trust
from kubepace.deadlinejob.progress.figures import Clarity, Figure, key_of
from kubepace.deadlinejob.progress.log_lines import LogLine, excerpt
from kubepace.deadlinejob.progress.parameters import PARAMETERS
from kubepace.deadlinejob.progress.stages import Loop, Stage
from kubepace.deadlinejob.progress.trust import Doubt, LoopPosition, Point, Row, Series

# These bounds keep the stored state small.
MAX_SERIES = 5
MAX_TEXT_BYTES = 200


@dataclass(frozen=True, slots=True, kw_only=True)
class ReaderState:
    """What the reader has learnt since a container started. Its field names are stored keys."""

    read_until: float | None = None
    """The time of the newest line or value that was read."""
    rule: int | None = None
    """A hash of the rule under which the rest was learnt."""
    series: tuple[str, ...] = ()
    """Each candidate, as `Series.pack` writes it."""
    loop: Loop | None = None
    stage: Stage | None = None
    leader: int | None = None
    """The key of the series that is followed."""
    report: Progress | None = None
    text: str | None = None
    """The leader's newest line, or without a leader, that of the likeliest series."""
    doubt: str | None = None
    """The name of the `Doubt` about that line."""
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
        """The sentence for `status.progressNote`."""
        if self.fault:
            return f"Progress cannot be read: {self.fault}."
        if self.progress:
            return "Progress is trusted."
        if self.doubt in Doubt.__members__ and self.doubt:
            return f"'{self.text}' is not trusted as progress: {Doubt[self.doubt]}."
        return "No progress line was seen yet."


class Candidates:
    """The series of a `ReaderState`, unpacked while new reports are taken in."""

    def __init__(self, state: ReaderState, usage: Sequence[Usage]) -> None:
        self._state, self._usage = state, usage
        self._series = {each.key: each for each in map(Series.unpack, state.series) if each}

    def observe(
        self, figure: Figure, line: LogLine, loop: Loop | None = None, stage: Stage | None = None
    ) -> None:
        """Take in one report, which was printed inside `loop` and `stage` if they are given."""
        figure, backlog = self._counted_up(figure)
        # Each stage may draw a bar of another length.
        key = key_of(f"stage {stage.last} {figure.clarity}" if stage else figure.shape)
        known = self._series.get(key)
        is_overrun = figure.fraction > PARAMETERS.overrun and figure.clarity < Clarity.CONFIGURED
        if known is None and is_overrun:
            return
        fraction, step = _in_whole_job(figure.fraction, known, loop, stage)
        share = figure.fraction if fraction is None else fraction
        point = Point(round(line.at, 1), round(min(share, 2.0), 6)).measured(self._usage)
        if known is None:
            series = trust.begin(key, figure.clarity, point, figure.labels)
            series = series if step else self._after_finished(series, line)
            self._make_room(line.at)
        else:
            unordered = figure.is_unordered and step is None
            series = trust.advance(known, point, figure.labels, unordered, self._usage)
        series = replace(series, step=step, backlog=backlog)
        if figure.row and step is None:
            series = self._in_table(series, Row(*figure.row, int(line.at)), point, line)

        discount = None if fraction is None else 1.0
        is_of_stage = loop or not (step and step.overall)
        if stage and stage.loop.rounds and not stage.is_even and is_of_stage:
            costs = trust.weigh_stages(
                series.costs, point, stage.loop.rounds, stage.is_foreseeable, self._usage
            )
            series, discount = replace(series, costs=costs), discount and costs.discount
        if discount is None:
            doubt: Doubt | None = Doubt.ONE_STAGE if stage else Doubt.ONE_EPOCH
        else:
            doubt = trust.doubt_in(series)
        series = self._series[key] = replace(series, trusted=doubt is None)
        if doubt is None and self._should_lead(series, line.at):
            self._show(line, None, key, Progress(line.at, series.fraction * (discount or 0.0)))
        elif doubt and (key == self._state.leader or self._is_likeliest(series, line.at)):
            self._show(line, doubt)

    def observe_stage(self, line: LogLine) -> None:
        """Take in a first stage heading, which shows that the leader was not the whole job."""
        if self._leader():
            self._show(line, Doubt.ONE_STAGE)

    def observe_measurement(self, line: LogLine) -> None:
        if not self._series:
            self._show(line, Doubt.MEASUREMENT)

    def close(
        self, read_until: float | None, loop: Loop | None, stage: Stage | None
    ) -> ReaderState:
        state = self._state
        if leader := self._leader():
            # This is judged afresh in every call, since the next line may clear it.
            now = self._usage[-1].at if self._usage else leader.peak.at
            doubt = trust.doubt_since(leader, self._usage, now)
            state = replace(state, doubt=doubt.name if doubt else None)
        packed = tuple(trust.measured(each, self._usage).pack() for each in self._series.values())
        return replace(state, series=packed, read_until=read_until, loop=loop, stage=stage)

    def _counted_up(self, figure: Figure) -> tuple[Figure, float | None]:
        """Turn a countdown into the share done. With no total, also return what it began at."""
        known = self._series.get(key_of(figure.shape))
        if figure.backlog is not None:
            backlog = max(figure.backlog, (known and known.backlog) or 1.0)
            return replace(figure, fraction=1 - figure.backlog / backlog), backlog
        if figure.count is None or figure.is_left:
            return figure, None
        # No word says that this counts down, so it has to prove itself against CPU time.
        mirror = Figure(f"{figure.shape} down", 1 - figure.fraction, Clarity.SENTENCE)
        mirror = replace(mirror, labels=figure.labels, row=figure.row)
        high = PARAMETERS.countdown_start
        if falling := self._series.get(key_of(mirror.shape)):
            if mirror.fraction >= falling.peak.fraction or falling.rises >= 2:
                return mirror, None
            del self._series[falling.key]
        elif known and known.rises == 0 and known.first > figure.fraction >= high:
            del self._series[known.key]
            return mirror, None
        return figure, None

    def _after_finished(self, series: Series, line: LogLine) -> Series:
        """Treat a series that begins when another has ended as its next pass, as if it fell."""
        for other in self._series.values():
            is_work = (
                min(other.clarity, series.clarity) > Clarity.SETUP
                and series.clarity is not Clarity.EPOCH
            )
            has_ended = other.rises >= 2 and other.peak.fraction >= PARAMETERS.finished
            if is_work and has_ended and series.first < PARAMETERS.high_start:
                if other.key == self._state.leader and series.clarity >= other.clarity:
                    self._show(line, Doubt.FELL)
                fall = trust.fall_of(other, line.at, self._usage)
                if series.fall is None or fall.pass_seconds > series.fall.pass_seconds:
                    series = replace(series, fall=fall)
        return series

    def _in_table(self, series: Series, row: Row, point: Point, line: LogLine) -> Series:
        """Mark the rows that are ahead of another row of their table."""
        for other in list(self._series.values()):
            if other.row is None or other.row.layout != row.layout or other.row.name == row.name:
                continue
            if row.at - other.row.at > PARAMETERS.table_seconds or _rank(other) != _rank(series):
                continue
            lead = other.peak.fraction - point.fraction
            if lead < -PARAMETERS.disagreement:
                series = replace(series, outran=True)
            elif lead > PARAMETERS.disagreement and other.peak.fraction < 1:
                if other.key == self._state.leader:
                    self._show(line, Doubt.OUTRAN)
                self._series[other.key] = replace(other, outran=True)
                series = replace(series, outran=series.outran or other.key == series.key)
        return replace(series, row=row)

    def _leader(self) -> Series | None:
        return None if self._state.leader is None else self._series.get(self._state.leader)

    def _show(
        self,
        line: LogLine,
        doubt: Doubt | None,
        leader: int | None = None,
        report: Progress | None = None,
    ) -> None:
        """Make this the line that the status shows. With no `leader`, nothing is trusted."""
        text, name = excerpt(line.text, MAX_TEXT_BYTES), doubt.name if doubt else None
        self._state = replace(self._state, leader=leader, report=report, text=text, doubt=name)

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
        if series.clarity == leader.clarity:
            return lag > PARAMETERS.disagreement
        is_near = lag > -PARAMETERS.takeover_lead
        return series.clarity > leader.clarity and (is_near or leader.clarity <= Clarity.SENTENCE)

    def _is_likeliest(self, series: Series, now: float) -> bool:
        best = max(self._worth(each, now)[:3] for each in self._series.values())
        return self._leader() is None and self._worth(series, now)[:3] == best

    def _make_room(self, now: float) -> None:
        if len(self._series) >= MAX_SERIES:
            others = (each for each in self._series.values() if each.key != self._state.leader)
            del self._series[min(others, key=lambda each: self._worth(each, now)).key]

    @staticmethod
    def _worth(series: Series, now: float) -> tuple[bool, bool, Clarity, float]:
        """Rank a series. Of equals the newest is lowest, so that a flood cannot evict the rest."""
        is_clear = series.clarity > Clarity.SENTENCE
        is_promising = (is_clear or series.rises > 0) and series.peak.fraction < 1
        patience = PARAMETERS.keep_promising_seconds if is_promising else PARAMETERS.keep_seconds
        has_moved = series.rises > 0 or (series.fall is not None and is_clear)
        return now - series.peak.at < patience, has_moved, series.clarity, -series.since


def _rank(series: Series) -> tuple[bool, bool]:
    """Group clarities loosely, since a small total makes one row of a table less clear."""
    return series.clarity is Clarity.SETUP, series.clarity >= Clarity.PLAIN


def _in_whole_job(
    fraction: float, known: Series | None, loop: Loop | None, stage: Stage | None
) -> tuple[float | None, LoopPosition | None]:
    """Turn a report into a share of the whole job, which is None in a loop of unknown length."""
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
    is_overall = runs_on and outer.could_be_overall(fraction)
    step = LoopPosition(outer.done, round(fraction, 4), is_overall)
    share = fraction if step.overall else outer.share(fraction)
    if share is not None and loop and stage:
        share = stage.loop.share(share)
    if share is not None and known and last and loop and loop.rounds and loop.done >= last.round:
        # Steps start again for validation, or in an epoch whose heading was missed.
        share = max(share, known.peak.fraction)
    return share, step
