"""Tracks the stage and the outer loop that a figure is printed in, of which it is only a share.

A *loop* is a program's epochs, or the outer of two nested bars. A step count inside it starts again
in every round. Epochs count from one until an epoch 0 is seen.

A *stage* is a named part of the job, such as `task 1 of 2`, `3/8` before a bar, or `Stage 2`.
Progress is withheld until the last stage, unless there are many alike. A first stage that nothing
names looks like the whole job.

Where there are many like stages, such as files, each one to come counts as the costliest so far.
Folds and rounds count equally. Progress is withheld for good if the number of stages is unknown.
A figure that is called `overall` or `total`, or that runs on into the next stage, is the job's own.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubepace.deadlinejob.progress.figures import (
    STEP_WORDS,
    UNIT,
    Bar,
    Clarity,
    Figure,
    key_of,
    names_a_part,
)
from kubepace.deadlinejob.progress.parameters import PARAMETERS

_EPOCH = re.compile(
    r"(?i)(?<![a-z])(epoch)[ :=#\[(]{0,6}(\d{1,6})"
    r"(?:\]? ?(?:/| of ) {0,4}(\d{1,6}))?\]?(?![\d%/]|\.\d)"
)
_ERASED = " " * 20

STAGE_WORDS = {"stage", "phase", "pass"}
_UNLIKE = {"stage", "phase"}
_EVEN = {"fold", "round"}
_UNCOUNTED = re.compile(
    r"(?i)(?<![a-z])(stage|phase|pass|step(?= \d{1,2}: [a-z]{1,30}(?: [a-z]|\W{0,3}$)))"
    r"[ :=#-]{1,3}(\d{1,6})(?:\.\d)?(?![\d%/]|\.\d| ?/| of \d)"
)
_ORDINALS = {"first": 1, "1st": 1, "second": 2, "2nd": 2, "third": 3, "3rd": 3}
_ORDINAL = re.compile(rf"(?i)\b({'|'.join(_ORDINALS)}) (stage|phase|pass)\b")
_TITLE = re.compile(r" ?[:-] [^\W\d]")


@dataclass(frozen=True, slots=True)
class Loop:
    """The outer loop of a program, and how far it has got. Its field names are stored keys."""

    done: int = 0
    """The rounds that are finished."""
    rounds: int | None = None
    from_zero: bool = False
    bar: int | None = None
    """A hash that identifies the outer bar. It is None for a loop of epochs."""
    entered: bool = True
    """Whether the loop is known to enclose something. A new bar is not, until another opens."""

    def share(self, step: float) -> float | None:
        """Return the share of the whole loop that is done, this far into the current round."""
        return min((self.done + step) / self.rounds, 1.0) if self.rounds else None

    def could_be_overall(self, fraction: float) -> bool:
        if not self.rounds:
            return True
        # There is one round of slack, since epochs are printed at their start or at their end.
        return self.done - 0.5 <= fraction * self.rounds <= self.done + 2


@dataclass(frozen=True, slots=True)
class Stage:
    """The numbered part of a job that is in hand. Its field names are stored keys."""

    name: str
    """The word before its number, if that is a known one."""
    number: int
    last: int | None = None
    from_zero: bool = False
    unlike: bool = False
    """Whether each stage is another kind of work."""

    @property
    def loop(self) -> Loop:
        rounds = None if self.last is None else self.last + self.from_zero
        return Loop(self.number - (not self.from_zero), rounds)

    @property
    def is_even(self) -> bool:
        return self.name in _EVEN or self.loop.rounds == 1

    @property
    def is_foreseeable(self) -> bool:
        """Whether the stages so far tell what those to come will cost."""
        return not self.unlike and (self.loop.rounds or 0) >= PARAMETERS.min_alike

    def is_counted_by(self, count: Figure) -> bool:
        return count.count is not None and (self.name, self.last) == (_name(count), count.count[1])


def find_epoch(text: str, loop: Loop | None, total: float | None) -> tuple[Loop, str] | None:
    """Return the loop that a line such as `Epoch 2/10` names, and the line with that blanked."""
    match = _EPOCH.search(text)
    if match is None:
        return None
    number, last = int(match[2]), int(match[3]) if match[3] else None
    if last is not None and number > last:
        return None
    rest = f"{text[: match.start()]}{','.ljust(len(match[0]))}{text[match.end() :]}"
    if loop and loop.bar is not None and loop.entered and last is None:
        return loop, rest
    known = loop if loop and loop.bar is None else Loop()
    from_zero = known.from_zero or number == 0
    if last is None:
        rounds = known.rounds or (int(total) if total else None)
    else:
        # `Epoch 0/9` has ten rounds and so has `Epoch 0/10`. In doubt, expect one more.
        rounds = last + 1 if from_zero and (last % 5 or number == last) else last
    return Loop(number if from_zero else number - 1, rounds, from_zero), rest


def follow_bar(loop: Loop | None, bar: Bar) -> tuple[Loop | None, bool]:
    """Return the loop after this bar was drawn, and whether the bar runs inside it."""
    if loop and loop.bar is None:
        return loop, True
    name = re.match(r"\W{0,9}([^\W\d]{0,20})", bar.description)
    identity = key_of(f"{name and name[1]} {bar.total}")
    if loop and loop.bar == identity:
        # A bar that moves before another opens is not waiting for an inner one.
        is_open = bar.done < bar.total and (loop.entered or bar.done == 0)
        return (replace(loop, done=int(bar.done)) if is_open else None), False
    if loop and (loop.entered or bar.done == 0):
        return replace(loop, entered=True), True
    if bar.done == 0 and bar.total >= 1:
        return Loop(rounds=int(bar.total), bar=identity, entered=False), False
    return None, False


def follow_erasure(loop: Loop | None, text: str) -> Loop | None:
    """Forget a bar that was wiped with spaces before its first update, as it encloses nothing."""
    is_wiped = loop and not loop.entered and text.startswith(_ERASED) and text.isspace()
    return None if is_wiped else loop


def split_stage(
    text: str, figures: Sequence[Figure], stage: Stage | None
) -> tuple[Stage | None, list[Figure]]:
    """Return the stage that a line names, and its other figures. `stage` is the one before."""
    figures = _without_restatements(figures, stage)
    if not any(figure.count and figure.noun in STAGE_WORDS for figure in figures):
        if match := _ORDINAL.search(text):
            return Stage(match[2].lower(), _ORDINALS[match[1].lower()]), figures
        if match := _UNCOUNTED.search(text):
            return Stage(match[1].lower(), int(match[2])), figures
    for count in figures:
        others = [figure for figure in figures if figure is not count]
        if count.count is None or not _encloses(text, count, others, stage):
            continue
        number, last = map(int, count.count)
        if last > PARAMETERS.max_stages:
            return None, [count, *(figure for figure in others if figure.is_overall)]
        from_zero = number == 0 or bool(stage and stage.is_counted_by(count) and stage.from_zero)
        has_title = count.noun == "step" and _TITLE.match(text, count.end) is not None
        unlike = count.noun in _UNLIKE or has_title
        return Stage(_name(count), number, last, from_zero, unlike), others
    return None, figures


def takes_over(named: Stage, stage: Stage | None, loop: Loop | None) -> bool:
    """Tell whether the named stage is a part of the job itself, and not of a stage or an epoch."""
    if stage and named.name == stage.name and (named.last == stage.last or stage.last is None):
        return True
    if loop and loop.entered:
        return False
    return stage is None or (stage.number == stage.last and named.last is not None)


def within(inner: Stage, figures: Sequence[Figure]) -> list[Figure]:
    """Turn the figures of a part of a stage or an epoch into shares of that stage or epoch."""
    if inner.last is None:
        return list(figures)
    if not figures:
        shape = f"count {inner.last:.1f} {Clarity.BARE}"
        return [Figure(shape, inner.number / inner.last, Clarity.BARE)]
    return [replace(each, fraction=inner.loop.share(each.fraction) or 0.0) for each in figures]


def slowest(figures: Sequence[Figure]) -> list[Figure]:
    """Keep the least of equally clear figures side by side, as in `map 100% reduce 0%`."""
    figures = [figure for figure in figures if not figure.count or figure.count[1] > 1]
    figures = [figure for figure in figures if figure.is_overall] or figures
    own = [figure for figure in figures if not figure.of_total]
    if len(own) < 2:
        return figures
    clarity = max(figure.clarity for figure in own)
    peers = [figure for figure in own if figure.clarity == clarity]
    first = next((figure for figure in peers if figure.count), peers[0])
    return [replace(first, fraction=min(map(_least_done, peers)))]


def _least_done(figure: Figure) -> float:
    # A short count may include the part in hand.
    if figure.count and figure.count[1] <= PARAMETERS.max_stages:
        return max(figure.fraction - 1 / figure.count[1], 0.0)
    return figure.fraction


def _name(count: Figure) -> str:
    return count.noun if UNIT.fullmatch(count.noun) else ""


def _without_restatements(figures: Sequence[Figure], stage: Stage | None) -> list[Figure]:
    """Read `420 of 1000 (42%)` as one figure. In `task 1 of 2, 50%` the match is chance."""
    for count in figures:
        if count.count is None or (stage and stage.is_counted_by(count)) or count.count[1] < 2:
            continue
        for other in figures:
            if other.is_bar and other.steps == count.count[1] > PARAMETERS.max_stages:
                return [other]
            if other.count or other.of_total or abs(other.fraction - count.fraction) >= 0.01:
                continue
            if other.is_bar and other.steps != count.count[1]:
                continue
            kept = other if other.is_bar else replace(count, is_restated=True)
            return [kept if each is count else each for each in figures if each is not other]
    return list(figures)


def _encloses(text: str, count: Figure, others: Sequence[Figure], stage: Stage | None) -> bool:
    """Tell whether a count numbers the part in hand, of which the other figures are shares."""
    number, last = count.count or (0, 0)
    is_part = _name(count) and (others or last < PARAMETERS.few_stages)
    is_tally = count.clarity is Clarity.PLAIN and not is_part
    if count.is_restated or count.is_left or is_tally:
        return False
    if _name(count) or (stage and stage.is_counted_by(count)):
        return True
    later = next((each for each in others if each.start > count.start and not each.of_total), None)
    if later is None:
        is_tag = text[: count.start].rstrip().endswith(("[", "(")) and not count.noun
        few = PARAMETERS.few_stages if count.noun else PARAMETERS.min_alike
        is_first_of_few = number == 1 and last < few and names_a_part(count.noun)
        return all(each.of_total for each in others) and (is_tag or is_first_of_few)
    # Two counts that each have a name of their own stand side by side.
    is_beside = later.count and count.noun and later.noun and later.noun not in STEP_WORDS
    return not is_beside or last < PARAMETERS.min_alike
