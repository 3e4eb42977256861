"""Follows one node. It stays in the cluster for as long as it is Ready."""

from dataclasses import replace

from kubepace.replay.recorder.objects import MIB, Node, amount, seconds
from kubepace.replay.traces.model import CONTROL_PLANE, Agent

_CONTROL_PLANE_TAINTS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class NodeRecord:
    def __init__(self) -> None:
        self.stay: Agent | None = None
        self._version: int | None = None

    def see(self, node: Node) -> Agent | None:
        """Returns the stay that this version ends."""
        meta, allocatable = node.metadata, node.status.allocatable
        if self._version is not None and meta.version < self._version:
            return None
        cpus, memory = amount(allocatable, "cpu"), amount(allocatable, "memory")
        ready = node.status.condition("Ready")
        is_ready = ready is None or ready.status == "True"
        changed = seconds(ready.last_transition_time) if ready else None
        if self._version is None:
            since = seconds(meta.creation_timestamp)
        else:
            since = self.stay.time_started if self.stay else changed if is_ready else None
        self._version = meta.version
        is_control_plane = any(
            taint.key in _CONTROL_PLANE_TAINTS and taint.effect != "PreferNoSchedule"
            for taint in node.spec.taints or ()
        )
        if since is not None:
            self.stay = Agent(
                slave_id=meta.name,
                hostname=meta.labels.get("kubernetes.io/hostname", meta.name),
                time_started=since,
                cpus=cpus,
                mem=memory and round(memory / MIB, 3),
                kind=CONTROL_PLANE if is_control_plane else None,
            )
        return None if is_ready else self.leave(changed)

    def leave(self, at: float | None) -> Agent | None:
        stay, self.stay = self.stay, None
        if stay is None or (at is not None and at <= stay.time_started):
            return None
        return replace(stay, time_ended=at)
