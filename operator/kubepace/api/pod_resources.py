"""The parts of a pod that scheduling reads: amounts of CPU, memory and GPUs, and tolerations."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field

from kubepace.api.base import INT_OR_STRING, Json, Model, Schema
from kubepace.api.units import millicores, parse_amount

CPU, MEMORY, POD_SLOTS = "cpu", "memory", "pods"

Amount = TypeVar("Amount", int, float)


def parse_resources(written: Mapping[str, str | int]) -> dict[str, int]:
    """Converts CPU to millicores and all else to whole units, rounded up as the scheduler does."""
    return {
        name: millicores(amount) if name == CPU else math.ceil(parse_amount(amount))
        for name, amount in written.items()
    }


def is_sidecar(init_container: Json) -> bool:
    """Tell whether an init container keeps running beside the pod's containers."""
    return init_container.get("restartPolicy") == "Always"


def sum_containers(
    containers: Iterable[Amount], init_containers: Iterable[tuple[Amount, bool]]
) -> tuple[Amount, Amount]:
    """Add up one resource of a pod as the scheduler does. The pod needs the larger result.

    Each init container comes, in order, with whether it is a sidecar. The results are the amount
    while the pod runs, and the peak before that: an init container and the sidecars before it.
    """
    sidecars: Amount = 0
    peak: Amount = 0
    for amount, keeps_running in init_containers:
        if keeps_running:
            sidecars += amount
        else:
            peak = max(peak, sidecars + amount)
    return sidecars + sum(containers), peak


def _parsable(written: dict[str, str | int]) -> dict[str, str | int]:
    parse_resources(written)
    return written


# A pattern, since a CEL rule on the values of a map would exceed the API server's budget.
_NOT_NEGATIVE = {"minimum": 0, "pattern": "^[0-9]{1,18}([.][0-9]{1,9})?([mkMGTP]|[KMGTP]i)?$"}

Quantity = Annotated[str | int, Schema(INT_OR_STRING | _NOT_NEGATIVE | {"title": "quantity"})]
Quantities = Annotated[dict[str, Quantity], Field(max_length=16), AfterValidator(_parsable)]

Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class NodeTaint(Model):
    """A taint of a node."""

    key: str
    """Its key."""
    value: str = ""
    """Its value."""
    effect: Effect
    """What it does to pods that do not tolerate it."""


class PodToleration(Model):
    """A toleration, as in a pod's spec."""

    key: Annotated[str, Field(max_length=317)] = ""
    """The taint's key. Empty, with `Exists`, for every taint."""
    operator: Literal["Equal", "Exists"] = "Equal"
    """Whether the value must match."""
    value: Annotated[str, Field(max_length=63)] = ""
    """The taint's value."""
    effect: Effect | None = None
    """The taint's effect. By default any."""
