"""The entry points of the progress reader: `read_log` for a log, `read_value` for a polled number.

Each takes the `ReaderState` from the last call, and returns the next one. Only the newest part of a
tail is read, so a chatty program can hide a rare progress line.
"""

from collections.abc import Sequence
from dataclasses import replace

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.progress.candidates import Candidates, ReaderState, key_of
from kubepace.deadlinejob.progress.figures import (
    Clarity,
    Figure,
    find_bar,
    find_counts,
    find_figures,
    has_measurement,
    with_labels,
    without_timestamps,
)
from kubepace.deadlinejob.progress.log_lines import (
    MAX_LINES,
    LogLine,
    excerpt,
    fields_as_text,
    visible_text,
    without_middle,
)
from kubepace.deadlinejob.progress.rule import (
    LogRule,
    affordable_characters,
    check_rule,
    match_rule,
)
from kubepace.deadlinejob.progress.stages import (
    STAGE_WORDS,
    Loop,
    Stage,
    find_epoch,
    follow_bar,
    follow_erasure,
    slowest,
    split_stage,
    takes_over,
    within,
)


def read_log(
    state: ReaderState, lines: Sequence[LogLine], rule: LogRule, usage: Sequence[Usage]
) -> ReaderState:
    """Read a tail of the log. It may overlap the last one, or leave a gap.

    `usage` holds the container's latest CPU samples, oldest first, after one for its start.
    """
    if fault := check_rule(rule):
        return ReaderState(fault=excerpt(fault, 300))
    state = _under_rule(state, f"{rule.pattern} {float(rule.total or 0)}")
    candidates, read_until = Candidates(state, usage), state.read_until
    reader = _LineReader(candidates, state, rule.total)
    unread = [line for line in lines if read_until is None or line.at > read_until]
    for line in _newest(unread, rule):
        read_until = line.at
        if rule.pattern is None:
            reader.read(line)
        elif (fraction := match_rule(rule, line.text)) is not None:
            candidates.observe(
                Figure("pattern", fraction, Clarity.CONFIGURED, is_unordered=True), line
            )
    return candidates.close(read_until, reader.loop, reader.stage)


def _newest(lines: Sequence[LogLine], rule: LogRule) -> list[LogLine]:
    """Return the newest lines that one tail may cost, oldest first. The others become a gap."""
    kept: list[LogLine] = []
    left = affordable_characters(rule) if lines else 0
    # Standard output and standard error are stamped apart, and may be out of order.
    for raw in reversed(sorted(lines, key=lambda line: line.at)[-MAX_LINES:]):
        if left <= 0:
            break
        kept.append(LogLine(raw.at, visible_text(raw.text)))
        left -= len(kept[-1].text)
    return kept[::-1]


def read_value(state: ReaderState, progress: Progress, usage: Sequence[Usage]) -> ReaderState:
    """Read a number from an endpoint or a query that the user named."""
    state = _under_rule(state, "value")
    candidates, read_until = Candidates(state, usage), state.read_until
    # The comparison is also false for NaN, which a query gives for 0/0.
    if progress.fraction >= 0 and (read_until is None or progress.at > read_until):
        line, read_until = LogLine(progress.at, f"{progress.fraction:.1%}"), progress.at
        candidates.observe(Figure("value", progress.fraction, Clarity.CONFIGURED), line)
    return candidates.close(read_until, None, None)


def _under_rule(state: ReaderState, rule: str) -> ReaderState:
    """Start afresh if the user has edited the rule, since what was learnt no longer holds."""
    key = key_of(rule)
    return state if state.rule == key else ReaderState(rule=key)


class _LineReader:
    """A reader of lines with no pattern, which tracks the loop and the stage that they are in."""

    def __init__(self, candidates: Candidates, state: ReaderState, total: float | None) -> None:
        self._candidates, self._total = candidates, total
        self.loop, self.stage = state.loop, state.stage

    def read(self, line: LogLine) -> None:
        whole = without_timestamps(
            without_middle(fields_as_text(line.text, self._total is not None))
        )
        bar = find_bar(whole)
        # An epoch in a bar's postfix is only a remark on a bar that spans all epochs.
        head = bar.description if bar else whole
        epoch = find_epoch(head, self.loop, self._total)
        text = epoch[1] if epoch else head
        figures = [*find_counts(text), bar.figure] if bar else find_figures(text, self._total)
        if bar:
            remarks = (count for count in find_counts(whole) if count.start > bar.figure.end)
            figures += [count for count in remarks if count.noun in STAGE_WORDS]
        start = min((figure.start for figure in figures), default=0)
        named, figures = split_stage(text, figures, self.stage)
        if named:
            # `Epoch 1/9, step 1/20` has steps in epochs; `Fold 1/5, epoch 1/9` has epochs in folds.
            is_in_epoch = head.lower().find("epoch") < _place(named, head)
            if not takes_over(named, self.stage, epoch[0] if epoch and is_in_epoch else self.loop):
                figures = within(named, figures)
            elif named != self.stage:
                heading = Figure("stage", 0.0, Clarity.EPOCH, start=start, end=start)
                is_heading = not figures and not epoch
                self._enter_stage(named, line, with_labels(heading, text) if is_heading else None)
                epoch = epoch and find_epoch(head, None, self._total)
        if epoch:
            self._enter_epoch(epoch[0], line)
        if bar:
            self.loop, is_inner = follow_bar(self.loop, bar)
        else:
            is_inner = self.loop is not None and self.loop.entered
            self.loop = follow_erasure(self.loop, line.text)
        for figure in slowest(figures):
            labelled = with_labels(figure, text + whole[len(text) : figure.end])
            self._observe(labelled, line, self.loop if is_inner and not figure.of_total else None)
        if not figures and has_measurement(text):
            self._candidates.observe_measurement(line)

    def _enter_stage(self, stage: Stage, line: LogLine, heading: Figure | None) -> None:
        if self.stage is None and stage.loop.done == 0:
            self._candidates.observe_stage(line)
        self.loop, self.stage = None, stage
        if heading:
            self._candidates.observe(heading, line, None, stage)

    def _enter_epoch(self, loop: Loop, line: LogLine) -> None:
        self.loop = loop
        if loop.bar is None and (share := loop.share(0.0)) is not None:
            if self.stage:
                self._candidates.observe(
                    Figure("epoch", 0.0, Clarity.EPOCH), line, loop, self.stage
                )
            else:
                self._candidates.observe(Figure("epoch", share, Clarity.EPOCH), line)

    def _observe(self, figure: Figure, line: LogLine, loop: Loop | None) -> None:
        if loop:
            # The loop accounts for labels such as `phase=train`.
            figure = replace(figure, labels=())
        # A counter runs up to the user's total once, but each pass goes through all positions.
        spans_stages = figure.is_overall or figure.shape.startswith("counter")
        self._candidates.observe(figure, line, loop, None if spans_stages else self.stage)


def _place(stage: Stage | None, text: str) -> int:
    """Return where a stage is named. One with no known name counts as named last."""
    return text.lower().find(stage.name) if stage and stage.name else len(text)
