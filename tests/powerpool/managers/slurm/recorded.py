"""A Slurm that answers with what real releases printed, cut down to the fields that are read.

Its nodes have 2 CPUs and 1000 MiB each: n1 (intel, fast), n2 (amd, fast) and n3 (amd, two GPUs).
Partition `batch` has them all, the hidden `secret` has n2, the exclusive `whole` has n1 and n2,
and `closed`, which is down, has n1. The name of each recorded job is how it was submitted.
A line of a recording has the moment, the reply, and that reply's text or one of its records.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

from kubepace.plugins import BatchNode, WaitingWork
from kubepace.powerpool.managers.slurm.manager import Slurm

RELEASES = ("22.05", "26.05")


class RecordedSlurm:
    """One moment of one release. A test may change `replies` and `now` before it reads."""

    def __init__(self, release: str, moment: str) -> None:
        lines = Path(__file__).with_name(f"slurm-{release}.jsonl").read_text().splitlines()
        self.replies: dict[str, Any] = {key: {"errors": [], key: []} for key in ("nodes", "jobs")}
        for when, key, value in map(json.loads, lines):
            if when == moment and isinstance(value, dict):
                self.replies[key][key].append(value)
            elif when in (moment, "always"):
                self.replies[key] = value
        self.now: float = self.replies.pop("now")
        self.commands: list[list[str]] = []

    async def __call__(self, command: Sequence[str]) -> bytes:
        self.commands.append(list(command))
        reply = self.replies[{"sinfo": "nodes", "squeue": "jobs"}.get(command[0], command[-1])]
        return (reply if isinstance(reply, str) else json.dumps(reply)).encode()

    def job(self, options: str) -> dict[str, Any]:
        return next(each for each in self.replies["jobs"]["jobs"] if each["name"] == options)

    def node(self, name: str) -> dict[str, Any]:
        return next(each for each in self.replies["nodes"]["nodes"] if each["name"] == name)

    def set_state(self, name: str, base: str, *flags: str, reason: str = "") -> None:
        node = self.node(name)
        if "state_flags" in node:
            node.update(state=base.lower(), state_flags=flags, reason=reason)
        else:
            node.update(state=[base, *flags], reason=reason)

    def configure(self, **settings: str) -> None:
        kept = [
            line for line in self.replies["config"].splitlines() if line.split()[0] not in settings
        ]
        added = [f"{name} = {value}" for name, value in settings.items()]
        self.replies["config"] = "\n".join(kept + added)

    async def read(self) -> tuple[dict[str, BatchNode], Sequence[WaitingWork]]:
        slurm = Slurm(self)
        with patch("kubepace.powerpool.managers.slurm.manager.time") as clock:
            clock.time.return_value = self.now
            return {each.name: each for each in await slurm.machines()}, await slurm.waiting_work()

    async def machines(self) -> dict[str, BatchNode]:
        return (await self.read())[0]

    async def work_of(self, options: str) -> list[WaitingWork]:
        name = str(self.job(options)["job_id"])
        return [each for each in (await self.read())[1] if each.name == name]
