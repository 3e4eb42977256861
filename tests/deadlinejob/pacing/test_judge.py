import re
import subprocess
import sys
from pathlib import Path

import pytest

POLICY = Path(__file__).parents[3] / "benchmarks" / "judge_policy.py"
ROW = re.compile(r"on time +([\d.]+)% +mean ([\d.]+) +peak ([\d.]+) +resizes ([\d.]+)")


def judged(shared, suite, jobs):
    options = ["--policy", POLICY, "--suite", suite, "--jobs", str(jobs), "--no-baselines"]
    output = subprocess.check_output(
        [sys.executable, shared / "bench/judge.py", *options], text=True, timeout=120
    )
    return map(float, ROW.search(output).groups())


@pytest.mark.shared
@pytest.mark.parametrize(
    ("suite", "most"),
    [
        ("progress", (1.13, 2.0, 9)),
        ("crowded", (1.13, 1.9, 9)),
        ("rough-guess", (1.5, 2.6, 4)),
        ("known-work", (1.14, 1.55, 4)),
    ],
)
def test_the_judge_finds_jobs_on_time_on_little_cpu(shared, suite, most):
    on_time, *costs = judged(shared, suite, 150)
    assert on_time >= 97
    assert all(cost <= bound for cost, bound in zip(costs, most, strict=True)), costs


@pytest.mark.shared
@pytest.mark.e2e
def test_five_earlier_runs_meet_the_goals_for_learning(shared):
    on_time, mean, peak, resizes = judged(shared, "history", 1000)
    assert on_time >= 99.5
    assert mean <= 1.14
    assert peak <= 1.5
    assert resizes <= 4


@pytest.mark.shared
@pytest.mark.e2e
def test_the_cluster_judge_finds_jobs_on_time_on_fewer_node_hours(shared):
    policy = POLICY.with_name("judge_cluster.py")
    case = ["--jobs", "sarek", "--deadlines", "4x", "--levers", "1", "--scheduler", "steer"]
    judge = [sys.executable, shared / "bench/cluster_judge.py", shared / "data/clusters"]
    output = subprocess.check_output([*judge, *case, "--policy", policy], text=True, timeout=600)
    means = re.search(r"^\| judge_cluster \| (.+)% \|$", output, re.MULTILINE)[1]
    _, on_time, node_hours, peak, *_ = (float(cell.strip(" %")) for cell in means.split("|"))
    assert on_time >= 99.5
    assert node_hours <= -55
    assert peak <= -50
