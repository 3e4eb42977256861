"""What a DeadlineJob with a history key has learnt, and what it has to pass on."""

from typing import Annotated

from pydantic import Field

from kubepace.api.base import Json, Model
from kubepace.api.units import Time
from kubepace.api.workhistory import MAX_RECORDS, Failure, Record

UNAVAILABLE = "HistoryUnavailable"


class HistoryStatus(Model):
    key: str
    """`work.historyKey` as last seen."""
    name: str
    """The WorkHistory of that key."""
    learnt_from: int | None = None
    """How many earlier jobs it had when it was read. Absent until it has been."""
    records: Annotated[list[Record], Field(max_length=MAX_RECORDS)] = []
    """Those jobs, newest first, until this one ends."""
    was_late_after_shrink: bool | None = None
    """The last of them was late, or a later job failed, after pacing had slowed it."""
    totals: Json = {}
    """Private notes on this job's own successful runs."""
    owed: Record | None = None
    """This job's own record, for as long as it is still to be written there."""
    owed_failure: Failure | None = None
    """The same for a job that has failed."""
    owed_until: Time | None = None
    """When the operator stops trying."""

    @property
    def entry_owed(self) -> Record | Failure | None:
        return self.owed or self.owed_failure
