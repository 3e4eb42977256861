"""CLUES's nodes: reads and changes the pool's PowerNodes, and formats them as CLUES does.

An order waits up to 8 s for the pool to accept or refuse it, and never waits for the machine.

The output differs from CLUES's in small ways. Names are not cut, hours go past 24, and the XML is
escaped. `timestamp_info` is when the state began. Of the `prev_` fields, only the state and its
time hold earlier values.
"""

import asyncio
import logging
import time
import uuid
import zlib
from collections.abc import Iterable
from xml.sax.saxutils import escape

from pydantic import TypeAdapter, ValidationError

from kubepace.api.base import Json, Name
from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.powernode import Once, OnceAction, PowerNode, State
from kubepace.clues import DeclinedError
from kubepace.clues.expressions import Keywords, keywords_of
from kubepace.kube.client import KubeClient
from kubepace.powerpool.store import POOLS, POWER_NODES

logger = logging.getLogger(__name__)

ANSWER_SECONDS = 8.0
POLL_SECONDS = 0.4

_NAME: TypeAdapter[str] = TypeAdapter(Name)
_UNKNOWN_AMOUNT = "-1"
_STATES = {
    State.UNKNOWN: (-1, "unk"),
    State.IDLE: (0, "idle"),
    State.USED: (1, "used"),
    State.OFF: (2, "off"),
    State.POWERING_ON: (3, "powon"),
    State.POWERING_OFF: (4, "powoff"),
    State.ON_ERROR: (5, "on (err)"),
    State.OFF_ERROR: (6, "off (err)"),
}
_GAP = "   "


class Machines:
    """The PowerNodes of one PowerPool."""

    def __init__(self, kube: KubeClient, pool: str) -> None:
        self._kube, self._pool = kube, pool

    async def pool(self) -> Json:
        if not (found := await self._kube.find(POOLS.path(None, self._pool))):
            raise DeclinedError(f"there is no PowerPool {self._pool}")
        return found

    async def all(self) -> list[PowerNode]:
        pages = self._kube.pages(POWER_NODES.path(), {"fieldSelector": f"status.pool={self._pool}"})
        found = [PowerNode.model_validate(item) async for page in pages for item in page["items"]]
        if not found:
            await self.pool()
        return found

    async def get(self, name: str) -> PowerNode:
        try:
            found = await self._kube.find(POWER_NODES.path(None, _NAME.validate_python(name)))
        except ValidationError:
            found = None
        if not found or found.get("status", {}).get("pool") != self._pool:
            raise DeclinedError(f"{name[:253]!r} is not a machine of PowerPool {self._pool}")
        return PowerNode.model_validate(found)

    async def enable(self, name: str, enabled: bool) -> None:
        await self._edit(name, {"enabled": enabled})
        logger.info("Machine %s was %s", name, "enabled" if enabled else "disabled")

    async def order(self, name: str, action: OnceAction) -> bool:
        """Write `spec.once`, and say whether the pool took it up in time. It stays in any case."""
        order = Once(action=action, id=uuid.uuid4().hex)
        await self._edit(name, {"once": order.to_json()})
        logger.info("Machine %s was given the order %s", name, action)
        give_up_at = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < give_up_at:
            await asyncio.sleep(POLL_SECONDS)
            machine = await self.get(name)
            if machine.status.handled == order:
                refusal = machine.status.condition("OrderRefused")
                if refusal and refusal.status == "True":
                    raise DeclinedError(refusal.message or refusal.reason)
                return True
            if machine.spec.once != order:
                raise DeclinedError(f"a later order for {name} has taken the place of this one")
        return False

    async def _edit(self, name: str, spec: Json) -> None:
        await self.get(name)
        await self._kube.patch(POWER_NODES.path(None, name), {"spec": spec})


def status_table(machines: Iterable[PowerNode], memory_unit: int, now: float) -> str:
    amounts = f"(cpu,mem) used{_GAP}(cpu,mem) total"
    head = _row("node", "state", "enabled", "time stable", amounts)
    lines = [head, "-" * len(head)]
    for machine in sorted(machines, key=lambda each: each.metadata.name):
        minutes, second = divmod(int(max(now - _since(machine), 0)), 60)
        (cpu_used, cpu), (memory_used, memory) = (
            [format_amount(each) for each in _amounts(machine, name, unit) or ()] or ["?", "?"]
            for name, unit in ((CPU, 1000), (MEMORY, memory_unit))
        )
        state = _STATES[machine.status.state][1][:8]
        enabled = "enabled" if machine.spec.enabled else "disabled"
        stable = f"{minutes // 60:02}h{minutes % 60:02}'{second:02}\""
        amounts = f"{cpu_used:>4},{memory_used:<9} {_GAP}{cpu:>3},{memory:<9}"
        lines.append(_row(machine.metadata.name, state, enabled, stable, amounts))
    return "\n".join(lines) + "\n"


def node_description(machine: PowerNode, memory_unit: int, *, as_xml: bool) -> str:
    fields = _description_fields(machine, memory_unit).items()
    if as_xml:
        return f"<node>{''.join(f'<{k}>{escape(str(v))}</{k}>' for k, v in fields)}</node>"
    return ";".join(f"{name}={value}" for name, value in fields)


def format_amount(amount: float) -> str:
    return f"{amount:.3f}".rstrip("0").rstrip(".")


def _row(name: str, state: str, enabled: str, stable: str, amounts: str) -> str:
    return _GAP.join((f"{name:<24}", f"{state:>8}", f"{enabled:>8}", f"{stable:>11}", amounts))


def _since(machine: PowerNode) -> float:
    return machine.status.since or machine.metadata.creation_timestamp


def _amounts(machine: PowerNode, resource: str, unit: int) -> tuple[float, float] | None:
    """Return the requested and the allocatable amount, if the machine was ever up."""
    known = machine.status.remembered
    if known is None or resource not in known.allocatable:
        return None
    return machine.status.requested.get(resource, 0) / unit, known.allocatable[resource] / unit


def _total_and_free(machine: PowerNode, resource: str, unit: int) -> tuple[str, str]:
    if not (amounts := _amounts(machine, resource, unit)):
        return _UNKNOWN_AMOUNT, _UNKNOWN_AMOUNT
    used, total = amounts
    return format_amount(total), format_amount(max(total - used, 0))


def _description_fields(machine: PowerNode, memory_unit: int) -> dict[str, object]:
    """List CLUES's 24 fields. Its client fails on a missing time, so the creation stands in."""
    status, created = machine.status, machine.metadata.creation_timestamp
    slots, slots_free = _total_and_free(machine, CPU, 1000)
    memory, memory_free = _total_and_free(machine, MEMORY, memory_unit)
    record = {
        "timestamp_poweredon": status.powered_on_at or created,
        "timestamp_poweredoff": status.powered_off_at or created,
        "power_on_operation_failed": status.start_failures,
        "power_off_operation_failed": status.stop_failures,
    }
    return {
        "name": machine.metadata.name,
        "slots_count": slots,
        "slots_free": slots_free,
        "slots_free_original": slots_free,
        "memory_total": memory,
        "memory_free": memory_free,
        "memory_free_original": memory_free,
        "state": _STATES[status.state][0],
        "keywords": _format_keywords(keywords_of(machine)),
        "id": zlib.crc32(machine.metadata.name.encode()) >> 1,
        "timestamp_created": created,
        "timestamp_state": _since(machine),
        "timestamp_info": _since(machine),
        **record,
        "enabled": machine.spec.enabled,
        "prev_state": _STATES[(status.previous or status).state][0],
        "prev_timestamp_state": status.previous.since if status.previous else _since(machine),
        **{f"prev_{name}": value for name, value in record.items()},
    }


def _format_keywords(keywords: Keywords) -> str:
    def value(each: str | float | list[str]) -> str:
        if isinstance(each, str):
            return f'"{each}"'
        return str(each) if isinstance(each, list) else format_amount(each)

    return "".join(f"{name}={value(each)};" for name, each in keywords.items())
