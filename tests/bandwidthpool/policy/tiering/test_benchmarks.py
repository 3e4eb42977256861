import pytest

from benchmarks.bandwidth.__main__ import main
from benchmarks.bandwidth.phases import PRICE_LISTS, Case, simulate
from benchmarks.bandwidth.prices import MBIT, ORIGINAL_TIERS
from benchmarks.bandwidth.timings import TIMINGS, pooled, score
from benchmarks.series_files import csv_files
from kubepace.api.bandwidthpool import Strategy
from kubepace.bandwidthpool.policy.tiering.choose import choose_tier
from kubepace.simulate.bandwidth.replay import original_rule
from kubepace.simulate.bandwidth.simulation import read_traffic
from kubepace.simulate.series import SeriesOptions


def test_the_command_names_a_missing_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["traces", str(tmp_path / "gone.csv")])
    assert "gone.csv: it cannot be read: No such file" in capsys.readouterr().err


def test_a_replay_matches_a_worked_example():
    rows = [10 * MBIT, 10 * MBIT, 150 * MBIT, 150 * MBIT]
    result = score(rows, TIMINGS["row-a-period-once"], choose_tier, Strategy.PERFORMANCE)
    assert (result.paid, result.optimum) == (50 + 10 + 10 + 50, 10 + 10 + 40 + 40)
    assert result.unserved == pytest.approx(100 / 320)


def test_on_real_traces_it_costs_less_and_serves_more_than_the_original(shared):
    files = csv_files([shared / "data" / "network"])[1::2]  # those held out from tuning
    traces = [read_traffic(file, SeriesOptions()) for file in files]
    ours, original = (
        pooled(
            [score(each.demands, TIMINGS["row-a-period"], rule, Strategy.COST) for each in traces]
        )
        for rule in (choose_tier, original_rule)
    )
    assert ours.cost < min(original.cost, 1.10)
    assert ours.unserved < original.unserved


@pytest.mark.parametrize("demand", [20, 70, 130, 300])
@pytest.mark.parametrize("first", [0, -1])
def test_a_phase_costs_about_as_much_as_at_the_cheapest_fixed_tier(demand, first):
    assert simulate(Case(ORIGINAL_TIERS, demand * MBIT, 4, 40, ORIGINAL_TIERS[first])).cost <= 1.10


def test_tasks_that_a_slow_tier_held_back_without_filling_it_return_to_a_faster_one():
    tiers = PRICE_LISTS["sweet spot"]
    assert simulate(Case(tiers, 70 * MBIT, 4, 40, tiers[-1], overlaps=False)).avoidable <= 1.10
