"""The claim that each run on a full node makes, and the life of the loans that follow.

Each run records only what it has given itself, as it shrinks. A debt is the difference between the
records of the two sides. CPU is in cores.

A loan raises the borrower, waits until the kubelet defers that, and then shrinks the lenders.

The scheduler counts a deferred raise, so no pending pod gets the room that the lenders make. The
borrower records the sizes that its lenders are left with, and they only follow. So any step can be
taken twice, or by another process, without lending twice. A loan that is being made is a *deal*.
When the borrower has ended or shrunk, each lender asks once for its old size.

A job that is no longer paced, such as a suspended one, may have left a raise waiting. The kubelet
may serve that first if it fits, so a loan makes room for every such raise that is small enough.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.deadlinejob.status import Loan, Party
from kubepace.api.resource import Reason
from kubepace.api.units import format_cpu

# A loan takes a few seconds. One that has not come about by then has lost its room to another.
DEAL_SECONDS = 25.0
# After a restart, every job has been reconciled by then.
ROLL_CALL_SECONDS = 60.0
# A steady job makes a new claim at least every five minutes.
OFFER_SECONDS = 330.0
# Offers move with every sample. A raise that counted on all of them would often be just too large.
COUNTED_ON = 0.9
# Less than this share of a run's size is not worth a resize.
WORTHWHILE = 0.05
# From the start of one loan until the same run tries for another. The samples then show the first.
RETRY_SECONDS = DEAL_SECONDS + 15.0
# A lender asks for nothing until what it should keep has grown by this factor.
CONTENT = 1.1
MILLICORE = 0.001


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


def spare(claim: CpuClaim, now: float) -> float:
    if claim.needs is None or now - claim.at > OFFER_SECONDS:
        return 0.0
    cpu = rounded(claim.size - claim.needs.keep)
    return cpu if cpu >= WORTHWHILE * claim.size else 0.0


def offers_to(borrower: CpuClaim, node: NodeClaims, now: float) -> dict[str, float]:
    others = [claim for claim in node.claims.values() if claim.id != borrower.id]
    offers = {claim.id: spare(claim, now) for claim in others}
    unpaid = borrower.loan.own - borrower.allocated if borrower.loan else 0.0
    for claim in sorted(others, key=lambda claim: (-claim.due, claim.id)):
        repaid = rounded(min(owed(claim, borrower), max(unpaid, 0.0)))
        offers[claim.id], unpaid = max(offers[claim.id], repaid), unpaid - repaid
    return {run: cpu for run, cpu in offers.items() if cpu > 0}


def counted_on(offer: float) -> float:
    return math.floor(COUNTED_ON * offer * 1000) / 1000


def _collect(gap: float, offers: dict[str, float]) -> dict[str, float] | None:
    """Take exactly `gap` from as few lenders as possible. None if they do not have it."""
    taken: dict[str, float] = {}
    largest_first = sorted(offers, key=lambda run: (-offers[run], run))
    for most in (counted_on, rounded):
        for run in largest_first:
            if (more := min(rounded(most(offers[run]) - taken.get(run, 0.0)), gap)) > 0:
                taken[run], gap = rounded(taken.get(run, 0.0) + more), rounded(gap - more)
    return None if gap > 0 else taken


def _room_needed(more: float, node: NodeClaims) -> float:
    """Return the room that a run needs to be sure of growing by `more`."""
    for lack in _lacks(node):
        if lack <= rounded(more):
            more += lack
    return rounded(more)


def room_usable(room: float, node: NodeClaims) -> float:
    """Return the most that a run can be sure of growing by in this much room."""
    most = served = 0.0
    for lack in (*_lacks(node), math.inf):
        most = max(most, min(room, lack - MILLICORE) - served)
        served += lack
    return rounded(most)


def _lacks(node: NodeClaims) -> list[float]:
    stuck = (claim for claim in node.claims.values() if claim.is_waiting and not claim.is_paced)
    return sorted(rounded(c.requested - c.allocated) for c in stuck if c.requested > c.allocated)


def open_deal(borrower: CpuClaim, cpu: float, node: NodeClaims, now: float) -> dict[str, Share]:
    terms = {"asked": cpu, "asked_at": now, "leaves": {}}
    loan = (borrower.loan or Loan(own=borrower.allocated)).model_copy(update=terms)
    if borrower.is_waiting and borrower.requested == cpu:
        return _name_lenders(borrower, loan, node, now)
    why = Reason("Sharing", "The node is full, so it asks for its share of the room there is")
    return {borrower.id: Share(loan=loan, cpu=cpu, why=why)}


def carry_on(borrower: CpuClaim, loan: Loan, node: NodeClaims, now: float) -> dict[str, Share]:
    if loan.asked and borrower.clamped(loan.asked) != loan.asked:
        return _call_off(borrower, loan)
    waiting = {borrower.id: Share(loan=loan, cpu=loan.asked)}
    if not borrower.is_waiting or borrower.requested != loan.asked:
        return waiting
    if not loan.leaves:
        return _name_lenders(borrower, loan, node, now)
    if any(node.awaits(run, now) for run in loan.leaves):
        return waiting
    # A lender that has ended has made more room than it was asked for.
    lenders = [node.claims[run] for run in loan.leaves if run in node.claims]
    to_shrink = [
        before_giving(claim, borrower) for claim in lenders if claim.size > loan.leaves[claim.id]
    ]
    if not all(_can_give(claim, loan.leaves[claim.id], borrower) for claim in to_shrink):
        return _call_off(borrower, loan)
    others = (claim for claim in node.claims.values() if claim.id != borrower.id)
    # The kubelet might give the room to any other raise that is waiting.
    if any(claim.is_paced and claim.requested > claim.allocated for claim in others):
        return waiting
    return waiting | {each.id: _lend(each, loan.leaves[each.id], borrower) for each in to_shrink}


def _receipt(borrower: CpuClaim, loan: Loan, node: NodeClaims) -> Reason | None:
    """Describe a raise that has been granted. None if the room came from elsewhere."""
    lenders = [node.claims[run] for run in loan.leaves if run in node.claims]
    gave = [(each, cpu) for each in lenders if (cpu := given_for(each, borrower))]
    if not gave:
        return None
    sources = ", ".join(f"{format_cpu(cpu)} from {each.job}" for each, cpu in gave)
    if any(was_in_debt(each, borrower) for each, _ in gave):
        return Reason("LoanRecalled", f"It has fallen behind since it lent, and takes {sources}")
    return Reason("Borrowed", f"Its node is full, and it borrows {sources}")


def _name_lenders(borrower: CpuClaim, loan: Loan, node: NodeClaims, now: float) -> dict[str, Share]:
    free = max((borrower.fits or 0.0) - borrower.allocated, 0.0)
    gap = rounded(_room_needed(borrower.requested - borrower.allocated, node) - free)
    taken = _collect(gap, offers_to(borrower, node, now))
    if taken is None and node.is_new(now):
        # After a restart, the lenders that it counted on may be yet to make their claims.
        return {borrower.id: Share(loan=loan, cpu=loan.asked)}
    if taken is None:
        return _call_off(borrower, loan)
    named = {run: party_for(borrower, node.claims[run]) for run in taken}
    leaves = {run: rounded(node.claims[run].size - cpu) for run, cpu in taken.items()}
    loan = loan.model_copy(update={"leaves": leaves, "parties": loan.parties | named})
    return {borrower.id: Share(loan=loan, cpu=loan.asked)}


def _can_give(lender: CpuClaim, left: float, borrower: CpuClaim) -> bool:
    can_spare = lender.needs is not None and lender.needs.keep <= left
    return can_spare or rounded(lender.size - left) <= owed(lender, borrower)


def _lend(lender: CpuClaim, left: float, borrower: CpuClaim) -> Share:
    cpu = rounded(lender.size - left)
    if repaid := min(owed(lender, borrower), cpu):
        message = f"It gives {format_cpu(repaid)} back to {borrower.job}, which has fallen behind"
        more = f", and lends it {format_cpu(cpu - repaid)}" if cpu > repaid else ""
        why = Reason("LoanRepaid", message + more)
    else:
        message = f"It can spare {format_cpu(cpu)}, and lends it to {borrower.job}"
        why = Reason("Lent", f"{message}, which {'is' if borrower.needs else 'may be'} behind")
    return Share(loan=after_giving(lender, cpu, borrower), cpu=left, why=why)


def _call_off(borrower: CpuClaim, loan: Loan) -> dict[str, Share]:
    return {borrower.id: Share(loan=loan.model_copy(update={"asked": None, "leaves": {}}))}


def is_backing_off(claim: CpuClaim, now: float) -> bool:
    asked_at = claim.loan.asked_at if claim.loan else None
    return asked_at is not None and now - asked_at < RETRY_SECONDS


def review_loan(claim: CpuClaim, node: NodeClaims, now: float) -> Share:
    """Keep or end the loan of a run that has no part in a deal."""
    loan = claim.loan
    if loan is None:
        return Share()
    if loan.asked is None or claim.allocated < loan.asked:
        return _keep_or_end(claim, loan, node, now)
    if any(node.awaits(run, now) for run in loan.leaves):
        # Only its lenders can tell whether the raise was granted through them.
        return Share(loan=loan)
    told = _keep_or_end(claim, loan, node, now)
    if why := _receipt(claim, loan, node):
        # Anything else can wait for the next reconcile.
        return Share(
            loan=loan.model_copy(update={"asked": None, "leaves": {}}),
            why=why,
            may_grow=told.may_grow,
        )
    return told


def _keep_or_end(claim: CpuClaim, loan: Loan, node: NodeClaims, now: float) -> Share:
    parties = {
        run: party
        for run, party in loan.parties.items()
        if node.awaits(run, now) or _is_other_side(node.claims.get(run), claim, loan, now)
    }
    asked_at = loan.asked_at if is_backing_off(claim, now) else None
    kept = Loan(own=loan.own, parties=parties, asked_at=asked_at)
    if claim.size >= loan.own or not claim.is_paced:
        return Share(loan=kept if parties or asked_at else None)
    if claim.desired < claim.size:
        # It would have given the CPU up by now in any case.
        return Share(
            loan=kept
            if any(_awaits_receipt(node.claims.get(run), claim) for run in parties)
            else None
        )
    if parties:
        is_content = claim.needs is not None and claim.needs.keep <= CONTENT * claim.size
        return Share(loan=kept, may_grow=not is_content or claim.size < claim.lowest)
    borrowers = ", ".join(sorted({party.job for party in loan.parties.values() if party.given}))
    if not borrowers or claim.size >= claim.highest:
        return Share(loan=kept if asked_at else None)
    return Share(cpu=loan.own, why=Reason("LoanEnded", f"{borrowers} no longer holds its loan"))


def _is_other_side(other: CpuClaim | None, claim: CpuClaim, loan: Loan, now: float) -> bool:
    if other is None or other.loan is None or claim.id not in other.loan.parties:
        return False
    if other.is_dealing(now) or _awaits_receipt(other, claim):
        return True
    return (other.size - other.loan.own) * (claim.size - loan.own) < 0


def _awaits_receipt(other: CpuClaim | None, claim: CpuClaim) -> bool:
    """Tell whether the other run is yet to read what this one gave it."""
    return other is not None and other.loan is not None and claim.id in other.loan.leaves
