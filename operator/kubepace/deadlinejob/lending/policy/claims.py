"""The claim that each run on a full node makes, the answer that it gets, and who owes whom.

Each run records only what it has given itself, as it shrinks. A debt is the difference between
the records of the two sides. CPU is in cores.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob.status import Loan, Party
from kubepace.api.resource import Reason

# A loan takes a few seconds. One that has not come about by then has lost its room to another.
DEAL_SECONDS = 25.0
# After a restart, every job has been reconciled by then.
ROLL_CALL_SECONDS = 60.0


@dataclass(frozen=True, slots=True, kw_only=True)
class CpuNeeds:
    """The sizes that matter to a run with a forecast."""

    least: float | None
    """With less, it is forecast to be late. None if no size that it may have is enough."""
    floor: float
    """With less, it is behind."""
    want: float
    """What it borrows up to."""
    keep: float
    """What it lends down to."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CpuClaim:
    """What one run has and needs, as the other runs on its node see it."""

    id: str
    namespace: str
    job: str
    node: str
    at: float
    """When it was made."""
    due: float
    allocated: float
    requested: float
    desired: float
    lowest: float = 0.0
    highest: float = math.inf
    is_paced: bool = True
    needs: CpuNeeds | None = None
    """None for a run with no forecast to trust. It does not lend."""
    could_use: float | None = None
    """What a run whose work is unknown borrows up to, once all others are served."""
    is_refused: bool = False
    """The node had no room for its last raise."""
    is_waiting: bool = False
    """The kubelet will grant `requested` as soon as there is room."""
    fits: float | None = None
    """The most that the kubelet would grant now, if it has said."""
    loan: Loan | None = None

    @property
    def size(self) -> float:
        """The CPU that it holds, not counting what it is about to give up."""
        return min(self.allocated, self.requested)

    def clamped(self, cpu: float) -> float:
        return min(max(cpu, self.lowest), self.highest)

    @property
    def is_behind(self) -> bool:
        return self.needs is not None and self.allocated < min(self.needs.floor, self.needs.want)

    @property
    def contends(self) -> bool:
        """Whether it is short of CPU, so that its neighbours must make claims too."""
        is_asking = self.loan is not None and self.loan.asked is not None
        is_short = self.is_behind or (self.could_use or 0.0) > self.allocated
        return is_asking or (is_short and (self.is_refused or self.is_waiting))

    def is_dealing(self, now: float) -> bool:
        loan = self.loan
        if loan is None or loan.asked is None or not self.is_paced:
            return False
        return self.allocated < loan.asked and now - (loan.asked_at or 0.0) < DEAL_SECONDS


@dataclass(frozen=True, slots=True)
class NodeClaims:
    """The claims of one namespace on one node."""

    since: float
    """From when claims have been collected."""
    claims: Mapping[str, CpuClaim] = field(default_factory=dict)
    left: frozenset[str] = frozenset()
    """Runs that were party to a loan, and have been seen to withdraw their claim."""

    def awaits(self, run: str, now: float) -> bool:
        """Tell whether a run may still make its first claim since the operator restarted."""
        return run not in self.claims and run not in self.left and self.is_new(now)

    def is_new(self, now: float) -> bool:
        return now - self.since < ROLL_CALL_SECONDS


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """The answer to one claim. With the defaults, the run is paced as if it were alone."""

    loan: Loan | None = None
    """The loan to keep in the run's record."""
    cpu: float | None = None
    """The size to ask for, whatever the pacing policy desires."""
    may_grow: bool = True
    why: Reason | None = None
    goes_after: tuple[str, ...] = ()
    """The jobs that are helped in its place."""


def rounded(cpu: float) -> float:
    return round(cpu, 3)


def owed(claim: CpuClaim, to: CpuClaim) -> float:
    """Return what `claim` has borrowed from `to`, and must give back even if it needs it."""
    if not (claim.is_paced and claim.loan and to.loan):
        return 0.0
    still_holds = claim.size - max(claim.loan.own, claim.lowest)
    return rounded(max(min(_balance(claim, to), still_holds, to.loan.own - to.allocated), 0.0))


def given_for(giver: CpuClaim, asker: CpuClaim) -> float:
    """Return what the giver has given for the asker's latest request."""
    party = _party(giver, asker)
    if party and asker.loan and party.last_asked_at == asker.loan.asked_at:
        return party.last_given or 0.0
    return 0.0


def party_for(asker: CpuClaim, giver: CpuClaim) -> Party:
    """Return the asker's entry for a run that is yet to give. A closed account counts as even."""
    given = rounded(_given(giver, asker) - _balance(asker, giver))
    return Party(job=giver.job, given=given or None)


def after_giving(giver: CpuClaim, cpu: float, asker: CpuClaim) -> Loan:
    party = Party(
        job=asker.job,
        given=rounded(_given(giver, asker) + cpu),
        last_given=cpu,
        last_asked_at=asker.loan.asked_at if asker.loan else None,
    )
    return _with(giver, asker, party)


def before_giving(giver: CpuClaim, asker: CpuClaim) -> CpuClaim:
    """Take back a shrink that was recorded but has not been seen, so that it is decided again."""
    if not (cpu := given_for(giver, asker)):
        return giver
    party = Party(job=asker.job, given=rounded(_given(giver, asker) - cpu) or None)
    return replace(giver, loan=_with(giver, asker, party))


def was_in_debt(giver: CpuClaim, asker: CpuClaim) -> bool:
    return rounded(_balance(before_giving(giver, asker), asker)) > 0


def _balance(claim: CpuClaim, to: CpuClaim) -> float:
    is_open = _party(claim, to) and _party(to, claim)
    return _given(to, claim) - _given(claim, to) if is_open else 0.0


def _given(claim: CpuClaim, to: CpuClaim) -> float:
    party = _party(claim, to)
    return (party.given or 0.0) if party else 0.0


def _party(claim: CpuClaim, other: CpuClaim) -> Party | None:
    return claim.loan.parties.get(other.id) if claim.loan else None


def _with(claim: CpuClaim, other: CpuClaim, party: Party) -> Loan:
    loan = claim.loan or Loan(own=claim.size)
    return loan.model_copy(update={"parties": loan.parties | {other.id: party}})
