import pytest

from benchmarks.bandwidth.__main__ import main
from benchmarks.bandwidth.market import MBIT, ORIGINAL_TIERS
from benchmarks.bandwidth.original import original_rule
from benchmarks.bandwidth.phases import PRICE_LISTS, Case, simulate
from benchmarks.bandwidth.replay import TIMINGS, pooled, replay
from benchmarks.bandwidth.traces import TraceError, read_trace, read_traces
from kubepace.api.bandwidthpool.spec import Strategy
from kubepace.policy.tiering.choose import choose

HEADER = "Time;\tNetwork received throughput [KB/s];\tNetwork transmitted throughput [KB/s]\n"
TRACE = HEADER + "0;\t1000;\t250.5\n300;\t0;\t2000\n"


@pytest.mark.parametrize(
    "text",
    [
        TRACE,
        "\ufeff" + TRACE.replace("\n", "\r\n"),
        TRACE.replace(";\t", ","),
        TRACE.replace(";\t", "\t"),
        "Title\n" + TRACE.replace("\n", "\n\n"),
    ],
)
def test_a_trace_is_read_as_people_save_it(tmp_path, text):
    (tmp_path / "vm.csv").write_bytes(text.encode())
    assert read_traces([tmp_path])[0].demands == (8 * MBIT, 16 * MBIT)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header names"),
        (HEADER, "no rows"),
        (HEADER + "0;\t1\n", "line 2 has 2 values"),
        (TRACE + "0;\t-1;\t0\n", "line 4: '-1' is not a rate"),
        (TRACE.replace("KB/s", "MB/s"), "lacks the column"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(tmp_path, text, message):
    (tmp_path / "vm.csv").write_text(text)
    with pytest.raises(TraceError, match=message):
        read_trace(tmp_path / "vm.csv")


def test_the_command_names_a_missing_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["traces", str(tmp_path / "gone.csv")])
    assert "gone.csv: No such file" in capsys.readouterr().err


def test_a_replay_matches_a_worked_example():
    rows = [10 * MBIT, 10 * MBIT, 150 * MBIT, 150 * MBIT]
    score = replay(rows, TIMINGS["row-a-period-once"], choose, Strategy.PERFORMANCE)
    assert (score.paid, score.optimum) == (50 + 10 + 10 + 50, 10 + 10 + 40 + 40)
    assert score.unserved == pytest.approx(100 / 320)


def test_on_real_traces_it_costs_less_and_serves_more_than_the_original(shared):
    traces = read_traces([shared / "data" / "network"])[1::2]  # those held out from tuning
    ours, original = (
        pooled(
            [replay(each.demands, TIMINGS["row-a-period"], rule, Strategy.COST) for each in traces]
        )
        for rule in (choose, original_rule)
    )
    assert ours.cost < min(original.cost, 1.10)
    assert ours.unserved < original.unserved


@pytest.mark.parametrize("demand", [20, 70, 130, 300])
@pytest.mark.parametrize("first", [0, -1])
def test_a_phase_costs_about_as_much_as_at_the_cheapest_fixed_tier(demand, first):
    assert simulate(Case(ORIGINAL_TIERS, demand * MBIT, 4, 40, ORIGINAL_TIERS[first])).cost <= 1.10


def test_tasks_that_a_slow_tier_held_back_without_filling_it_return_to_a_faster_one():
    offers = PRICE_LISTS["sweet spot"]
    assert simulate(Case(offers, 70 * MBIT, 4, 40, offers[-1], overlaps=False)).avoidable <= 1.10
