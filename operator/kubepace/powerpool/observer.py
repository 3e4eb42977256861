"""Takes the snapshot of a PowerPool, from watches and polls."""

from collections.abc import Mapping
from dataclasses import replace

from kubepace.api.powernode import PowerNodeStatus
from kubepace.api.powerpool import HookEvent, PowerPool, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Subscriber
from kubepace.powerpool.cluster.observer import ClusterObserver
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import HookRunner
from kubepace.powerpool.policy.guards import inherits_secret
from kubepace.powerpool.policy.ownership import owned_machines
from kubepace.powerpool.policy.snapshot import IN_TRANSITION, Snapshot, needs_heartbeat
from kubepace.powerpool.store import CachedPowerNode, ResourceStore

_UNSEEN = PowerNodeStatus()


class PowerObserver:
    def __init__(
        self,
        cluster: ClusterObserver,
        records: ResourceStore,
        switches: PowerControl,
        hooks: HookRunner,
    ) -> None:
        self._cluster, self._records, self._switches = cluster, records, switches
        self._hooks = hooks

    async def observe(
        self, pool: PowerPool, subscriber: Subscriber, now: float
    ) -> tuple[Snapshot, Mapping[str, CachedPowerNode]]:
        books = await self._records.read(subscriber, pool.metadata.name)
        draining = pool.spec.drain is not None
        cluster = await self._cluster.observe(subscriber, draining=draining, now=now)
        nodes = {name: record.node for name, record in books.records.items()}
        readings, heartbeats = {}, {}
        for name, machine in owned_machines(pool, nodes, books.memberships).machines.items():
            status = nodes[name].status if name in nodes else _UNSEEN
            closely = status.state in IN_TRANSITION
            readings[name] = self._switches.follow(
                subscriber, machine, closely=closely, inherits=inherits_secret(status, machine)
            )
            if needs_heartbeat(status, cluster.nodes.get(name), readings[name]):
                heartbeats[name] = self._cluster.heartbeat(subscriber, name, now)
        snapshot = Snapshot(
            cluster=replace(cluster, blind_spot=cluster.blind_spot or books.stale_reason),
            records=nodes,
            readings=readings,
            heartbeats=heartbeats,
            requests=books.requests,
            memberships=books.memberships,
            mistake=self._unknown_connection(pool.spec),
        )
        return snapshot, books.records

    def _unknown_connection(self, spec: PowerPoolSpec) -> Reason | None:
        check = spec.check.connection if spec.check else None
        named = [check, *map(spec.hooks.connection_for, HookEvent)]
        try:
            for connection in filter(None, named):
                self._hooks.verify(connection)
        except TerminalError as mistake:
            return mistake.why
        return None
