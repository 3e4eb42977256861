"""The cluster around one job, as the operator's own planner sees it.

It has one large node with room for the pod. As soon as the pod is held, an autoscaler removes that
node, so a hold always lasts as long as it may. The new node then takes all of `planner.nodeStart`.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from kubepace.api.pod_resources import CPU, POD_SLOTS
from kubepace.api.settings import Settings
from kubepace.deadlinejob.policy.workload import Run
from kubepace.planner.policy import model
from kubepace.planner.policy.plan import plan
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements

NODE = model.NodeSnapshot("node", NodeCapacity({CPU: 64_000}))
NODE_START = Settings().planner.node_start


class PlannedCluster:
    """The planner's state, and the time from which the node is there."""

    def __init__(self) -> None:
        self.node_at = -math.inf
        self.demands: Mapping[str, model.Demand] = {}
        self._state = model.State()
        self._view = model.PlannerView(node_start=NODE_START, hostnames={NODE.name: NODE.name})

    def remove_node(self) -> None:
        self.node_at = math.inf

    def ask_for_node(self, now: float) -> None:
        self.node_at = min(self.node_at, now + NODE_START)

    def plan(self, run: Run | None, now: float) -> model.PlannerView:
        """Plan with the demands that the job last posted, and return what it is told."""
        snapshot = model.Snapshot(
            nodes=[NODE] if now >= self.node_at else [],
            pods=[_snapshot(run)] if run else [],
            demands=self.demands,
            node_start=NODE_START,
        )
        planned, before = plan(snapshot, self._state, now), self._view
        times = {
            uid: before.ordered_at[uid] if order == before.orders.get(uid) else now
            for uid, order in planned.orders.items()
        }
        self._state = planned.state
        self._view = replace(before, orders=planned.orders, ordered_at=times)
        return self._view


def _snapshot(run: Run) -> model.PodSnapshot:
    requirements = PodRequirements(((CPU, round(run.requested * 1000)), (POD_SLOTS, 1)))
    stage = model.Stage.RELEASED if run.pod else model.Stage.UNSCHEDULABLE
    pod, node = Pod(run.id, run.name, requirements, run.created_at), run.pod and run.pod.node
    return model.PodSnapshot(pod, "team", node or "", model.Stage.GATED if run.gate else stage)
