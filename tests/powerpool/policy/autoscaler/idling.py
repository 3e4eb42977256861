"""Builders for the planning of stops."""

from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.fleet import AutoscalerInput, Stage, WakePlan
from kubepace.powerpool.policy.autoscaler.stop import IdleState, plan_stops
from tests.powerpool.policy.autoscaler.inputs import NOW, machine, needs, pod, spec


def idle(name, seconds=600, stage=Stage.AWAKE, **fields):
    return machine(name, stage, since=NOW - seconds, **fields)


def used(name, cpu, stage=Stage.AWAKE, **fields):
    """Of four cores."""
    return machine(name, stage, **{"pods": (pod(f"on-{name}", needs(cpu)),)} | fields)


def stops(*pool, rules=None, needed=None, memory=None, now=NOW, **cluster):
    """`needed` gives each machine's reason."""
    wakes = WakePlan(needed={name: Reason(why, "") for name, why in (needed or {}).items()})
    return plan_stops(
        spec(**rules or {}), AutoscalerInput(pool, **cluster), wakes, memory or IdleState(), now
    )[0]
