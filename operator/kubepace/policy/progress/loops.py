"""The outer loop of a program: its epochs, or the outer of two nested bars.

A step count inside such a loop starts again in every round, so it is only a share of one round.
"""

import re
from dataclasses import dataclass, replace
from zlib import crc32

from kubepace.policy.progress.formats import Bar

_EPOCH = re.compile(
    r"(?i)(?<![a-z])(epoch)[ :=#\[(]{0,6}(\d{1,6})"
    r"(?:\]? ?(?:/| of ) {0,4}(\d{1,6}))?\]?(?![\d%/]|\.\d)"
)
_ERASED = " " * 20


@dataclass(frozen=True, slots=True)
class Loop:
    done: int = 0
    """Rounds that are finished."""
    rounds: int | None = None
    from_zero: bool = False
    bar: int | None = None
    """Identifies the outer bar. None when the loop is told by its epochs."""
    entered: bool = True
    """False for a bar that has just opened, until another opens inside it."""

    def share(self, step: float) -> float | None:
        """The share of the whole loop that is done, this far into the current round."""
        return min((self.done + step) / self.rounds, 1.0) if self.rounds else None

    def could_be_overall(self, fraction: float) -> bool:
        if not self.rounds:
            return True
        # One round of slack, as epochs are printed at their start or at their end.
        return self.done - 0.5 <= fraction * self.rounds <= self.done + 2


def find_epoch(text: str, loop: Loop | None, total: float | None) -> tuple[Loop, str] | None:
    """The loop that a line such as `Epoch 2/10` tells of, and the line with that blanked."""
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
    """The loop after this bar was drawn, and whether the bar runs inside it."""
    if loop and loop.bar is None:
        return loop, True
    name = re.match(r"\W{0,9}([^\W\d]{0,20})", bar.description)
    identity = crc32(f"{name and name[1]} {bar.total}".encode(errors="replace")) % 10**6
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
    """A bar that ends before its first update is wiped with spaces, and encloses nothing."""
    is_wiped = loop and not loop.entered and text.startswith(_ERASED) and text.isspace()
    return None if is_wiped else loop
