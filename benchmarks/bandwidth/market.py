"""The controller's side of a simulation: it asks a policy, lands its orders and pays."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal

from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.api.base import Json
from kubepace.policy.tiering.model import Choice, Holding, Load, Offer, Phase, Situation

Policy = Callable[[Situation, Json, float], Choice]

MBIT = 10**6
PERIOD = 60.0
QUORUM_PERCENT = 51


def price_list(prices: Mapping[int, int]) -> tuple[Offer, ...]:
    return tuple(Offer(rate * MBIT, Decimal(price)) for rate, price in sorted(prices.items()))


ORIGINAL_TIERS = price_list({50: 10, 100: 20, 200: 40, 400: 50})


class Market:
    def __init__(
        self, policy: Policy, strategy: Strategy, offers: tuple[Offer, ...], first: Offer
    ) -> None:
        self._policy, self._strategy, self._offers = policy, strategy, offers
        self._memory: Json = {}
        self.holding = Holding(first.rate, first.price, 0.0, PERIOD)
        self.paid = first.price
        """For one worker."""
        self.changes = 0

    def renew(self, now: float) -> None:
        """Pays for each period that began before `now`."""
        holding = self.holding
        if now > holding.paid_until:
            periods = math.ceil((now - holding.paid_until) / PERIOD)
            self.paid += periods * holding.price
            self.holding = replace(holding, paid_until=holding.paid_until + periods * PERIOD)

    def ask(self, loads: tuple[Load | None, ...], now: float, phase: Phase | None = None) -> Choice:
        self.renew(now)
        situation = Situation(
            self._offers, PERIOD, self._strategy, QUORUM_PERCENT, self.holding, loads, phase
        )
        choice = self._policy(situation, self._memory, now)
        self._memory = choice.memory
        return choice

    def buy(self, rate: int, now: float) -> None:
        self.renew(now)
        price = next(offer.price for offer in self._offers if offer.rate == rate)
        self.holding = Holding(rate, price, now, now + PERIOD)
        self.paid += price
        self.changes += 1
