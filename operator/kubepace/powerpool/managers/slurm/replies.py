"""The readers of what Slurm prints: JSON for nodes and jobs, and text for all else.

The JSON has two forms. In 22.05 a number is plain, and a state is one word. Later releases wrap
most numbers in an object, and give a state as a list of the word and its flags. A field that a
stop depends on has no default, so that a release which renames it stops nothing.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from kubepace.plugins import ManagerError

MIB = 2**20
_MOST_NAMES = 100_000
_RANGE = re.compile(r"\[([^\]]*)\]")
_GRES = re.compile(
    r"(?!N/A|cpu[:=]|license[:/])(?:gres[:/])?(?P<name>[^=]+?)"
    r"(?:[:=](?P<count>\d+)(?P<unit>[KMGT]?))?",
    re.IGNORECASE,
)
# A name may hold spaces and equals signs, so it ends only where all of these fields follow.
_RESERVATION = re.compile(
    r"ReservationName=(.*?) StartTime=(\d+) EndTime=(\d+) Duration=\S+ Nodes=(\S*) NodeCnt=\d+"
    r" .*? Flags=(\S*) +(NodeName=)?"
)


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
    hostname: Text = ""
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
    gres: Text = ""
    gres_used: Text = ""

    @property
    def states(self) -> set[str]:
        return {word.upper() for word in (*self.state, *self.state_flags)}

    @property
    def resources(self) -> Counter[str]:
        return Counter(cpu=self.cpus, memory=self.real_memory * MIB) + read_gres(self.gres)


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
    tres_req_str: Text
    """It has the fewest nodes that will do, where `node_count` may be the most."""
    max_nodes: Number = 0
    tasks: Number = 0
    tasks_per_node: Number = 0
    memory_per_cpu: Number = 0
    memory_per_node: Number = 0
    memory_per_tres: Text = ""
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


@dataclass(frozen=True, slots=True)
class Reservation:
    """A reservation of nodes."""

    name: str
    start: int
    end: int
    nodes: frozenset[str]
    flags: frozenset[str]
    is_partial: bool
    """Whether it has only some cores of its nodes, so that other jobs may use the rest."""


def read_config(text: str) -> dict[str, str]:
    """Reads `scontrol show config`, without the settings that are not set."""
    settings = re.findall(r"^(\S+) += (.*?)\s*$", text, re.MULTILINE)
    return {name: value for name, value in settings if value != "(null)"}


def read_open_partitions(text: str) -> set[str]:
    """Reads `scontrol --oneliner show partitions`, for those whose queued jobs may start."""
    states = re.findall(r"^PartitionName=(\S+) .* State=(\w+) ", text, re.MULTILINE)
    if not states and not text.startswith("No partitions"):
        raise ManagerError("scontrol show partitions cannot be read")
    return {name for name, state in states if state in ("UP", "DRAIN")}


def read_reservations(text: str) -> list[Reservation]:
    """Reads `scontrol --oneliner show reservations`, with times in seconds since the epoch."""
    lines = re.findall(r"^ReservationName=.*", text, re.MULTILINE)
    found = [match.groups() for line in lines if (match := _RESERVATION.match(line))]
    if len(found) < len(lines) or not (found or text.startswith("No reservations")):
        raise ManagerError("scontrol show reservations cannot be read")
    return [
        Reservation(
            name,
            int(start),
            int(end),
            frozenset(expand_hosts(nodes)) - {"(null)"},
            frozenset(flags.split(",")),
            is_partial=bool(cores),
        )
        for name, start, end, nodes, flags, cores in found
    ]


def expand_hosts(hostlist: str) -> list[str]:
    """Expands a list such as `n[01-03,7],gpu1`."""
    names: list[str] = []
    for entry in re.findall(r"(?:[^\s,\[]|\[[^\]]*\])+", hostlist):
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
    """Reads generic resources. One with a type, as `gpu:a100:2`, also counts as `gres/gpu`.

    What a job asks for each task may also name CPUs and licences, which are left out.
    """
    amounts = Counter[str]()
    for entry in re.sub(r"\([^)]*\)|:no_consume", "", text).split(","):
        if found := _GRES.fullmatch(entry):
            power = "_KMGT".find((found["unit"] or "_").upper())
            name = found["name"].rstrip(":")
            for each in {name, name.partition(":")[0]}:
                amounts[f"gres/{each}"] += int(found["count"] or 1) * 1024**power
    return +amounts
