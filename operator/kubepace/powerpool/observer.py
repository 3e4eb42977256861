"""The observer that takes a PowerPool's snapshot, from watches and background polls."""

from collections.abc import Mapping
from dataclasses import replace

from kubepace.api.powernode import PowerNode, PowerNodeStatus
from kubepace.api.powerpool import HookEvent, PowerPool, PowerPoolSpec
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Subscriber
from kubepace.powerpool.cluster.observer import KubernetesCluster
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import HookRunner
from kubepace.powerpool.managers.cluster import Managers
from kubepace.powerpool.managers.view import ManagerView
from kubepace.powerpool.policy.bmc import inherits_secret
from kubepace.powerpool.policy.release import is_being_released, owned_machines
from kubepace.powerpool.policy.snapshot import IN_TRANSITION, Snapshot, needs_heartbeat
from kubepace.powerpool.store import CachedPowerNode, ResourceStore


class PowerObserver:
    """The source of a pool's `Snapshot`."""

    def __init__(
        self,
        cluster: KubernetesCluster,
        managers: Managers,
        store: ResourceStore,
        power: PowerControl,
        hooks: HookRunner,
    ) -> None:
        self._cluster, self._managers = cluster, managers
        self._store, self._power, self._hooks = store, power, hooks

    async def observe(
        self, pool: PowerPool, subscriber: Subscriber, now: float
    ) -> tuple[Snapshot, Mapping[str, CachedPowerNode]]:
        resources = await self._store.read(subscriber, pool.metadata.name)
        nodes = {name: cached.node for name, cached in resources.power_nodes.items()}
        view = refusal = None
        if manager := self._managers.of(pool.spec):
            view = await manager.observe(subscriber)
            cluster, refusal = view.cluster, _refusal(pool, view, nodes, now)
        else:
            draining = pool.spec.drain is not None
            cluster = await self._cluster.observe(subscriber, draining=draining, now=now)
        readings, heartbeats = {}, {}
        for name, entry in owned_machines(pool, nodes, resources.other_pools).entries.items():
            status = nodes[name].status if name in nodes else PowerNodeStatus()
            closely, inherits = status.state in IN_TRANSITION, inherits_secret(status, entry)
            readings[name] = self._power.follow(
                subscriber, entry, closely=closely, inherits=inherits
            )
            if view:
                heartbeats[name] = view.heartbeat(name)
            elif needs_heartbeat(status, cluster.nodes.get(name), readings[name]):
                heartbeats[name] = self._cluster.heartbeat(subscriber, name, now)
        snapshot = Snapshot(
            cluster=replace(cluster, stale_reason=cluster.stale_reason or resources.stale_reason),
            power_nodes=nodes,
            readings=readings,
            heartbeats=heartbeats,
            requests=resources.requests,
            other_pools=resources.other_pools,
            held=view.held if view else (),
            spec_error=refusal or self._unknown_connection(pool.spec),
        )
        return snapshot, resources.power_nodes

    def _unknown_connection(self, spec: PowerPoolSpec) -> Reason | None:
        check = spec.check.connection if spec.check else None
        try:
            for connection in filter(None, [check, *map(spec.hooks.connection_for, HookEvent)]):
                self._hooks.verify(connection)
        except TerminalError as error:
            return error.why
        return None


def _refusal(
    pool: PowerPool, view: ManagerView, power_nodes: Mapping[str, PowerNode], now: float
) -> Reason | None:
    """Refuses a new pool outright. One that has machines goes on waking those that it stopped."""
    listed = (view.nodes.get(each.name) for each in pool.spec.nodes)
    if (node := next((each for each in listed if each and each.refusal), None)) is None:
        return None
    why = Reason("ManagedElsewhere", f"The pool may not list {node.name}: {node.refusal}")
    has_machines = any(each.status.pool == pool.metadata.name for each in power_nodes.values())
    if not (has_machines or is_being_released(pool.metadata, now)):
        raise TerminalError(why.reason, why.message)
    return why
