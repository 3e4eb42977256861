"""Reads the cause, and the size that would fit, from the words of a refusal.

Kubernetes gives these figures only as text. Where its wording changes they are simply not found,
and what fits is searched for by halving instead.
"""

import re

from kubepace.api.units import millicores
from kubepace.policy.deadlinejob.workload import Cause, Obstacle

_NODE = re.compile(r"cpu, requested: (\d+)(?:, used: (\d+))?, (?:capacity|allocatable): (\d+)")
_QUOTA = re.compile(r"requested: (\S+), used: (\S+), limited: (\S+)")
_QUOTA_CPU = re.compile(r"(?:^|,)((?:requests\.|limits\.)?cpu)=([^,]+)")


def node_refusal(message: str, asked: float) -> Obstacle:
    """The figures are for the whole pod, so only the excess says anything of one container."""
    fits = None
    if match := _NODE.search(message):
        requested, used, capacity = (int(figure or 0) for figure in match.groups())
        fits = asked - (requested + used - capacity) / 1000
    return Obstacle(Cause.NODE_FULL, message, fits)


def api_refusal(message: str, asked: float) -> Obstacle:
    if "exceeded quota" in message:
        return Obstacle(
            Cause.QUOTA, message.partition("forbidden: ")[2] or message, _in_quota(message, asked)
        )
    if "maximum cpu usage per" in message:
        return Obstacle(Cause.LIMIT_TOO_LOW, message)
    if re.search("didn't have enough|NodeCapacity", message):
        return node_refusal(message, asked)
    return Obstacle(Cause.RESIZE_REFUSED, message)


def _in_quota(message: str, asked: float) -> float | None:
    match = _QUOTA.search(message)
    if not match:
        return None
    added, used, hard = (
        {name: millicores(amount) for name, amount in _QUOTA_CPU.findall(part)}
        for part in match.groups()
    )
    excesses = [added[name] + used.get(name, 0) - hard[name] for name in added if name in hard]
    return asked - max(excesses) / 1000 if excesses else None
