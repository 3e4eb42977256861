"""The figures and findings of a simulation of jobs."""

import os
import random
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from kubepace.simulate.jobs.model import CpuBound, JobOptions
from kubepace.simulate.jobs.scores import least_peak
from kubepace.simulate.jobs.simulation import simulate_jobs, simulate_workload
from kubepace.simulate.jobs.workload import workload_of
from kubepace.trace.input_files import InputError
from kubepace.trace.model import FINISHED, Agent, Task
from kubepace.trace.reader import Trace

STORED = str(Path(__file__).parents[2] / "trace" / "trace-v1.json")
HOUR = 3600


def task(start, seconds, cpus, **more):
    known = {"task_id": "t", "framework_id": "f", "terminated": FINISHED} | more
    return Task(cpus=cpus, time_started=start, time_ended=start + seconds, **known)


def figures(report):
    return {each.key: {row.key: row.values for row in each.rows} for each in report.comparisons}


def replayed(tasks, machines=(), **given):
    agents = tuple(
        Agent(slave_id=str(n), time_started=0, cpus=cpus, mem=1000)
        for n, cpus in enumerate(machines)
    )
    options = JobOptions(**given)
    return figures(
        simulate_workload(workload_of(Trace("t", tuple(tasks), agents), options), options)
    )


def test_as_it_ran_is_the_trace_with_services_cut_to_the_jobs_time():
    as_ran, span = figures(simulate_jobs(STORED, JobOptions()))["both"]["as_ran"], 3603 / HOUR
    assert as_ran == pytest.approx(
        {
            "deadlines_met_percent": 100,
            "core_hours": 2 * span + 0.5 + span,
            "peak_cores": 4,
            "memory_gib_hours": span + 0.25 + span / 4,
            "node_hours": 2 * span,
            "peak_nodes": 2,
            "kwh": (2 * span * 100 + (1 + 0.5 + span) / 4 * 150) / 1000,
            "added_wait_seconds": 0,
            "turnaround_seconds": (3603 + 1800) / 2,
        }
    )


def test_every_option_is_printed_with_its_flag():
    flags = {each.option for each in simulate_jobs(STORED, JobOptions()).assumptions}
    assert flags == {None, *(f"--{each.name.replace('_', '-')}" for each in fields(JobOptions))}


def test_with_no_time_to_spare_pacing_gives_back_only_what_a_job_does_not_use():
    full, part = (replayed([task(0, HOUR, 4)], cpu_use=use)["pacing"] for use in (1, 0.25))
    assert full["kubepace"]["core_hours"] == pytest.approx(4)
    assert 1 < part["kubepace"]["core_hours"] < 2
    assert part["kubepace"]["turnaround_seconds"] == pytest.approx(HOUR)
    assert full["kubepace"]["memory_gib_hours"] is None


def test_a_shrunk_job_runs_at_full_speed_on_an_idle_machine_but_the_supervisors_does_not():
    found = replayed([task(0, HOUR, 2)], [8], slack=20)["pacing"]
    assert found["kubepace"]["core_hours"] < 1
    assert found["kubepace"]["turnaround_seconds"] == pytest.approx(HOUR)
    assert found["original"]["turnaround_seconds"] > 5 * HOUR


def test_a_history_and_a_smaller_reserve_each_let_a_short_job_hold_less():
    def held(**given):
        found = replayed([task(0, 600, 1)], slack=4, estimate_error=0.05, **given)["pacing"]
        return found["kubepace"]["core_hours"] / found["as_ran"]["core_hours"]

    assert held(reserve=0) < held(earlier_runs=5) < held() == pytest.approx(1)
    assert held(earlier_runs=5, reserve=3) == pytest.approx(1)


@pytest.mark.parametrize("given", [{}, {"earlier_runs": 5}, {"slack": 10}])
def test_jobs_that_fill_a_machine_in_turn_are_all_on_time_when_paced(given):
    tasks = [task(n * HOUR, HOUR - 100, 1) for n in range(8)]
    tasks += [task(n * HOUR - 90, 80, 1) for n in range(1, 8)]
    assert replayed(tasks, [1], **given)["pacing"]["kubepace"]["deadlines_met_percent"] == 100


def test_a_raise_goes_only_as_far_as_the_machine_has_room():
    tasks = [task(0, 600, 1), task(-1, 700, 2.5, terminated="TASK_KILLED")]
    most = CpuBound(amount=4, is_relative=False)
    ours = replayed(tasks, [4], slack=0.1, cpu_max=most)["pacing"]["kubepace"]
    assert ours["peak_cores"] == 4
    assert ours["turnaround_seconds"] == pytest.approx((600 / 1.5 + 700) / 2)


def test_a_job_runs_at_cpu_max_unless_a_service_keeps_its_machine_awake_anyway():
    job, service = task(0, HOUR, 1), task(0, HOUR, 1, kind="service")
    given = {"estimate_error": 0, "reserve": 0, "cpu_max": CpuBound(amount=2, is_relative=True)}
    alone, beside = (replayed(each, [4], **given)["both"] for each in ([job], [job, service]))
    assert alone["kubepace"]["turnaround_seconds"] == pytest.approx(HOUR / 2, rel=0.01)
    assert alone["original"]["node_hours"] > 1.8
    assert beside["kubepace"]["turnaround_seconds"] == pytest.approx(HOUR, rel=0.01)


def test_memory_fills_a_machine_too():
    as_ran = replayed([task(0, 100, 1, mem=600)] * 2, [4])["power"]["as_ran"]
    assert (as_ran["peak_cores"], as_ran["turnaround_seconds"]) == (1, 150)


def test_a_trace_with_no_machines_gets_enough_of_them():
    as_ran = replayed([task(0, HOUR, 3)] * 4)["power"]["as_ran"]
    assert (as_ran["node_hours"], as_ran["turnaround_seconds"]) == (4, HOUR)


@pytest.mark.parametrize("seed", range(6))
def test_no_rule_beats_the_hindsight_limit_on_unlike_machines(seed):
    draw = random.Random(seed)
    tasks = [
        task(draw.uniform(0, 9000), draw.uniform(5, 900), draw.choice((0, 0.3, 1, 3)), mem=size)
        for size in draw.choices((100, 400, 900), k=20)
    ]
    tasks += [task(-1e7, 2e7, 0.5, kind="service", slave_id="3")] * (seed % 3)
    most = CpuBound(amount=(1, 2, 0.5)[seed % 3], is_relative=True)
    given = {"learn": seed > 3, "progress": seed > 2, "reserve": seed % 2}
    found = replayed(tasks, [2, 4, 4, 8], cpu_use=0.8, cpu_max=most, **given)
    for key in ("pacing", "both"):
        # A job that bursts holds less than it uses.
        found[key]["kubepace"].pop("core_hours")
        limit = found[key].pop("hindsight")
        for row in found[key].values():
            assert row["deadlines_met_percent"] <= limit["deadlines_met_percent"]
            for measure in row.keys() - {"deadlines_met_percent", "peak_cores", "peak_nodes"}:
                assert row[measure] >= limit[measure] - 1e-6, measure


def test_the_power_limit_idles_only_through_gaps_shorter_than_a_stop_and_a_boot():
    tasks = [task(0, 100, 1), task(160, 100, 1), task(5000, 100, 1)]
    limit = replayed(tasks, [1, 1])["power"]["hindsight"]
    assert limit["node_hours"] * HOUR == pytest.approx(300 + 60 + 150)


def test_a_trace_that_is_mostly_one_gap_is_called_suspect_despite_its_services():
    def said(*starts):
        tasks = [task(0, 99 * 24 * HOUR, 1, kind="service"), *(task(at, 60, 1) for at in starts)]
        workload = workload_of(Trace(name="t", tasks=tuple(tasks), agents=()), JobOptions())
        return simulate_workload(workload, JobOptions())

    assert said(HOUR, 241 * HOUR).findings[0].startswith("No job runs for 10 days")
    nightly = said(HOUR, 25 * HOUR, 47 * HOUR)
    assert nightly.findings[0].startswith("On an autoscaled cluster")
    assert nightly.subject == "4 jobs over 46 hours, from t"


def findings(*tasks, **given):
    options = JobOptions(nodes=1, node_cores=2, estimate_error=0, **given)
    workload = workload_of(Trace(name="t", tasks=tasks, agents=()), options)
    return " ".join(simulate_workload(workload, options).findings)


def test_lateness_is_explained():
    assert "1 job would be late" in findings(task(3, 0.2, 1, time_submitted=0))
    most = CpuBound(amount=2, is_relative=True)
    crowd = task(0, HOUR, 1), task(60, 60, 1)
    assert "more for room" in findings(*crowd, cpu_max=most, slack=1.1, no_planner=True)
    assert "late" not in findings(task(0, HOUR, 1)).replace("later", "")


def test_no_saving_and_a_saving_by_bursting_are_both_explained():
    tight, loose = (findings(task(0, HOUR, 1), slack=slack) for slack in (2, 20))
    assert ("beyond its reserve" in tight, "idle CPU" in tight) == (True, False)
    assert ("beyond its reserve" in loose, "idle CPU" in loose) == (False, True)


def test_the_summary_names_what_else_has_become_worse():
    said = findings(
        task(0, HOUR, 2, mem=100),
        task(0, HOUR, 2, mem=100),
        slack=20,
        table=("autoscaled",),
        start="Planned",
        earlier_runs=5,
    )
    assert "makes a job wait" in said
    assert "It also" not in findings(task(0, HOUR, 1), table=("pacing",))


def test_each_workload_has_its_own_share_of_the_result():
    backup = [task(at, HOUR, 2, job_id=f"backup-{29000000 + at}", mem=1024) for at in (0, 9000)]
    tight = task(0, HOUR, 1, workflow="etl", time_due=HOUR + 5)
    options = JobOptions(nodes=2, slack=20, earlier_runs=5, table=("pacing",))
    report = simulate_workload(workload_of(Trace("t", (*backup, tight), ()), options), options)
    rows = {row.key: row.values for row in report.breakdown.rows}
    assert list(rows) == ["f/cronjob/backup", "f/workflow/etl"]
    first, second = rows.values()
    assert (first["runs"], first["core_hours_before"], first["memory_gib_hours_before"]) == (
        2,
        4,
        2,
    )
    assert first["core_hours"] < 3
    # Its real deadline leaves it no slack, whatever the flag says.
    assert (second["core_hours"], second["memory_gib_hours"]) == (pytest.approx(1), None)
    total = figures(report)["pacing"]["kubepace"]["core_hours"]
    assert first["core_hours"] + second["core_hours"] == pytest.approx(total)


def test_the_first_jobs_get_only_the_machines_that_they_need():
    tasks = [task(0, HOUR, 2), *(task(2 * HOUR, HOUR, 2) for _ in range(8))]
    rows = replayed(tasks, [2] * 8, first=1, table=("power",))["power"]
    assert rows["as_ran"]["node_hours"] == pytest.approx(1)


def test_the_least_peak_is_that_of_the_densest_stretch():
    assert least_peak([(0, 100, 50), (40, 60, 30), (45, 60, 20)]) == pytest.approx(2.5, rel=1e-3)


@pytest.mark.parametrize(
    ("tasks", "given", "cause"),
    [
        ([task(0, 9, 8)], {}, "needs 8 cores, which fits no machine.*--node-cores"),
        ([task(0, 9, 1, mem=900)], {"node_memory": 512}, "900 MiB, which fits no machine"),
        ([task(0, 9, None)], {}, "no job with.*asked for is unknown: 1"),
    ],
)
def test_what_cannot_be_replayed_is_refused_with_the_cause(tasks, given, cause):
    with pytest.raises(InputError, match=cause):
        replayed(tasks, [4], **given)


@pytest.mark.parametrize("given", [{"earlier_runs": 10**6}, {"nodes": 2001}, {"idle_watts": 999}])
def test_an_option_out_of_range_is_named(given):
    with pytest.raises(InputError, match=f"--{next(iter(given)).replace('_', '-')}"):
        simulate_jobs(None, JobOptions(**given))


def test_the_output_depends_on_the_seed_and_on_nothing_else():
    options = JobOptions(first=15)
    here = simulate_jobs(None, options)
    code = f"from {simulate_jobs.__module__} import *; from {JobOptions.__module__} import *;"
    there = subprocess.run(
        [sys.executable, "-c", f"{code} print(simulate_jobs(None, {options!r}))"],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    )
    assert there.stdout == f"{here}\n"
    assert "generated" in here.subject
    assert figures(simulate_jobs(None, JobOptions(first=15, seed=2))) != figures(here)


@pytest.mark.parametrize("name", ["NASA-iPSC-1993-cln-first8000.swf", "HPC2N-2002-head.swf"])
def test_the_archives_logs_replay(shared, name):
    shares = []
    report = simulate_jobs(
        str(shared / "data/swf" / name), JobOptions(first=12, table=("power",)), shares.append
    )
    power = figures(report)["power"]
    assert power["hindsight"]["kwh"] < power["kubepace"]["kwh"] <= power["as_ran"]["kwh"]
    assert shares == sorted(shares)
    assert shares[-1] == 1
