"""Weighs what the cluster says of a machine against what its BMC says."""

from dataclasses import dataclass

from kubepace.api.powernode import Power, PowerNodeStatus, State
from kubepace.policy.power.model import Pod
from kubepace.policy.powerpool.snapshot import Heartbeat, NodeView, PowerReading

# A kubelet renews its Lease every 10 s.
SILENT_SECONDS = 25.0
# A renewal that was sent just before the power went may still be on its way.
LAST_BREATH_SECONDS = 5.0

IN_TRANSITION = (State.POWERING_ON, State.POWERING_OFF)


@dataclass(frozen=True, slots=True)
class Sighting:
    node: NodeView | None
    work: tuple[Pod, ...]
    reading: PowerReading
    heartbeat: Heartbeat

    @property
    def is_ready(self) -> bool:
        return self.node is not None and self.node.is_ready

    @property
    def is_fenced(self) -> bool:
        return self.node is not None and self.node.marks.fenced

    @property
    def system_uuid(self) -> str | None:
        return self.node.system_uuid if self.node else None

    @property
    def is_unread(self) -> bool:
        return self.reading.at is None and self.reading.error is None

    @property
    def is_silent(self) -> bool:
        return self.heartbeat.silent_for >= SILENT_SECONDS

    def power_since(self, time: float | None) -> bool | None:
        """What the BMC says, if it has answered since then."""
        reading = self.reading
        is_current = not reading.error and reading.at is not None and reading.at >= (time or 0)
        return reading.is_on if is_current else None

    def is_up_since(self, time: float | None, margin: float = 0.0) -> bool:
        """Being Ready is not enough, since a node stays so long after it has lost power."""
        alive_after = self.heartbeat.alive_after
        is_alive = alive_after is not None and alive_after >= (time or 0) + margin
        return self.is_ready and is_alive and not self.is_silent

    def is_down_since(self, time: float | None) -> bool:
        if _cannot_tell(self.reading):
            return not self.is_ready and self.is_silent
        return self.power_since(time) is False


def needs_heartbeat(status: PowerNodeStatus, node: NodeView | None, reading: PowerReading) -> bool:
    """Watching every node's Lease would cost a hundred events a second on a thousand nodes."""
    is_thought_off = status.state in (State.OFF, State.OFF_ERROR)
    if status.state in IN_TRANSITION:
        return True
    if node and node.is_ready:
        return is_thought_off or status.power is Power.OFF
    return _cannot_tell(reading) and not is_thought_off


def _cannot_tell(reading: PowerReading) -> bool:
    return reading.at is not None and reading.is_on is None
