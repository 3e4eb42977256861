"""The layout of the fleet, which is many copies of one block of 100 jobs on two nodes."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

HOUR = 3600
BLOCK = 100
TEAMS = 5
"""The number of namespaces. Each has a WorkHistory for each job of the block."""
ADDRESS, FIRST_PORT = "127.0.0.1", 20000
"""Where the stand-in kubelets listen, on the sandbox's own loopback."""
POLL_SECONDS, LOG_POLL_SECONDS = 5.0, 60.0
"""How often the operator reads a kubelet and the log of a long job, by default."""


def stamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def suffix_of(copy: int) -> str:
    """Return the part of every name that tells one copy from another."""
    return f"x{copy:04}"


def namespace_of(copy: int) -> str:
    return f"team{copy % TEAMS}"


@dataclass(frozen=True, slots=True)
class Program:
    """One job of the block. It has no CPU limit, so it uses the same whatever it requests."""

    key: str
    cores: float
    seconds: float
    """How long a whole run takes."""
    age: int
    """How long it has run when the benchmark starts."""
    deadline_minutes: int
    reports_progress: bool

    @classmethod
    def numbered(cls, number: int) -> "Program":
        rng = random.Random(number)
        return cls(
            key=f"report{number}",
            cores=rng.uniform(0.9, 1.4),
            seconds=rng.uniform(3.5, 4) * HOUR,
            age=int(rng.uniform(2, 2.5) * HOUR),
            deadline_minutes=rng.randint(9 * 60, 14 * 60),
            reports_progress=number % 10 == 0,
        )

    def job_name(self, copy: int) -> str:
        return f"{self.key}-{suffix_of(copy)}"

    def pod_name(self, copy: int) -> str:
        return f"{self.job_name(copy)}-b7k2q"


@dataclass(frozen=True, slots=True)
class Node:
    """One node of one copy."""

    name: str
    port: int
    cores: int
    programs: list[Program]
    copy: int


PROGRAMS = [Program.numbered(number) for number in range(BLOCK)]


def nodes_of(copy: int) -> tuple[Node, Node]:
    """Return a node whose CPU the planner must divide, and one with CPU to spare."""
    suffix, port = suffix_of(copy), FIRST_PORT + 2 * copy
    return (
        Node(f"busy-{suffix}", port, 128, PROGRAMS[:70], copy),
        Node(f"quiet-{suffix}", port + 1, 96, PROGRAMS[70:], copy),
    )


def all_nodes(jobs: int) -> Iterator[Node]:
    for copy in range(jobs // BLOCK):
        yield from nodes_of(copy)
