"""Compares jobs with loans and without: python -m benchmarks.sharing [NODES [FIRST_SEED]]"""

import random
import sys
from collections import deque
from dataclasses import dataclass
from statistics import median

from benchmarks.sharing.jobs import random_jobs
from benchmarks.sharing.node import Job, Node

JOBS = 6


@dataclass(frozen=True)
class Load:
    name: str
    room: float
    error: float = 0.25
    has_queue: bool = False
    hurried: bool = False


LOADS = (
    Load("Full", room=0.0),
    Load("Full, poor estimates", room=0.0, error=0.5),
    Load("20% free", room=0.2),
    Load("Full, pods waiting", room=0.0, has_queue=True),
    Load("Full, pods waiting, poor estimates", room=0.0, error=0.5, has_queue=True),
    Load("20% free, hurried", room=0.2, hurried=True),
)


def run(load: Load, seed: int, *, shares: bool) -> list[Job]:
    waiting = random.Random(seed) if load.has_queue else None
    node = Node(random_jobs(JOBS, load.error, seed), load.room, shares, waiting, load.hurried)
    deque(node.seconds(), maxlen=0)
    return node.jobs


def row(load: Load, seeds: range) -> list[str]:
    alone, sharing = (
        [job for seed in seeds for job in run(load, seed, shares=shares)]
        for shares in (False, True)
    )
    pairs = list(zip(alone, sharing, strict=True))
    lenders = [(before, job) for before, job in pairs if job.decided("Lent")]
    lost = [job for before, job in pairs if job.is_late and not before.is_late]
    notice = [
        max(1 - (job.warned_at or job.truth.goal.deadline) / job.truth.goal.deadline, 0.0)
        for job in sharing
        if job.is_late
    ]

    def both(figures: list[float], form: str) -> list[str]:
        return [format(each / len(pairs), form) for each in figures]

    arms = alone, sharing
    return [
        load.name,
        *both([sum(not job.is_late for job in arm) for arm in arms], ".1%"),
        str(sum(before.is_late and not job.is_late for before, job in pairs)),
        str(len(lost)),
        f"{sum(job.decided('Lent') > 0 for job in lost)} of {len(lenders)}",
        " → ".join(both([sum(job.resource.status.resizes for job in arm) for arm in arms], ".1f")),
        f"{median(notice):.0%}" if notice else "",
    ]


def main(nodes: int = 20, first_seed: int = 1000) -> None:
    heads = "Node", "On time, alone", "Sharing", "Saved", "Lost", "Lenders lost", "Resizes"
    print("|", " | ".join((*heads, "Notice")), "|")
    print("|---" * (len(heads) + 1) + "|")
    for load in LOADS:
        print("|", " | ".join(row(load, range(first_seed, first_seed + nodes))), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
