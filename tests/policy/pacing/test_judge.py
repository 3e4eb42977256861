import re
import subprocess
import sys
from pathlib import Path

import pytest

POLICY = Path(__file__).parents[3] / "benchmarks" / "judge_policy.py"
ROW = re.compile(r"on time +([\d.]+)% +mean ([\d.]+) +peak ([\d.]+) +resizes ([\d.]+)")


@pytest.mark.shared
@pytest.mark.parametrize(
    ("suite", "most"),
    [
        ("progress", (1.13, 2.0, 9)),
        ("crowded", (1.13, 1.9, 9)),
        ("rough-guess", (1.5, 2.6, 4)),
        ("known-work", (1.14, 1.55, 4)),
        ("history", (1.16, 1.6, 4)),
    ],
)
def test_the_judge_finds_jobs_on_time_on_little_cpu(shared, suite, most):
    options = ["--policy", POLICY, "--suite", suite, "--jobs", "150", "--no-baselines"]
    output = subprocess.check_output(
        [sys.executable, shared / "bench/judge.py", *options], text=True
    )
    on_time, *costs = map(float, ROW.search(output).groups())
    assert on_time >= 97
    assert all(cost <= bound for cost, bound in zip(costs, most, strict=True)), output
