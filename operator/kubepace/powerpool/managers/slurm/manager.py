"""The resource manager that reads Slurm, and drains and resumes its nodes.

Slurm keeps one reason for each drained node. A node is ours only while that reason is our mark,
with nothing added but the words that later releases append when a node stops responding.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

from pydantic import ValidationError

from kubepace.clients.connections import first_fault
from kubepace.plugins import BatchNode, ManagerError, Run, WaitingWork
from kubepace.powerpool.managers.slurm.demand import Queue
from kubepace.powerpool.managers.slurm.replies import (
    MIB,
    Job,
    Jobs,
    Node,
    Nodes,
    Reply,
    expand_hosts,
    read_config,
    read_gres,
    read_open_partitions,
    read_reservations,
)

MARK = "kubepace:power-off"
_IS_OFF = "Not responding"
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PENDING", "PREEMPTED", "TIMEOUT"),
}
_IN_USE = {"ALLOCATED", "MIXED", "COMPLETING"}
_SILENT = {"NOT_RESPONDING", "UNKNOWN", "FUTURE", "POWERED_DOWN"}
_TAKEN = {"FAIL", "FUTURE", "INVALID_REG", "MAINTENANCE", "REBOOT_ISSUED", "REBOOT_REQUESTED"}
_POWER_SAVING = (
    "Slurm's own power saving manages it. Add it to SuspendExcNodes in slurm.conf, or remove"
    " SuspendProgram"
)

R = TypeVar("R", bound=Reply)


class Slurm:
    """A `ResourceManager` for Slurm 22.05 and later."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._config: dict[str, str] = {}
        self._nodes: list[Node] = []
        self._jobs: list[Job] = []

    async def machines(self) -> Sequence[BatchNode]:
        self._config = read_config(await self._text("scontrol", "show", "config"))
        if not (version := self._config.get("SLURM_VERSION")):
            raise ManagerError("scontrol show config does not name Slurm's version")
        # Only in 22.05 does sinfo list single nodes, and only there does scontrol lack --json.
        listing = ["sinfo", "--json"] if version < "23" else ["scontrol", "--json", "show", "nodes"]
        # The default form of 26.05 and 26.11 does not tell whether a job is exclusive.
        form = "--json=v0.0.44" if version.startswith("26.") else "--json"
        now = time.time()
        self._nodes = (await self._json(Nodes, listing)).nodes
        self._jobs = (await self._json(Jobs, ["squeue", form])).jobs
        return await asyncio.to_thread(read_machines, self._nodes, self._jobs, self._config, now)

    async def waiting_work(self) -> Sequence[WaitingWork]:
        show = ("scontrol", "--all", "--oneliner", "show")
        partitions = read_open_partitions(await self._text(*show, "partitions"))
        # Times are otherwise printed in a zone that is not named.
        reserved = await self._text("env", "SLURM_TIME_FORMAT=%s", *show, "reservations")
        reservations = read_reservations(reserved)
        queue = Queue(self._nodes, reservations, self._config, partitions, time.time())
        return await asyncio.to_thread(list, queue.waiting(self._jobs))

    async def drain(self, node: str) -> None:
        await self._run(["scontrol", "update", f"nodename={node}", "state=drain", f"reason={MARK}"])

    async def resume(self, node: str) -> None:
        await self._run(["scontrol", "update", f"nodename={node}", "state=resume"])

    async def _text(self, *command: str) -> str:
        return (await self._run(command)).decode(errors="replace")

    async def _json(self, shape: type[R], command: list[str]) -> R:
        text = await self._text(command[0], "--all", *command[1:])
        try:
            reply = await asyncio.to_thread(shape.model_validate_json, text)
        except ValidationError as error:
            raise ManagerError(
                f"{command[0]} --json cannot be read: {first_fault(error)}"
            ) from None
        if reply.errors:
            cause = reply.errors[0].get("description") or reply.errors[0].get("error")
            raise ManagerError(f"{command[0]} --json reports an error: {cause}")
        return reply


def read_machines(
    nodes: Sequence[Node], jobs: Sequence[Job], config: Mapping[str, str], now: float
) -> list[BatchNode]:
    running = defaultdict(list)
    for job in jobs:
        if "COMPLETING" in job.job_state or _ENDED.isdisjoint(job.job_state):
            for name in expand_hosts(job.nodes):
                running[name].append(str(job.job_id))
    hosts = (host for key, host in config.items() if key.startswith("SlurmctldHost"))
    controllers = {host.partition("(")[0] for host in hosts}
    saving = _saved_by_slurm(nodes, config)
    # Slurm notices a dead node within this time, if it asks its nodes at all.
    timeout = 2 * int(config.get("SlurmdTimeout", "0").split()[0]) or now
    machines = []
    for node in nodes:
        states = node.states
        is_ours = "DRAIN" in states and _reason(node) == MARK
        hidden = ["that squeue does not show"] if node.alloc_cpus or states & _IN_USE else []
        is_controller = controllers & {node.name, node.hostname}
        alive_at = min(max(node.slurmd_start_time, now - timeout), now)
        # These are the names by which the submit wrappers of CLUES ask for nodes.
        labels = [f"queues/{each}" for each in node.partitions]
        labels += [f"properties/{each}" for each in node.features]
        used = {"cpu": node.alloc_cpus, "memory": node.alloc_memory * MIB}
        machines.append(
            BatchNode(
                name=node.name,
                resources=node.resources,
                used=used | read_gres(node.gres_used),
                jobs=running[node.name] or hidden,
                alive_at=None if _is_silent(node) else alive_at,
                is_drained=is_ours,
                labels=dict.fromkeys(labels, "true"),
                out_of_service=_why_taken(node, is_ours=is_ours),
                stays_on="slurmctld runs on it" if is_controller else None,
                refusal=_POWER_SAVING if node.name in saving else None,
            )
        )
    return machines


def _is_silent(node: Node) -> bool:
    # A restart of slurmctld clears NOT_RESPONDING, and also what it knew of each slurmd.
    return bool(node.states & _SILENT) or not node.slurmd_start_time


def _reason(node: Node) -> str:
    return node.reason.removesuffix(f" : {_IS_OFF}")


def _why_taken(node: Node, *, is_ours: bool) -> str | None:
    states = node.states
    if taken := states & _TAKEN:
        return f"its state in Slurm is {min(taken)}"
    # Slurm itself sets a node down that does not answer, as one that was switched off by hand.
    # Our mark outlasts a resume if the node was off at the time.
    is_only_off = _reason(node) in (_IS_OFF, MARK) and _is_silent(node)
    is_taken = "DRAIN" in states or ("DOWN" in states and not is_only_off)
    return f"Slurm gives the reason {node.reason!r}" if is_taken and not is_ours else None


def _saved_by_slurm(nodes: Sequence[Node], config: Mapping[str, str]) -> set[str]:
    if "SuspendProgram" not in config:
        return set()
    # With a count, as in `n[1-4]:2`, Slurm chooses which of the nodes it leaves on.
    listed = config.get("SuspendExcNodes", "")
    excluded = set() if ":" in listed else set(expand_hosts(listed))
    partitions = set(config.get("SuspendExcParts", "").split(","))
    return {n.name for n in nodes if n.name not in excluded and partitions.isdisjoint(n.partitions)}
