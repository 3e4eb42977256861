"""`kubepace simulate`, as a user runs it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from kubepace.cli import app
from kubepace.trace.input_files import InputError

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FEW = ("--first", "12")


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


def assumed(*arguments):
    result = simulate("--json", *arguments)
    assert result.exit_code == 0, result.output
    assumptions = json.loads(result.stdout)["assumptions"].values()
    return {each["option"]: each["value"] for each in assumptions}


def test_the_same_seed_gives_the_same_output_with_no_cluster_in_sight(tmp_path):
    def run(seed, hash_seed):
        env = os.environ | {"PYTHONHASHSEED": hash_seed, "KUBECONFIG": str(tmp_path / "none")}
        command = [sys.executable, "-m", "kubepace", "simulate", *FEW, "--seed", seed, "--json"]
        return subprocess.run(command, env=env, capture_output=True, check=True, timeout=120).stdout

    first = run("1", "1")
    assert run("1", "2") == first
    assert json.loads(run("2", "1"))["comparisons"] != json.loads(first)["comparisons"]


def test_options_reach_the_assumptions():
    found = assumed(*FEW, "--slack", "3", "--estimate-error", "10%", "--idle-after", "5m")
    assert (found["--slack"], found["--estimate-error"], found["--idle-after"]) == (3, 0.1, 300)
    assert (found["--reserve"], found["--earlier-runs"]) == (1, 0)
    found = assumed(*FEW, "--reserve", "0", "--earlier-runs", "5")
    assert (found["--reserve"], found["--earlier-runs"]) == (0, 5)


@pytest.mark.parametrize(("rule", "factor"), [("4x", 4), ("6h", 1), ("06:30", 2)])
def test_the_planners_options_reach_the_assumptions(rule, factor):
    flags = "--deadline", rule, "--start", "planned", "--memory", "Learn", "--table", "autoscaled"
    found = assumed("--first", 2, *flags)
    assert [found[flag] for flag in flags[::2]] == [rule, "Planned", "Learn", "autoscaled"]
    assert found["--slack"] == factor


def test_a_report_is_written_beside_the_table(tmp_path):
    result = simulate(*FEW, "--report", tmp_path / "report.html")
    assert "Assumptions" in result.stdout
    assert "<svg" in (tmp_path / "report.html").read_text()


def test_a_failed_replay_leaves_the_last_report(tmp_path):
    report = tmp_path / "report.html"
    report.write_text("earlier")
    with pytest.raises(InputError, match=r"absent\.json"):
        simulate(tmp_path / "absent.json", "--report", report)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--slack 0.5", "not between 1 and 1000"),
        ("--slack nan", "not a number"),
        ("--deadline 6", "not like 4x, 6h or 06:00"),
        ("--deadline 0.5x", "not between 1 and 1000"),
        ("--deadline 24:00", "not like 4x"),
        ("--start Later", "--start"),
        ("--nodes 0", "--nodes"),
        ("--idle-after 0s", "not between 1 and"),
        (f"-f {EXAMPLES}/loadscaler.yaml --scale nan", "--scale"),
        ("--reserve -1", "not between 0 and 100"),
        ("--cpu-max lots", "--cpu-max"),
        ("--node-memory 64", "give a unit"),
        ("--boot soon", "not a duration"),
        ("--unit Mbit/s", "needs --manifest"),
        (f"-f {EXAMPLES}/loadscaler.yaml --slack 2", "is for a trace of jobs"),
        ("--json --report -", "cannot share"),
        ("trace.json --report ./trace.json", "would replace an input"),
    ],
)
def test_a_wrong_option_is_named(arguments, cause):
    result = simulate(*arguments.split())
    assert result.exit_code == 2
    assert cause in " ".join(result.stderr.replace("│", "").split())


def test_a_trace_that_follows_report_is_not_replaced(tmp_path):
    trace = tmp_path / "trace.json"
    trace.write_text("{}")
    assert simulate(*FEW, "--report", trace).exit_code == 2
    assert trace.read_text() == "{}"


def test_a_full_disk_under_standard_output_is_named(monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("kubepace.simulate.report.print_report", fail)
    with pytest.raises(InputError, match="standard output cannot be written: No space"):
        simulate(*FEW)


@pytest.mark.parametrize(
    ("manifest", "unit"), [("bandwidthpool.yaml", "Mbit/s"), ("loadscaler.yaml", "percent")]
)
def test_a_csv_file_is_replayed_and_each_rule_keeps_its_colour(tmp_path, manifest, unit):
    file, report = tmp_path / "load.csv", tmp_path / "report.html"
    file.write_text("when;value\n01/02/2024 10:00;1,234\n01/02/2024 10:05;9,876\n")
    flags = "--unit", unit, "--date-order", "DMY", "--decimal", "comma", "--step", "5m"
    found = assumed(file, "-f", EXAMPLES / manifest, *flags, "--report", report)
    assert [found[flag] for flag in flags[::2]] == [unit, "dmy", "comma", 300]
    page = report.read_text()
    bars = dict(re.findall(r'<text y="\d+">([^<]+)</text>.*?class="(s\d)"', page))
    legend = {label: c for c, label in re.findall(r'<i class="(s\d)"></i>([^<]+)', page)}
    assert "kubepace" in legend
    assert all(bars.get(label, colour) == colour for label, colour in legend.items())
    assert not {legend[label] for label in legend.keys() - bars.keys()} & set(bars.values())


@pytest.mark.parametrize("heading", ["CPU idle %", "Memory %"])
def test_the_only_column_is_not_taken_for_cpu_use_against_its_heading(tmp_path, heading):
    file = tmp_path / "load.csv"
    file.write_text(f"time [s],{heading}\n0,95\n60,95\n")
    arguments = file, "-f", EXAMPLES / "loadscaler.yaml"
    with pytest.raises(InputError, match="which column holds the CPU use"):
        simulate(*arguments)
    assert assumed(*arguments, "--column", 2)["--column"] == heading


def test_memory_that_can_overload_is_charted(tmp_path):
    file = tmp_path / "load.csv"
    file.write_text("time [s],cpu %,mem %\n0,5,95\n60,5,95\n")
    flags = "--memory-column", "mem", "--report", "-"
    page = simulate(file, "-f", EXAMPLES / "loadscaler.yaml", *flags).stdout
    legend = {label: c for c, label in re.findall(r'<i class="(s\d)"></i>([^<]+)', page)}
    assert "Memory load" in legend
    assert len(set(legend.values())) == len(legend)
