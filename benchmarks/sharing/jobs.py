"""Makes up jobs whose estimates are wrong."""

import math
import random
from typing import Any

from benchmarks.pacing_simulator import Run
from benchmarks.sharing.node import START, Job
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.deadlinejob.pacing.model import Goal


def job(
    name: str,
    *,
    deadline: int,
    estimate: float | None,
    most: float,
    namespace: str = "team",
    seed: int = 0,
    spec: dict[str, Any] | None = None,
    **truth: Any,
) -> Job:
    """`truth` is what the operator is not told. A job with `phases` reports its progress."""
    written: dict[str, Any] = {
        "deadline": f"{deadline}s",
        "reserve": 0,
        "cpu": {"max": f"{round(most * 1000)}m", "min": "20m"},
        "work": {"cpuSeconds": estimate},
        "progress": {"http": {"port": 80}} if truth.get("phases") else None,
        "job": {"template": {}},
    }
    metadata = {"name": name, "namespace": namespace, "uid": name, "creationTimestamp": START}
    resource = DeadlineJob.model_validate({"metadata": metadata, "spec": written | (spec or {})})
    goal = Goal(start=0, deadline=deadline, min_cpu=0.02, max_cpu=most, reserve=0)
    return Job(resource, Run(goal=goal, **truth), random.Random(f"{seed} {name}"))


def random_jobs(count: int, error: float, seed: int) -> list[Job]:
    """`error` is the deviation of ln(work / estimate)."""
    rng, jobs = random.Random(seed), []
    for index in range(count):
        deadline, cores = rng.randint(600, 1800), rng.uniform(0.5, 2.0)
        phases = tuple(rng.lognormvariate(0, 0.2) for _ in range(4))
        slow_from = rng.uniform(0, deadline) if rng.random() < 0.2 else math.inf
        made = job(
            f"job-{index}",
            deadline=deadline,
            estimate=cores * deadline,
            most=cores * rng.uniform(3, 5),
            seed=seed,
            work=cores * deadline * rng.lognormvariate(0, error),
            phases=phases if rng.random() < 0.75 else (),
            slow_from=slow_from,
            slow_until=slow_from + 0.2 * deadline,
            slow_share=0.6,
        )
        jobs.append(made)
    return jobs
