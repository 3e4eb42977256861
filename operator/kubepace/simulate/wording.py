"""Words that the messages and findings share."""

from collections.abc import Sequence

MAX_QUOTED = 60
MAX_LISTED = 12


def quoted(text: str) -> str:
    """A user's text, short and with no control characters."""
    return repr(text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}...")


def listed(items: Sequence[str]) -> str:
    if len(items) > MAX_LISTED:
        items = [*items[:MAX_LISTED], f"{len(items) - MAX_LISTED:,} more"]
    return " and ".join(filter(None, (", ".join(items[:-1]), *items[-1:])))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def lasting(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{round(seconds / size, 1):,g} {unit}"
    return f"{round(seconds, 3):g} s"


def saving(amount: float, baseline: float) -> float | None:
    """In percent."""
    return 100 * (1 - amount / baseline) if baseline else None


def against(amount: float, baseline: float) -> str:
    """Such as `12.5% less than`."""
    saved = saving(amount, baseline)
    if saved is None:
        return "more than" if amount else "the same as"
    if abs(saved) < 0.05:
        return "about the same as"
    return f"{abs(saved):,.1f}% {'less' if saved > 0 else 'more'} than"
