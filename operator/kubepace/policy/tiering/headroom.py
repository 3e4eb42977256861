"""Which tiers would have carried a group's recent peaks with room to spare."""

from collections.abc import Iterable, Sequence

from kubepace.policy.tiering.memory import Peak, Run
from kubepace.policy.tiering.model import Offer, Situation
from kubepace.policy.tiering.votes import Vote

HEADROOM_SHARE = 0.85
LOOK_BACK_PERIODS = 1.0


def has_headroom(rate: int, level: float) -> bool:
    return level < HEADROOM_SHARE * rate


def cheapest(offers: Iterable[Offer]) -> Offer | None:
    """Of two at one price, the faster."""
    return min(offers, key=lambda offer: (offer.price, -offer.rate), default=None)


def cheapest_with_headroom(offers: Sequence[Offer], level: float) -> Offer:
    return cheapest(offer for offer in offers if has_headroom(offer.rate, level)) or offers[-1]


def recent_peak(run: Run, vote: Vote) -> float:
    return max(vote.level, run.peaks[0].level) if run.peaks else vote.level


def with_peak(peaks: Sequence[Peak], vote: Vote, situation: Situation) -> tuple[Peak, ...]:
    def tiers_too_small(level: float) -> int:
        return sum(not has_headroom(offer.rate, level) for offer in situation.offers)

    # Peaks age by the samples' clock, so that silence does not wear them away.
    oldest = vote.at - LOOK_BACK_PERIODS * situation.period
    size = tiers_too_small(vote.level)
    higher = (peak for peak in peaks if peak.at > oldest and tiers_too_small(peak.level) > size)
    return (*higher, Peak(round(vote.level), vote.at))
