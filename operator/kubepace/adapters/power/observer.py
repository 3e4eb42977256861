"""Takes the snapshot of a PowerPool, from watches and polls."""

from collections.abc import Mapping
from dataclasses import replace

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.power.cluster import ClusterObserver
from kubepace.adapters.power.hooks import Hooks
from kubepace.adapters.power.records import Record, Records
from kubepace.adapters.power.switches import Switches
from kubepace.adapters.topics import Subscriber
from kubepace.api.powernode import PowerNodeStatus
from kubepace.api.powerpool import PowerPool
from kubepace.api.powerpool.hooks import HookEvent
from kubepace.api.powerpool.spec import PowerPoolSpec
from kubepace.api.resource import Finding
from kubepace.policy.powerpool.inheritance import inherits_secret
from kubepace.policy.powerpool.ownership import holdings_of
from kubepace.policy.powerpool.sighting import IN_TRANSITION, needs_heartbeat
from kubepace.policy.powerpool.snapshot import Snapshot

_UNSEEN = PowerNodeStatus()


class PowerObserver:
    def __init__(
        self, cluster: ClusterObserver, records: Records, switches: Switches, hooks: Hooks
    ) -> None:
        self._cluster, self._records, self._switches = cluster, records, switches
        self._hooks = hooks

    async def observe(
        self, pool: PowerPool, subscriber: Subscriber, now: float
    ) -> tuple[Snapshot, Mapping[str, Record]]:
        books = await self._records.read(subscriber, pool.metadata.name)
        draining = pool.spec.drain is not None
        cluster = await self._cluster.observe(subscriber, draining=draining, now=now)
        nodes = {name: record.node for name, record in books.records.items()}
        readings, heartbeats = {}, {}
        for name, machine in holdings_of(pool, nodes, books.claims).machines.items():
            status = nodes[name].status if name in nodes else _UNSEEN
            closely = status.state in IN_TRANSITION
            readings[name] = self._switches.follow(
                subscriber, machine, closely=closely, inherits=inherits_secret(status, machine)
            )
            if needs_heartbeat(status, cluster.nodes.get(name), readings[name]):
                heartbeats[name] = self._cluster.heartbeat(subscriber, name, now)
        snapshot = Snapshot(
            cluster=replace(cluster, blind_spot=cluster.blind_spot or books.doubt),
            records=nodes,
            readings=readings,
            heartbeats=heartbeats,
            requests=books.requests,
            claims=books.claims,
            mistake=self._unknown_connection(pool.spec),
        )
        return snapshot, books.records

    def _unknown_connection(self, spec: PowerPoolSpec) -> Finding | None:
        check = spec.check.connection if spec.check else None
        named = [check, *map(spec.hooks.connection_for, HookEvent)]
        try:
            for connection in filter(None, named):
                self._hooks.verify(connection)
        except MistakeError as mistake:
            return mistake.finding
        return None
