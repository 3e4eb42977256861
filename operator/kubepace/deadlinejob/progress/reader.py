"""The progress reader's entry points: `read_log` for a log, and `read_value` for a polled number.

Each takes the `ReaderState` from the last call, and returns the next one. Only the newest part of a
tail is read, so a chatty program can hide a rare progress line. A user's own pattern is RE2, so
that a search takes linear time whatever a tenant writes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import re2

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.progress import stages
from kubepace.deadlinejob.progress.candidates import Candidates, ReaderState
from kubepace.deadlinejob.progress.figures import (
    Clarity,
    Figure,
    find_bar,
    find_counts,
    find_figures,
    has_measurement,
    key_of,
    parse_amount,
    parse_percent,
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
from kubepace.deadlinejob.progress.stages import Loop, Stage

MAX_PATTERN_LENGTH = 1000
MAX_TAIL_CHARACTERS = 128 * 1024
# At worst, RE2 takes one step for each character and each instruction of the pattern.
MAX_TAIL_STEPS = 500 * MAX_TAIL_CHARACTERS
_NEEDS_GROUPS = (
    "the pattern needs a group named percent or done, or else one unnamed group (a percentage) "
    "or two (done and total); write other groups as (?:...)"
)


@dataclass(frozen=True, slots=True)
class LogRule:
    """The settings for reading a log. `total` is a count, or seconds for a position."""

    pattern: str | None = None
    total: float | None = None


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
        elif (fraction := _match_pattern(rule, line.text)) is not None:
            figure = Figure("pattern", fraction, Clarity.CONFIGURED, is_unordered=True)
            candidates.observe(figure, line)
    return candidates.close(read_until, reader.loop, reader.stage)


def read_value(state: ReaderState, progress: Progress, usage: Sequence[Usage]) -> ReaderState:
    """Read a number from an endpoint or a query that the user named."""
    state = _under_rule(state, "value")
    candidates, read_until = Candidates(state, usage), state.read_until
    # The comparison is also false for NaN, which a query gives for 0/0.
    if progress.fraction >= 0 and (read_until is None or progress.at > read_until):
        line, read_until = LogLine(progress.at, f"{progress.fraction:.1%}"), progress.at
        candidates.observe(Figure("value", progress.fraction, Clarity.CONFIGURED), line)
    return candidates.close(read_until, None, None)


@lru_cache(maxsize=4096)
def check_rule(rule: LogRule) -> str | None:
    """Return what is wrong with the rule, in plain words, or None."""
    if rule.total is not None and not 0 < rule.total < math.inf:
        return "total must be a number above 0"
    if rule.pattern is None:
        return None
    if len(rule.pattern) > MAX_PATTERN_LENGTH:
        return f"the pattern is longer than {MAX_PATTERN_LENGTH} characters"
    try:
        compiled = _compile(rule.pattern)
    except (re2.error, UnicodeError) as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else str(error)
        return f"the pattern is not valid RE2, which has no lookaround or backreferences: {cause}"
    return _check_groups(set(compiled.groupindex), compiled.groups, rule.total)


def _newest(lines: Sequence[LogLine], rule: LogRule) -> list[LogLine]:
    """Return the newest lines that one tail may cost, oldest first. The others become a gap."""
    kept: list[LogLine] = []
    # Less of the tail is read under a large pattern.
    instructions = _compile(rule.pattern).programsize if rule.pattern and lines else 1
    left = min(MAX_TAIL_CHARACTERS, MAX_TAIL_STEPS // instructions)
    # Standard output and standard error are stamped apart, and may be out of order.
    for raw in reversed(sorted(lines, key=lambda line: line.at)[-MAX_LINES:]):
        if left <= 0:
            break
        kept.append(LogLine(raw.at, visible_text(raw.text)))
        left -= len(kept[-1].text)
    return kept[::-1]


def _match_pattern(rule: LogRule, text: str) -> float | None:
    """Return the fraction that a line reports under a valid rule with a pattern."""
    compiled = _compile(rule.pattern)
    match = compiled.search(text.encode(errors="replace").decode())
    if match is None:
        return None
    groups = match.groupdict()
    if not groups.keys() & {"percent", "done"}:
        is_percent = compiled.groups == 1 and (rule.total is None or _is_percent(match))
        names = ["percent"] if is_percent else ["done", "total"]
        groups = dict(zip(names, match.groups(), strict=False))
    if groups.get("percent"):
        return parse_percent(groups["percent"])
    done = parse_amount(groups.get("done") or "")
    total = parse_amount(groups["total"]) if groups.get("total") else rule.total
    return done / total if done is not None and total else None


def _is_percent(match: Any) -> bool:
    # A number that is printed with a percent sign is no count, even if the rule has a total.
    following: str = match.string[max(match.end(1) - 1, 0) :]
    return "%" in following[:2]


def _check_groups(names: set[str], count: int, total: float | None) -> str | None:
    if "percent" in names:
        return None
    if "done" in names:
        if "total" in names or total is not None:
            return None
        return "the pattern has a group named done, so it needs a group named total, or a total"
    return _NEEDS_GROUPS if names or count not in (1, 2) else None


@lru_cache(maxsize=256)
def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.max_mem = 1 << 20
    return re2.compile(pattern, options)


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
        spelt_out = fields_as_text(line.text, self._total is not None)
        whole = without_timestamps(without_middle(spelt_out))
        bar = find_bar(whole)
        # An epoch in a bar's postfix is only a remark on a bar that spans all epochs.
        head = bar.description if bar else whole
        epoch = stages.find_epoch(head, self.loop, self._total)
        text = epoch[1] if epoch else head
        figures = [*find_counts(text), bar.figure] if bar else find_figures(text, self._total)
        if bar:
            remarks = (count for count in find_counts(whole) if count.start > bar.figure.end)
            figures += [count for count in remarks if count.noun in stages.STAGE_WORDS]
        start = min((figure.start for figure in figures), default=0)
        named, figures = stages.split_stage(text, figures, self.stage)
        if named:
            # `Epoch 1/9, step 1/20` has steps in epochs; `Fold 1/5, epoch 1/9` has epochs in folds.
            # A stage with no known name counts as named last.
            named_at = head.lower().find(named.name) if named.name else len(head)
            is_in_epoch = head.lower().find("epoch") < named_at
            enclosing = epoch[0] if epoch and is_in_epoch else self.loop
            if not stages.takes_over(named, self.stage, enclosing):
                figures = stages.within(named, figures)
            elif named != self.stage:
                heading = Figure("stage", 0.0, Clarity.EPOCH, start=start, end=start)
                is_heading = not figures and not epoch
                self._enter_stage(named, line, with_labels(heading, text) if is_heading else None)
                epoch = epoch and stages.find_epoch(head, None, self._total)
        if epoch:
            self._enter_epoch(epoch[0], line)
        if bar:
            self.loop, is_inner = stages.follow_bar(self.loop, bar)
        else:
            is_inner = self.loop is not None and self.loop.entered
            self.loop = stages.follow_erasure(self.loop, line.text)
        for figure in stages.slowest(figures):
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
            # Inside a stage, the share is worked out from the loop and the stage together.
            figure = Figure("epoch", 0.0 if self.stage else share, Clarity.EPOCH)
            self._candidates.observe(figure, line, loop if self.stage else None, self.stage)

    def _observe(self, figure: Figure, line: LogLine, loop: Loop | None) -> None:
        if loop:
            # The loop accounts for labels such as `phase=train`.
            figure = replace(figure, labels=())
        # A counter runs up to the user's total once, but each pass goes through all positions.
        spans_stages = figure.is_overall or figure.shape.startswith("counter")
        self._candidates.observe(figure, line, loop, None if spans_stages else self.stage)
