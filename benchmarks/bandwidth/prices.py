"""The price lists and the billing period of the experiments."""

from collections.abc import Mapping
from decimal import Decimal

from kubepace.bandwidthpool.policy.tiering.model import Tier

MBIT = 10**6
PERIOD = 60.0


def price_list(prices: Mapping[int, int]) -> tuple[Tier, ...]:
    return tuple(Tier(rate * MBIT, Decimal(price)) for rate, price in sorted(prices.items()))


ORIGINAL_TIERS = price_list({50: 10, 100: 20, 200: 40, 400: 50})
