"""The readers of what Slurm prints: JSON for nodes and jobs, and text for all else.

The JSON has two forms. In 22.05 a number is plain, and a state is one word. Later releases wrap
most numbers in an object, and give a state as a list of the word and its flags. A field that a
stop depends on has no default, so that a release which renames it stops nothing.
"""

import re
from collections import Counter
from itertools import product
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from kubepace.plugins import ManagerError

_MOST_NAMES = 100_000
_RANGE = re.compile(r"\[([^\]]*)\]")
_GRES = re.compile(r"(?:gres[:/])?(?P<name>[^=]+?)(?:[:=](?P<count>\d+)(?P<unit>[KMGT]?))?", re.I)


def _number(written: Any) -> Any:
    if isinstance(written, dict):
        return written["number"] if written.get("set") and not written.get("infinite") else 0
    return written or 0


def _words(written: Any) -> Any:
    if isinstance(written, str):
        return [word for word in written.split(",") if word]
    return written or []


Number = Annotated[int, BeforeValidator(_number)]
"""A number that is 0 where Slurm has none."""
Text = Annotated[str, BeforeValidator(lambda written: written or "")]
Words = Annotated[list[str], BeforeValidator(_words)]


class Node(BaseModel):
    """The fields of a node that a pool needs."""

    name: str
    state: Words
    state_flags: Words = []
    reason: Text
    cpus: Number
    alloc_cpus: Number
    real_memory: Number
    alloc_memory: Number
    slurmd_start_time: Number
    partitions: Words
    features: Words = []
    active_features: Words = []
    gres: Text = ""
    gres_used: Text = ""

    @property
    def states(self) -> set[str]:
        return {word.upper() for word in (*self.state, *self.state_flags)}


class Job(BaseModel):
    """The fields of a job that a pool needs."""

    job_id: int
    job_state: Words
    state_reason: Text
    nodes: Text
    partition: Words
    priority: Number
    dependency: Text = ""
    submit_time: Number
    eligible_time: Number
    time_limit: Number = 0
    cpus: Number
    node_count: Number
    max_nodes: Number = 0
    tasks: Number = 0
    memory_per_cpu: Number = 0
    memory_per_node: Number = 0
    shared: Words = []
    features: Text = ""
    required_nodes: Text = ""
    excluded_nodes: Text = ""
    resv_name: Words = []
    tres_per_job: Text = ""
    tres_per_node: Text = ""
    tres_per_socket: Text = ""
    tres_per_task: Text = ""
    array_job_id: Number = 0
    array_max_tasks: Number = 0
    array_task_string: Text = ""


class Reply(BaseModel):
    """Any JSON reply. Slurm may exit with 0 and print empty lists beside an error."""

    errors: list[dict[str, Any]]


class Nodes(Reply):
    """The reply that lists the nodes."""

    nodes: list[Node]


class Jobs(Reply):
    """The reply that lists the jobs."""

    jobs: list[Job]


def read_config(text: str) -> dict[str, str]:
    """Reads `scontrol show config`, without the settings that are not set."""
    settings = re.findall(r"^(\S+) += (.*?)\s*$", text, re.MULTILINE)
    return {name: value for name, value in settings if value != "(null)"}


def read_records(text: str, first_key: str) -> list[dict[str, str]]:
    """Reads `scontrol --oneliner show`. The first of two equal keys is the real one."""
    lines = (line for line in text.splitlines() if line.startswith(f"{first_key}="))
    pairs = (re.findall(r"(?:^| )(\w+)=(.*?)(?= \w+=|\s*$)", line) for line in lines)
    return [
        {key: "" if value == "(null)" else value for key, value in each[::-1]} for each in pairs
    ]


def expand_hosts(hostlist: str) -> list[str]:
    """Expands a list such as `n[01-03,7],gpu1`."""
    names: list[str] = []
    for entry in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", hostlist):
        parts = _RANGE.split(entry)
        choices = [_numbers(part) if index % 2 else [part] for index, part in enumerate(parts)]
        for name in product(*choices):
            if len(names) == _MOST_NAMES:
                raise ManagerError(f"a list of nodes has over {_MOST_NAMES} names")
            names.append("".join(name))
    return names


def _numbers(ranges: str) -> list[str]:
    bounds = (each.partition("-") for each in ranges.split(","))
    return [
        str(number).zfill(len(low))
        for low, _, high in bounds
        for number in range(int(low), int(high or low) + 1)[: _MOST_NAMES + 1]
    ]


def count_tasks(array: str) -> int:
    """Counts the tasks of an array such as `1-9:2,12%4`. Slurm cuts a long one short with dots."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", array.partition("%")[0])
    return sum(len(range(int(a), int(b or a) + 1, int(step or 1))) for a, b, step in ranges) or 1


def read_gres(text: str) -> Counter[str]:
    """Reads generic resources. One with a type, as `gpu:a100:2`, also counts as `gres/gpu`."""
    amounts = Counter[str]()
    for entry in re.sub(r"\([^)]*\)|:no_consume", "", text).split(","):
        if (found := _GRES.fullmatch(entry)) and entry != "N/A":
            power = "_KMGT".find((found["unit"] or "_").upper())
            name = found["name"].rstrip(":")
            for each in {name, name.partition(":")[0]}:
                amounts[f"gres/{each}"] += int(found["count"] or 1) * 1024**power
    return +amounts
