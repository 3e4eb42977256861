"""The user's own rule for a log: the `pattern` and `total` of `spec.progress.log`.

Patterns are RE2, so that a search takes linear time whatever a tenant writes.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import re2

from kubepace.deadlinejob.progress.figures import parse_amount, parse_percent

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


def affordable_characters(rule: LogRule) -> int:
    """Return how much of one tail is read under a valid rule. A large pattern reads less."""
    instructions: int = 1 if rule.pattern is None else _compile(rule.pattern).programsize
    return min(MAX_TAIL_CHARACTERS, MAX_TAIL_STEPS // instructions)


def match_rule(rule: LogRule, text: str) -> float | None:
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
