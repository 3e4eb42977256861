import random
import re
from xml.etree import ElementTree

import pytest

from benchmarks.power.__main__ import main
from benchmarks.power.curves import Setup, hours_at, score_of
from benchmarks.power.logs import Log, read_logs
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.simulate.jobs.model import Job
from kubepace.simulate.jobs.power_rules import CluesRule, PowerPoolRule
from kubepace.trace.input_files import InputError
from tests.powerpool.policy.autoscaler.inputs import spec

HEADER = "; MaxProcs: 8\n"


def line(submitted, run_time, processors):
    return f"1 {submitted} -1 {run_time} {processors}{' -1' * 13}\n"


def generated(count, gap, sizes, run_time=400):
    draw, now, jobs = random.Random(1), 0, []
    for _ in range(count):
        now += round(draw.expovariate(1 / gap))
        jobs.append(Job(now, 1 + round(draw.expovariate(1 / run_time)), draw.choice(sizes)))
    return tuple(jobs)


def test_a_boot_a_stop_and_our_settling_are_paid_for():
    log = Log("two", 1, (Job(0, 100, 1), Job(5000, 100, 1)))
    theirs = score_of(log, CluesRule(600), Setup())
    ours = score_of(log, PowerPoolRule(spec(), 1), Setup())
    assert theirs.idle_hours * 3600 == pytest.approx(600 + 30 + 120)
    assert ours.idle_hours * 3600 == pytest.approx(600 + 10 + 30 + 120)
    assert ours.wait == theirs.wait == 120 / 2


@pytest.mark.parametrize("cores", [1, 2])
def test_the_reconciles_that_the_replay_skips_would_change_nothing(cores):
    class Thorough(PowerPoolRule):
        def plan_wakes(self, cluster, now):
            wakes, self._demand = plan_wakes(self._spec, cluster, self._demand, now)
            return wakes

        def next_reconcile(self, rack):
            return rack.now

    log, rules = Log("some", 8, generated(25, 300, (1, 2, 4, 8), 100)), spec(idleAfter="2m")
    scores = [score_of(log, rule(rules, 1), Setup(cores)) for rule in (PowerPoolRule, Thorough)]
    assert scores[0] == scores[1]
    assert scores[0].boots > 5


def test_packing_lets_machines_sleep_under_a_stream_of_small_pods():
    log = Log("stream", 64, generated(300, 40, (1,)))
    packed, spread = (
        score_of(log, PowerPoolRule(spec(pack=pack), 1), Setup(cores=8)) for pack in (True, False)
    )
    assert packed.idle_hours < 0.6 * spread.idle_hours


def test_equal_wait_is_read_off_the_best_points_and_never_beyond_them():
    curve = [(10, 400), (20, 500), (30, 100)]
    assert [hours_at(wait, curve) for wait in (5, 20, 35)] == [None, 200, None]


def test_the_command_reports_and_draws_each_log(tmp_path, capsys):
    rows = (line(job.submitted, job.run_time, job.width) for job in generated(30, 900, (1, 4)))
    (tmp_path / "made-up.swf").write_text(HEADER + "".join(rows))
    main([str(tmp_path), "--idle", "10m", "--plots", str(tmp_path)])
    rules = re.findall(r"^(\w+) +10m .*%", capsys.readouterr().out, re.MULTILINE)
    assert rules == ["CLUES", "fixed", "learning"]
    drawing = ElementTree.parse(tmp_path / "power-made.svg")
    assert len(drawing.findall("{*}polyline")) == 3


def test_a_log_must_say_how_many_processors_there_were(tmp_path):
    (tmp_path / "a.swf").write_text(line(0, 5, 1))
    with pytest.raises(InputError, match="no header such as"):
        read_logs(tmp_path)
