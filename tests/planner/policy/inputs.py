"""Builders for the planner's snapshots. The time is zero, CPU is in cores and memory in GiB."""

from dataclasses import replace

from kubepace.planner.policy.model import Demand, NodeSnapshot, PodSnapshot, Snapshot, Stage, State
from kubepace.planner.policy.plan import plan
from kubepace.scheduling.fit import NodeCapacity, Pod, PodRequirements

GIB, HOUR = 2**30, 3600.0


def node(name, cpu=8, memory=32, labels=None, taints=(), more=None, **fields):
    offered = {"cpu": round(cpu * 1000), "memory": memory * GIB} | (more or {})
    labels = {"kubernetes.io/hostname": name} | (labels or {})
    return NodeSnapshot(name, NodeCapacity(offered, labels, taints), **fields)


def unpaced(name, on="", cpu=1.0, memory=1, namespace="team", more=None, asks=None, **fields):
    requests = {"cpu": round(cpu * 1000), "memory": memory * GIB, "pods": 1} | (more or {})
    amounts = tuple(sorted(each for each in requests.items() if each[1]))
    pod = Pod(name, name, PodRequirements(amounts, **(asks or {})))
    return PodSnapshot(pod, namespace, on, **fields), None


def service(name, on, cpu=1.0, **fields):
    return unpaced(name, on, cpu, is_service=True, **fields)


def running(name, on, use=2.0, hours=1.0, *, request=None, floor=None, demand=None, **fields):
    """By default it has no time to spare: its floor is all that it uses."""
    floor, request = use if floor is None else floor, use if request is None else request
    known = {"floor": floor, "desired": floor, "use": use, "most": use, "due": 100 * HOUR}
    seconds = hours and hours * HOUR
    wants = Demand(request=request, seconds=seconds, **known | (demand or {}))
    return unpaced(name, on, request, **fields)[0], wants


def gated(name, use=2.0, hours=1.0, **fields):
    return running(name, "", use, hours, **{"stage": Stage.GATED} | fields)


def holdable(name, use=2.0, hours=1.0, *, until=50 * HOUR, **fields):
    seen, demand = gated(name, use, hours, **fields)
    return seen, replace(demand, latest_start=until)


def snapshot(nodes, *pods, **fields):
    demands = {seen.pod.uid: demand for seen, demand in pods if demand}
    return Snapshot(nodes=nodes, pods=[seen for seen, _ in pods], demands=demands, **fields)


def planned(nodes, *pods, state=None, now=0.0, **fields):
    return plan(snapshot(nodes, *pods, **fields), state or State(), now)


def fate(result, name):
    """The node that a gated pod is steered to, or else the reason of its order."""
    order = result.orders[name]
    return order.nodes[0] if order.nodes else order.why.reason


def sizes(result):
    return {name: order.cpu for name, order in result.orders.items()}
