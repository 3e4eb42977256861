"""Leaving settled nodes out of a plan, and replaying in worker processes, change no result."""

import multiprocessing
import os
import random
from functools import partial

import pytest

from kubepace.simulate import processes
from kubepace.simulate.jobs import simulation
from kubepace.simulate.jobs.model import Host, Job, JobKind, JobOptions, Size, Workload
from kubepace.simulate.jobs.planner import Planner
from kubepace.simulate.jobs.simulation import simulate_workload


def parallel_jobs(seed: int) -> Workload:
    draw, jobs, now = random.Random(seed), [], 0.0
    for _ in range(16):
        now += draw.choice([0, 5, 200, 2500])
        cpu, kind = (
            draw.choice([500, 2000, 2000]),
            draw.choice([*[JobKind.FINISHED] * 5, JobKind.FAILED]),
        )
        use = cpu / 1000 * draw.choice([0.3, 1, 1])
        jobs.append(Job(now, draw.uniform(30, 900), draw.randint(1, 3), Size(cpu), use, kind=kind))
    return Workload("drawn", tuple(jobs), (Host(Size(2000)),) * 5)


@pytest.mark.parametrize(
    ("seed", "slack", "start"), [(0, 2, "Now"), (1, 3, "Now"), (2, 2, "Planned")]
)
def test_leaving_out_settled_nodes_changes_no_result(monkeypatch, seed, slack, start):
    options = JobOptions(slack=slack, start=start, table=("autoscaled", "both"))
    find, left_out = Planner._settled_jobs, set()

    def find_and_show_all(planner):
        left_out.update(find(planner))
        return set()

    quick = simulate_workload(parallel_jobs(seed), options)
    monkeypatch.setattr(Planner, "_settled_jobs", find_and_show_all)
    assert simulate_workload(parallel_jobs(seed), options) == quick
    assert left_out


@pytest.mark.e2e
def test_worker_processes_give_the_same_report(monkeypatch):
    monkeypatch.setattr(simulation, "_JOBS_FOR_PROCESSES", range(100))
    workload, shown = parallel_jobs(0), []
    report = simulate_workload(workload, JobOptions(), shown.append, processes=2)
    assert report == simulate_workload(workload, JobOptions())
    assert shown == [(done + 1) / 8 for done in range(8)]


def test_a_worker_that_dies_leaves_its_call_to_the_caller():
    before = set(multiprocessing.active_children())
    calls = {"sum": partial(sum, [1, 2]), "killed": partial(os._exit, 9)}
    assert dict(processes.in_processes(calls, 1)) == {"sum": 3}
    assert set(multiprocessing.active_children()) <= before
