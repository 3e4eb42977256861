"""Which tiers would have carried a group's recent peaks with room to spare."""

from collections.abc import Iterable, Sequence

from kubepace.policy.tiering.memory import Peak, Run
from kubepace.policy.tiering.model import SATURATED_SHARE, Offer, Situation
from kubepace.policy.tiering.votes import Vote

HEADROOM_SHARE = 0.85
# Going back to a tier that was just outgrown is a poor bet unless it saves much.
WARY_HEADROOM_SHARE = 0.65
WARY_PERIODS = 30
SMALL_SAVING = 1 / 3
# A week of one-minute periods, so that a daily burst is not forgotten just before it returns.
BURST_MEMORY_PERIODS = 10_080
# Up to this period a wrong step down forfeits little, and the newest load foretells the next best.
SHORT_PERIOD_SECONDS = 60.0
REGRET_PERIODS = 3
FORGIVEN_REGRETS = 4
MAX_REGRETS = 8


def cheapest(offers: Iterable[Offer]) -> Offer | None:
    """Of two at one price, the faster."""
    return min(offers, key=lambda offer: (offer.price, -offer.rate), default=None)


def cheapest_with_headroom(offers: Sequence[Offer], level: float) -> Offer:
    """The fastest if none has any."""
    return cheapest(offer for offer in offers if level < HEADROOM_SHARE * offer.rate) or offers[-1]


def safe_offers(situation: Situation, run: Run, level: float) -> list[Offer]:
    """Leaves out the slower tiers that are a poor bet at this level."""
    holding = situation.holding
    outgrown = peak_since(run, run.seen - WARY_PERIODS * situation.period)

    def is_poor_bet(offer: Offer) -> bool:
        return (
            offer.rate < min(holding.rate, situation.offers[-1].rate)
            and float(offer.price) > (1 - SMALL_SAVING) * float(holding.price)
            and outgrown >= SATURATED_SHARE * offer.rate
            and level >= WARY_HEADROOM_SHARE * offer.rate
        )

    return [offer for offer in situation.offers if not is_poor_bet(offer)]


def peak_since(run: Run, since: float) -> float:
    return max((peak.level for peak in run.peaks if peak.at >= since), default=0)


def recent_peak(run: Run, vote: Vote, period: float) -> float:
    """Peaks age by the samples' clock, so that silence does not wear them away."""
    # A few steps down that were soon undone are bad luck. More in a row lengthen the look.
    unit = max(period, SHORT_PERIOD_SECONDS)
    look_back = unit - SHORT_PERIOD_SECONDS + max(run.regrets - FORGIVEN_REGRETS, 0) * unit
    if run.began and run.seen - run.began < period:
        look_back += period  # A young run is also held to what its phase needed last time.
    return max(vote.level, peak_since(run, run.seen - look_back))


def with_peak(peaks: Sequence[Peak], vote: Vote, situation: Situation) -> tuple[Peak, ...]:
    def limits_passed(level: float) -> int:
        shares = (HEADROOM_SHARE, SATURATED_SHARE)
        return sum(level >= share * offer.rate for offer in situation.offers for share in shares)

    oldest = vote.at - BURST_MEMORY_PERIODS * situation.period
    size = limits_passed(vote.level)
    higher = (peak for peak in peaks if peak.at > oldest and limits_passed(peak.level) > size)
    return (*higher, Peak(int(vote.level), vote.at))
