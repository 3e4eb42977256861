"""A node's CPU, as the kubelet and the scheduler hand it out."""

from dataclasses import dataclass, field

from kubepace.deadlinejob.policy.workload import Obstacle, RiskReason

# Seconds, as measured on a real node.
RESIZE_SECONDS = 2.0


@dataclass(eq=False)
class Pod:
    allocated: float
    requested: float
    asked_at: float = 0.0
    obstacle: Obstacle | None = None


@dataclass
class Kubelet:
    capacity: float
    pods: list[Pod] = field(default_factory=list)

    def place(self, cpu: float) -> Pod | None:
        """The scheduler counts a raise from when it is asked for."""
        taken = sum(max(pod.allocated, pod.requested) for pod in self.pods)
        if round(self.capacity - taken - cpu, 3) < 0:
            return None
        self.pods.append(Pod(cpu, cpu))
        return self.pods[-1]

    def resize(self, pod: Pod, cpu: float, now: float) -> None:
        pod.requested, pod.asked_at, pod.obstacle = cpu, now, None

    def sync(self, now: float) -> list[Pod]:
        """Grants each resize whole or not at all, oldest first. Returns the pods that changed."""
        changed = []
        due = [
            p
            for p in self.pods
            if p.requested != p.allocated and now >= p.asked_at + RESIZE_SECONDS
        ]
        for pod in sorted(due, key=lambda pod: pod.asked_at):
            fits = round(
                self.capacity - sum(each.allocated for each in self.pods) + pod.allocated, 3
            )
            if pod.requested <= fits:
                pod.allocated, pod.obstacle = pod.requested, None
                changed.append(pod)
            elif pod.obstacle is None:
                # The figure in its message is not kept up to date.
                pod.obstacle = Obstacle(RiskReason.NODE_FULL, "Deferred", fits, is_queued=True)
                changed.append(pod)
        return changed
