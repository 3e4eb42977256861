"""The in-memory index in which the jobs of one namespace on one node see each other's claims."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.deadlinejob.lending.policy.claims import CpuClaim, NodeClaims, Share
from kubepace.deadlinejob.lending.policy.lend import Neighbours, share

_Key = tuple[str, str]


@dataclass(slots=True)
class _Place:
    topic: Topic
    """Every job that has a run there reads it. It changes when contention begins."""
    node: NodeClaims
    is_contended: bool = False
    owners: dict[str, Subscriber] = field(default_factory=dict)
    told: dict[str, object] = field(default_factory=dict)


class ClaimIndex:
    """The claims on each node. They all follow from statuses and pods, so it can start empty."""

    def __init__(self) -> None:
        self._places: dict[_Key, _Place] = {}
        self._posted: dict[Subscriber, tuple[Topic, set[_Key]]] = {}
        self._now = 0.0

    def read(
        self, subscriber: Subscriber, namespace: str, nodes: Iterable[str], now: float
    ) -> Neighbours:
        self._now = now
        if posted := self._posted.get(subscriber):
            subscriber.read(posted[0])
        places = {node: self._place((namespace, node), now) for node in nodes}
        for place in places.values():
            subscriber.read(place.topic)
        return Neighbours(
            {name: place.node for name, place in places.items()},
            frozenset(name for name, place in places.items() if place.is_contended),
        )

    def post(self, subscriber: Subscriber, claims: Iterable[CpuClaim], now: float) -> None:
        """Replace all of a job's claims, and wake the jobs for which that changes something."""
        self._now = now
        by_place: dict[_Key, dict[str, CpuClaim]] = {}
        for claim in claims:
            by_place.setdefault((claim.namespace, claim.node), {})[claim.id] = claim
        if not by_place and subscriber not in self._posted:
            return
        posted = self._posted.pop(subscriber, None)
        topic, before = posted or (self._leaving(subscriber), set())
        if by_place:
            self._posted[subscriber] = topic, set(by_place)
            subscriber.read(topic)
        for key in (before | by_place.keys()) & self._places.keys():
            self._replace(self._places[key], subscriber, by_place.get(key, {}))

    def _leaving(self, subscriber: Subscriber) -> Topic:
        def withdraw() -> None:
            if self._posted.get(subscriber, (None,))[0] is topic:
                self.post(subscriber, (), self._now)

        topic = Topic(withdraw)
        return topic

    def _place(self, key: _Key, now: float) -> _Place:
        if key not in self._places:
            self._places[key] = _Place(Topic(partial(self._forget, key)), NodeClaims(since=now))
        return self._places[key]

    def _forget(self, key: _Key) -> None:
        del self._places[key]

    def _replace(self, place: _Place, subscriber: Subscriber, ours: dict[str, CpuClaim]) -> None:
        before = place.node.claims
        claims = {run: c for run, c in before.items() if place.owners[run] is not subscriber} | ours
        parties = {run for claim in claims.values() if claim.loan for run in claim.loan.parties}
        left = ((place.node.left | before.keys()) - claims.keys()) & parties
        place.node = replace(place.node, claims=claims, left=frozenset(left))
        place.owners = {run: subscriber if run in ours else place.owners[run] for run in claims}
        was_contended = place.is_contended
        place.is_contended = any(claim.contends for claim in claims.values())
        if place.is_contended and not was_contended:
            place.topic.publish()
        shares = share(place.node, self._now)
        told = {run: _orders(claims[run], each) for run, each in shares.items()}
        for run, orders in told.items():
            if orders != place.told.get(run, orders):
                place.owners[run].wake()
        place.told = told


def _orders(claim: CpuClaim, told: Share) -> object:
    """Return what a run must act on. One that is not asking for more can sleep through a loan."""
    must_withdraw = not told.may_grow and claim.requested > claim.allocated
    return told.cpu, told.loan and told.loan.parties, must_withdraw, told.goes_after
