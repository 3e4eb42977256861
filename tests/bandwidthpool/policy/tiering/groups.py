"""A group that a test feeds with loads. Rates are in Mbit/s, and it is bought at START."""

import json
from dataclasses import replace
from decimal import Decimal

from kubepace.api.bandwidthpool import Strategy
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.bandwidthpool.policy.tiering.model import CurrentTier, Load, Tier, TieringInput

M = 10**6
START = 1_800_000_000
TIERS = {50: 10, 100: 20, 200: 40, 400: 50}


def tiers_of(tiers):
    return tuple(Tier(rate * M, Decimal(price)) for rate, price in sorted(tiers.items()))


class Group:
    def __init__(self, rate=400, strategy="Performance", tiers=TIERS, period=60, quorum=51):
        current = CurrentTier(rate * M, Decimal(tiers.get(rate, 30)), START, START + period)
        self.inputs = TieringInput(tiers_of(tiers), period, Strategy(strategy), quorum, current, ())
        self.memory = {}
        self.now = 0
        self.moves = []

    def change(self, **fields):
        self.inputs = replace(self.inputs, **fields)

    def see(self, at, *rates, span=10):
        """Asks with new loads that end at `at`."""
        end = START + at
        self.change(loads=tuple(None if r is None else Load(end - span, end, r * M) for r in rates))
        return self.ask(at)

    def ask(self, at):
        self.now, current = at, self.inputs.current
        while self.inputs.loads and current.paid_until <= START + at:
            current = replace(current, paid_until=current.paid_until + self.inputs.period)
        self.change(current=current)
        choice = choose_tier(self.inputs, self.memory, START + at)
        self.memory = json.loads(json.dumps(choice.memory, allow_nan=False))
        return choice

    def land(self, rate, at):
        price = next(tier.price for tier in self.inputs.tiers if tier.rate == rate * M)
        since = START + at
        self.change(current=CurrentTier(rate * M, price, since, since + self.inputs.period))
        self.moves.append(rate)

    def run(self, seconds, demand):
        """Plays the controller for one worker. `demand` may be a function of the time."""
        carried, choice = [], None
        for at in range(self.now + 1, self.now + seconds + 1):
            held = self.inputs.current.rate // M
            carried.append(min(demand(at) if callable(demand) else demand, held))
            if choice and choice.rate != held * M:
                self.land(choice.rate // M, at)
            is_sampled = at % 10 == 0 and len(carried) >= 10
            choice = self.see(at, sum(carried[-10:]) / 10) if is_sampled else self.ask(at)
        return choice
