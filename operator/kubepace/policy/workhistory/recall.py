"""What a look at a job's WorkHistory has brought."""

from dataclasses import dataclass

from kubepace.api.workhistory import Failure, Record


@dataclass(frozen=True, slots=True)
class Recall:
    records: tuple[Record, ...] = ()
    """Newest first."""
    last_failure: Failure | None = None
    is_waiting: bool = False
    """The first list has been asked for a moment ago, and has yet to come."""
    trouble: str | None = None
    """Why there is no telling what it holds."""
