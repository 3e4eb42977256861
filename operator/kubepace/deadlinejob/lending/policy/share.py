"""The one decision for a node: from all its claims, what each run is to do.

A run borrows when it is below its floor and the node has refused it more, and only if the loan
puts it on time. A lender that has fallen behind recalls its loan first. When there is not enough
for all, as many jobs as possible are saved, and among equally many those with the earliest
deadlines. A run whose work is unknown borrows last.
"""

import math
from dataclasses import replace

from kubepace.deadlinejob.lending.policy.claims import (
    CpuClaim,
    CpuNeeds,
    NodeClaims,
    Share,
    owed,
    rounded,
)
from kubepace.deadlinejob.lending.policy.loans import (
    WORTHWHILE,
    carry_on,
    counted_on,
    is_backing_off,
    offers_to,
    open_deal,
    review_loan,
    room_usable,
    spare,
)

# A job that is held back is reconciled often, so an older claim is no longer looked after.
FRESH_CLAIM_SECONDS = 45.0


def share(node: NodeClaims, now: float) -> dict[str, Share]:
    """Return the answer to each claim by its ID. Each namespace is decided by itself."""
    shares: dict[str, Share] = {}
    for namespace in {claim.namespace for claim in node.claims.values()}:
        ours = {run: claim for run, claim in node.claims.items() if claim.namespace == namespace}
        shares |= _share(replace(node, claims=ours), now)
    return {run: _within_limits(node.claims[run], told) for run, told in shares.items()}


def _within_limits(claim: CpuClaim, told: Share) -> Share:
    """Keep to the run's bounds, which may have been edited since the loan was made."""
    return told if told.cpu is None else replace(told, cpu=claim.clamped(told.cpu))


def _share(node: NodeClaims, now: float) -> dict[str, Share]:
    claims = sorted(node.claims.values(), key=lambda claim: (claim.due, claim.id))
    shares = {claim.id: review_loan(claim, node, now) for claim in claims}
    refused = [
        claim for claim in claims if claim.is_refused and now - claim.at < FRESH_CLAIM_SECONDS
    ]
    behind = [claim for claim in refused if claim.is_behind]
    # One loan at a time: the kubelet would serve two waiting raises in an order of its own.
    dealer = next((claim for claim in claims if claim.is_dealing(now)), None)
    room = room_usable(_free(claims) + sum(counted_on(spare(c, now)) for c in claims), node)
    sizes = divide(behind, room)
    if dealer and dealer.loan:
        deal = carry_on(dealer, dealer.loan, node, now)
    else:
        deal = _next_deal(behind, sizes, node, now) or _last_deal(refused, room, node, now)
    if deal:
        shares = {run: _during_deal(node.claims[run], each) for run, each in shares.items()} | deal
    first = sorted({c.job for c in claims if _is_borrower(c, shares[c.id])})
    for claim in behind:
        if claim.id not in sizes | deal and claim.needs and claim.needs.least is not None:
            others = tuple(job for job in first if job != claim.job)
            shares[claim.id] = replace(shares[claim.id], goes_after=others)
    return shares


def _next_deal(
    behind: list[CpuClaim], sizes: dict[str, float], node: NodeClaims, now: float
) -> dict[str, Share]:
    ready = [claim for claim in behind if not is_backing_off(claim, now)]
    free = _free(list(node.claims.values()))
    # A lender comes before all who borrow, so that lending is safe.
    for claim in ready:
        if claim.loan and any(owed(other, claim) for other in node.claims.values()):
            room = free + sum(map(counted_on, offers_to(claim, node, now).values()))
            if cpu := _raise_for(claim, divide([claim], room_usable(room, node))):
                return open_deal(claim, cpu, node, now)
    wanted = sum(claim.needs.want - claim.allocated for claim in behind if claim.needs)
    is_scarce = len(behind) > 1 and wanted > free
    for claim in ready:
        cpu = _raise_for(claim, sizes)
        # What is free and no loss to the others, a run takes by itself.
        if cpu and (is_scarce or cpu > rounded(claim.allocated + free)):
            return open_deal(claim, cpu, node, now)
    return {}


def _last_deal(
    refused: list[CpuClaim], room: float, node: NodeClaims, now: float
) -> dict[str, Share]:
    """Runs whose work is unknown get what no run with a forecast has a use for."""
    ready = [claim for claim in refused if claim.could_use and not is_backing_off(claim, now)]
    if not ready:
        return {}
    claims = list(node.claims.values())
    # Room is also kept for runs that are behind but backing off, or yet to be refused.
    reserved = divide([claim for claim in claims if claim.is_behind], room)
    room -= sum(size - node.claims[run].allocated for run, size in reserved.items())
    for claim in ready:
        cpu = rounded(min(claim.could_use or 0.0, claim.allocated + room))
        is_worthwhile = cpu >= max(claim.allocated * (1 + WORTHWHILE), claim.lowest)
        if is_worthwhile and cpu > rounded(claim.allocated + _free(claims)):
            return open_deal(claim, cpu, node, now)
    return {}


def _raise_for(claim: CpuClaim, sizes: dict[str, float]) -> float | None:
    cpu, least = sizes.get(claim.id), claim.needs.least if claim.needs else None
    if cpu is None or least is None:
        return None
    if claim.is_waiting and least <= claim.requested <= cpu:
        return claim.requested
    return cpu if claim.allocated < least or cpu >= claim.allocated * (1 + WORTHWHILE) else None


def _free(claims: list[CpuClaim]) -> float:
    """Return the node's free CPU, which the kubelet reveals only when it defers a raise."""
    # What it said of a raise that is never renewed may be long out of date.
    said = [c.fits - c.allocated for c in claims if c.fits is not None and c.is_paced]
    return rounded(max(min(said, default=0.0), 0.0))


def _during_deal(claim: CpuClaim, alone: Share) -> Share:
    """Even a loan that has ended is not taken back while another is being made."""
    if alone.cpu is None:
        return replace(alone, may_grow=False)
    return Share(loan=claim.loan, may_grow=False)


def _is_borrower(claim: CpuClaim, told: Share) -> bool:
    return told.loan is not None and (told.loan.asked or claim.size) > told.loan.own


def divide(behind: list[CpuClaim], room: float) -> dict[str, float]:
    """Return the size of each run of the jobs that can be on time, earliest deadline first."""
    jobs: dict[str, list[CpuClaim]] = {}
    for claim in sorted(behind, key=lambda claim: (claim.due, claim.id)):
        jobs.setdefault(claim.job, []).append(claim)
    # A job is as late as its latest run, so all of its runs are saved or none.
    hopeful = [(runs, sum(map(_lack, runs))) for runs in jobs.values()]
    places = _how_many([lack for _, lack in hopeful], room)
    saved: list[tuple[CpuClaim, CpuNeeds]] = []
    for rank, (runs, lack) in enumerate(hopeful):
        later = [each for _, each in hopeful[rank + 1 :]]
        # An early deadline goes first, unless that would cost two later ones their places.
        if rounded(room - lack) >= 0 and 1 + _how_many(later, room - lack) >= places:
            saved += [(claim, claim.needs) for claim in runs if claim.needs]
            room, places = room - lack, places - 1
    sizes = {claim.id: claim.allocated + _lack(claim) for claim, _ in saved}
    floors = [(claim, min(needs.floor, needs.want)) for claim, needs in saved]
    for claim, level in floors + [(claim, needs.want) for claim, needs in saved]:
        more = max(min(level - sizes[claim.id], room), 0.0)
        sizes[claim.id], room = sizes[claim.id] + more, room - more
    return {run: rounded(size) for run, size in sizes.items()}


def _lack(claim: CpuClaim) -> float:
    if claim.needs is None or claim.needs.least is None:
        return math.inf
    return max(claim.needs.least - claim.allocated, 0.0)


def _how_many(lacks: list[float], room: float) -> int:
    for count, lack in enumerate(sorted(lacks)):
        room = rounded(room - lack)
        if room < 0:
            return count
    return len(lacks)
