import pytest

from benchmarks.scaling.__main__ import DOCUMENTED, main
from benchmarks.scaling.experiment import Conditions, Trace, read_trace, score
from benchmarks.scaling.settings import shipped_rule
from kubepace.simulate.load.replay import HpaModel, LoadScalerRule, Observation, OriginalRule

TRACE = "timestamp,value\n2014-04-10 00:04:00,20\n2014-04-10 00:09:00,80\n"
STEPS = Trace("steps", [(900, demand) for demand in (0.3, 1, 0.9, 0.01, 0.5, 0.55)])


@pytest.fixture
def file(tmp_path):
    return tmp_path / "load.csv"


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (TRACE, [(300, 0.25), (300, 1)]),
        (TRACE + "2014-04-10 00:24:00,40", [(300, 0.25), (900, 1), (300, 0.5)]),
        ("cpu_util_percent,net_in\n20,1\n80,1", [(30, 0.25), (30, 1)]),
    ],
)
def test_a_trace_is_read_as_fractions_of_its_peak_with_no_gaps(file, text, rows):
    file.write_text(text)
    assert read_trace(str(file)).rows == rows


def test_the_command_names_a_missing_file(file, capsys):
    with pytest.raises(SystemExit, match="1"):
        main(["compare", str(file)])
    assert "load.csv: it cannot be read: No such file" in capsys.readouterr().err


@pytest.mark.parametrize("report", ["compare", "sweep", "search"])
def test_each_report_runs(file, capsys, report):
    file.write_text("cpu_util_percent\n20\n80\n")
    main([report, str(file)])
    assert "overload-min" in capsys.readouterr().out


def test_a_replica_is_paid_for_while_it_starts_and_serves_only_afterwards():
    trace = Trace("rise", [(3600, 0.35), (3600, 0.6)])
    result = score(trace, HpaModel(70), Conditions(size=2, start_up=60))
    assert (result.actions, result.overloaded_minutes) == (1, 1.25)
    assert result.replica_hours == pytest.approx(3 - 15 / 3600)


def test_the_hpa_model_has_a_tolerance_a_rate_limit_and_a_window():
    assert HpaModel(50).decide(Observation(0, 10, 10, 0.54)) == 10
    assert HpaModel(50).decide(Observation(0, 10, 10, 0.6)) == 12
    assert HpaModel(50).decide(Observation(0, 12, 10, 0.65)) == 12
    assert HpaModel(10).decide(Observation(0, 2, 2, 1)) == 6
    hpa = HpaModel(50)
    assert [hpa.decide(Observation(at, 10, 10, 0.1)) for at in (0, 300, 315)] == [10, 10, 2]


def test_the_defaults_are_the_originals_rule_without_its_bug():
    intended = score(STEPS, OriginalRule(), Conditions())
    assert score(STEPS, shipped_rule(Conditions()), Conditions()) == intended
    assert score(STEPS, OriginalRule(resets=False), Conditions()).actions > intended.actions


def test_passing_over_quiet_stretches_changes_no_score(monkeypatch):
    quick = score(STEPS, shipped_rule(Conditions(), DOCUMENTED), Conditions())
    monkeypatch.setattr(LoadScalerRule, "is_at_rest", False)
    assert score(STEPS, shipped_rule(Conditions(), DOCUMENTED), Conditions()) == quick


def test_a_new_replica_has_its_first_sample_two_periods_after_it_is_ready():
    seen = {}

    class Three:
        is_at_rest = True

        def decide(self, observation):
            seen[observation.now] = (observation.ready, observation.unsampled)
            return 3

    score(Trace("flat", [(300, 0.5)]), Three(), Conditions(size=1, start_up=60))
    assert [seen[at] for at in (75, 90, 105)] == [(1, 0), (3, 2), (3, 0)]


def test_the_hpa_model_takes_pods_without_metrics_as_idle_going_up_and_on_target_going_down():
    assert HpaModel(50).decide(Observation(0, 10, 10, 1, unsampled=5)) == 10
    assert HpaModel(50).decide(Observation(0, 10, 10, 1, unsampled=3)) == 14
    hpa = HpaModel(50)
    hpa.decide(Observation(0, 10, 10, 0.5))
    assert hpa.decide(Observation(315, 10, 10, 0.1, unsampled=5)) == 6


def test_our_rule_is_not_shown_a_sample_that_a_replica_does_not_have_yet():
    rule = shipped_rule(Conditions())
    advised = {rule.decide(Observation(at, 4, 4, 0.01, unsampled=1)) for at in range(0, 300, 15)}
    assert advised == {4}
