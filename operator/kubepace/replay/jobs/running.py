"""A paced job from the moment that all its tasks have a place."""

import math
from collections.abc import Callable
from functools import partial

from kubepace.replay.jobs.contention import Contention
from kubepace.replay.jobs.model import MILLI
from kubepace.replay.jobs.pacers import Pacer
from kubepace.replay.jobs.rack import Gang, Rack


class PacedRun:
    def __init__(
        self, rack: Rack, contention: Contention, gang: Gang, pacer: Pacer, end: Callable[[], None]
    ) -> None:
        self._rack, self._contention = rack, contention
        self._gang, self._pacer, self._end = gang, pacer, end
        self._began = self._counted_at = self._next_decision = rack.now + gang.job.startup
        self._done = self._speed = 0.0
        self._claimed: int | None = None
        """The request that its share of its machines was last worked out for."""
        self._turn = 0
        """An event of an earlier turn has been overtaken."""
        rack.at(self._began, partial(self._decide, self._turn))

    def prod(self) -> None:
        if self._rack.now >= self._began:
            self._decide(self._turn)

    def update_speed(self) -> None:
        """Goes on at the speed that its neighbours now leave it."""
        if (speed := self._contention.speed(self._gang)) != self._speed:
            self._count_work()
            self._speed = speed
            self._plan()

    def _decide(self, turn: int) -> None:
        if turn != self._turn:
            return
        gang, pacer, now = self._gang, self._pacer, self._rack.now
        self._count_work()
        held = gang.size.cpu / MILLI
        is_hurried = any(node.is_hurried for node in gang.places)
        wish = pacer.terms.most if is_hurried else pacer.wish(held, self._done, now)
        self._rack.resize(gang, round(wish * MILLI))
        held = gang.size.cpu / MILLI
        if gang.size.cpu != self._claimed:
            self._claimed = gang.size.cpu
            self._contention.claim(gang, gang.job.speed(pacer.limit(held)))
            self._speed = self._contention.speed(gang)
        pause = pacer.settle(held, self._done, now)
        self._next_decision = math.inf if is_hurried and held >= wish else now + pause
        self._plan()

    def _count_work(self) -> None:
        self._done += self._speed * (self._rack.now - self._counted_at)
        self._counted_at = self._rack.now

    def _plan(self) -> None:
        self._turn += 1
        end = self._counted_at + max(self._gang.job.work - self._done, 0.0) / self._speed
        event = self._finish if end <= self._next_decision else self._decide
        self._rack.at(min(end, self._next_decision), partial(event, self._turn))

    def _finish(self, turn: int) -> None:
        if turn == self._turn:
            self._end()
