"""The planner on the simulated cluster, autoscaled or fixed."""

import pytest

from benchmarks.autoscaled import main
from kubepace.simulate.jobs.deadlines import deadline_specs
from kubepace.simulate.jobs.model import DAY, GRACE, HOUR, DeadlineRule, JobOptions
from kubepace.simulate.jobs.replay import replay
from kubepace.simulate.jobs.scores import Scorer
from kubepace.simulate.jobs.simulation import rules_for, simulate_jobs, timings_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.trace.reader import read_trace

HEADINGS = "unit,key,submit_s,run_s,cpu,memory_gib,cpu_used,memory_peak_gib,after\n"
BOOT, IDLE = 120, 600
LOGS = ["NASA-iPSC-1993-cln-first8000.swf", "HPC2N-2002-head.swf"]


@pytest.fixture
def table(tmp_path):
    def write(*rows):
        (tmp_path / "jobs-made.csv").write_text(HEADINGS + "\n".join(rows))
        return str(tmp_path / "jobs-made.csv")

    return write


def rows_of(path, **given):
    report = simulate_jobs(path, JobOptions(**{"node_cores": 8, "estimate_error": 0.05} | given))
    [autoscaled] = report.comparisons
    return {row.key: row.values for row in autoscaled.rows} | {"notes": " ".join(report.notes)}


def test_a_node_counts_from_its_order_to_its_removal_and_a_step_waits_for_its_parent(table):
    plain = rows_of(table("w,,0,1000,8,1,,,", "w,,0,500,8,1,,,0"))["as_ran"]
    assert plain["node_hours"] * HOUR == pytest.approx(BOOT + 1500 + IDLE)
    assert (plain["peak_nodes"], plain["turnaround_seconds"]) == (1, BOOT + 1500)


def test_pods_that_use_less_than_they_ask_for_share_a_node_and_end_as_soon(table):
    found = rows_of(table(*(f",,{n * 200},7200,8,1,1.5,," for n in range(4))))
    assert [found[row]["peak_nodes"] for row in ("as_ran", "right_sized", "kubepace")] == [4, 1, 1]
    assert found["kubepace"]["turnaround_seconds"] <= found["as_ran"]["turnaround_seconds"]
    assert found["hindsight"]["node_hours"] < found["kubepace"]["node_hours"]


def test_held_pods_take_turns_on_fewer_nodes_and_the_added_turnaround_shows(table):
    path, far = table(*[",,0,1800,8,1,,,"] * 6), DeadlineRule(1, 12 * HOUR)
    found = rows_of(path, deadline=far, start="Planned")
    plain, ours = found["as_ran"], found["kubepace"]
    assert ours["deadlines_met_percent"] == 100
    assert ours["peak_nodes"] <= plain["peak_nodes"] / 2
    assert ours["node_hours"] <= plain["node_hours"]
    assert ours["added_wait_seconds"] > 600


def test_memory_is_learnt_only_if_asked_and_a_run_that_outgrows_it_starts_again(table):
    path = table(*(f",step,{n * HOUR},600,1,100,,{50 if n == 4 else 2}," for n in range(5)))
    kept, learnt = (rows_of(path, memory=memory) for memory in ("Keep", "Learn"))
    assert kept["kubepace"]["memory_gib_hours"] == pytest.approx(500 / 6)
    assert learnt["kubepace"]["memory_gib_hours"] == pytest.approx(400 / 6, rel=0.02)
    added = learnt["kubepace"]["turnaround_seconds"] - kept["kubepace"]["turnaround_seconds"]
    assert added == pytest.approx(300 / 5, abs=2)
    assert ("ran again" in learnt["notes"], "ran again" in kept["notes"]) == (True, False)


@pytest.mark.parametrize(
    ("rule", "due"),
    [
        (DeadlineRule(4, GRACE), 5 * HOUR + 4 * 3000 + GRACE),
        (DeadlineRule(1, HOUR), 6 * HOUR + 3000),
        (DeadlineRule(2, GRACE, 7 * HOUR), 7 * HOUR),
        (DeadlineRule(2, GRACE, 6 * HOUR), DAY + 6 * HOUR),
    ],
)
def test_a_workflow_is_due_by_its_longest_chain_and_its_steps_share_the_time(table, rule, due):
    path = table("w,,18000,1000,1,,,,", "w,,18000,2000,1,,,,0", "w,,18000,500,1,,,,0")
    options = JobOptions(deadline=rule, estimate_error=0)
    specs = deadline_specs(workload_of(read_trace(path), options), options)
    assert [spec.due for spec in specs] == [due] * 3
    assert [spec.step_due(0) for spec in specs] == pytest.approx([due / 3, due, due])


def test_a_task_that_is_larger_than_a_node_is_cut_with_a_note(table):
    assert "cut to the size of a node" in rows_of(table(",,0,100,16,1,,,"))["notes"]


def test_the_benchmark_prints_a_row_for_each_case_and_their_mean(table, tmp_path, capsys):
    table(*(f",,{n * 200},7200,8,1,1.5,," for n in range(4)))
    main([str(tmp_path), "--deadlines", "4x", "--node-cores", "8"])
    case, mean = (line.split(" | ") for line in capsys.readouterr().out.splitlines()[2:])
    assert (case[:3], case[5]) == (["| made", "4x", "100.0%"], "-75.0%")
    assert mean[2:] == case[2:]


def deadlines_met(path, key, **given):
    """Return the percentage as it ran, and under kubepace."""
    options = JobOptions(**given)
    workload = workload_of(read_trace(str(path)), options)
    specs = deadline_specs(workload, options)
    rules, timings = rules_for(key, workload, specs, options), timings_for(key, options)
    outcomes = [replay(workload, rules[r][0], timings, rules[r][1]) for r in ("as_ran", "kubepace")]
    scorer = Scorer(workload, specs, options, outcomes[0])
    return [scorer.met(outcome.ends) for outcome in outcomes]


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("first", [15, pytest.param(1000, marks=pytest.mark.e2e)])
def test_on_a_fixed_cluster_the_planner_misses_no_more_deadlines_than_no_planner(
    shared, log, first
):
    path, given = shared / "data/swf" / log, {"first": first, "slack": 8, "earlier_runs": 5}
    least = max(deadlines_met(path, "pacing", no_planner=True, **given))
    for start in ("Now", "Planned"):
        for is_fixed in (False, True):
            _, met = deadlines_met(path, "pacing", start=start, fixed_cluster=is_fixed, **given)
            assert met >= least, (start, is_fixed)


@pytest.mark.e2e
@pytest.mark.parametrize("slack", [2, 8])
def test_adding_the_planner_to_a_pool_costs_hardly_any_deadlines(shared, slack):
    path, given = shared / "data/swf" / LOGS[0], {"first": 1000, "slack": slack}
    alone, both = (deadlines_met(path, key, **given)[1] for key in ("power", "both"))
    # A job of seconds is late whenever it meets a boot, and any change moves the boots.
    assert both >= alone - 0.5
