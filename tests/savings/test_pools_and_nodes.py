"""How the pools' counters and the nodes become daily totals."""

import pytest

from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.savingsreport import SavingsReportStatus
from kubepace.api.units import format_time
from kubepace.savings.policy import nodes, pools
from kubepace.savings.policy.days import DAY, HOUR
from kubepace.savings.policy.runs import add_runs
from tests.savings.jobs import MONDAY, PRICES, gain, run


def pool(name="net", created=MONDAY, spec=None, **status):
    meta = {"name": name, "uid": f"{name}-{created}", "creationTimestamp": format_time(created)}
    return {"metadata": meta, "spec": spec or {}, "status": status}


def bill(cost, **more):
    return pools.read_bandwidth_pool(pool(cost=str(cost), topTierCost=str(3 * cost), **more))


def costs(status):
    return [[(row.cost, row.top_tier_cost) for row in day.bandwidth] for day in status.days]


def test_a_day_gets_the_rise_once_even_if_a_counter_falls_back():
    status = SavingsReportStatus()
    for hour, cost in ((1, 10), (2, 10), (3, 8), (4, 12), (25, 12), (26, 20)):
        pools.add_readings(status, [bill(cost)], {}, MONDAY + hour * HOUR)
    assert costs(status) == [[(12, 36)], [(8, 24)]]


def test_a_new_week_goes_on_from_the_last_and_a_recreated_pool_from_zero():
    last_week, status, born = SavingsReportStatus(), SavingsReportStatus(), MONDAY - HOUR
    pools.add_readings(last_week, [bill(10, created=born)], {}, MONDAY - 1)
    readings = [bill(15, created=born), bill(2)]
    pools.add_readings(status, readings, last_week.counters, MONDAY + 60)
    assert (costs(last_week), costs(status)) == ([[(10, 30)]], [[(7, 21)]])


def test_an_old_pools_past_is_not_put_on_the_day_it_is_first_read():
    status = SavingsReportStatus()
    for cost in (900, 905):
        pools.add_readings(status, [bill(cost, created=MONDAY - 30 * DAY)], {}, MONDAY)
    assert costs(status) == [[(5, 15)]]


def test_pools_beyond_the_limit_are_added_up():
    status = SavingsReportStatus()
    pools.add_readings(status, [bill(1, name=f"net-{n}") for n in range(60)], {}, MONDAY)
    rows = status.days[0].bandwidth
    assert (len(rows), rows[-1].pool, rows[-1].cost) == (51, "other", 10)


@pytest.mark.parametrize(("spec", "kwh"), [({}, None), ({"watts": {"idle": 100}}, 0.5)])
def test_energy_is_absent_without_watts(spec, kwh):
    status = SavingsReportStatus()
    reading = pools.read_power_pool(pool(spec=spec, hoursOff=5, kwhSaved=kwh or 0))
    pools.add_readings(status, [reading], {}, MONDAY)
    assert [(row.hours_off, row.kwh_saved) for row in status.days[0].power] == [(5, kwh)]


def node(ready="True", *taints):
    status = {"allocatable": {"cpu": "4", "memory": "16Gi"}}
    status["conditions"] = [{"type": "Ready", "status": ready}]
    return nodes.read_node({"spec": {"taints": [{"key": key} for key in taints]}, "status": status})


def test_only_a_node_that_is_switched_off_is_free():
    assert node() == node("Unknown") == node("True", POWER_OFF_TAINT) == nodes.Capacity(1, 4, 16)
    assert node("Unknown", POWER_OFF_TAINT) is None


def test_node_hours_are_cut_at_midnight_and_no_time_counts_twice():
    status, midnight = SavingsReportStatus(), int(MONDAY + DAY)
    for start, end in ((-2, 1), (-2, 1), (0, 2), (5, 6)):
        spans = nodes.spans_between(midnight + start * HOUR, midnight + end * HOUR, [node()] * 3)
        nodes.add_spans(status, spans)
    assert [(day.nodes.used, day.nodes.hours_observed) for day in status.days] == [(6, 2), (9, 3)]
    assert status.days[0].nodes.without_kubepace is None


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"gain": gain((4, 12), (1, 1))}, 24),
        ({"gain": gain((1, 12), (32, 16))}, 22),
        ({"gain": gain((1, 2), (48, 16))}, 16),
        ({"gain": gain((12, 12, 4), None)}, 20),
    ],
    ids=["cpu binds", "memory binds once paced", "loss", "forecast"],
)
def test_the_estimate_follows_the_resource_that_binds(job, expected):
    own, team = SavingsReportStatus(), SavingsReportStatus()
    add_runs(team, [run("a", **job)], PRICES)
    nodes.add_spans(own, nodes.spans_between(int(MONDAY), int(MONDAY) + 10 * HOUR, [node()] * 2))
    nodes.estimate(own, [nodes.saved_by_date(team)] * 2)
    assert (own.days[0].nodes.used, own.days[0].nodes.without_kubepace) == (20, expected)


def test_a_day_that_was_observed_in_part_counts_that_part_of_its_jobs():
    def added(first_hour):
        own, team = SavingsReportStatus(), SavingsReportStatus()
        add_runs(team, [run("a")], PRICES)
        span = int(MONDAY) + first_hour * HOUR, int(MONDAY) + 10 * HOUR
        nodes.add_spans(own, nodes.spans_between(*span, [node()]))
        nodes.estimate(own, [nodes.saved_by_date(team)])
        return own.days[0].nodes.without_kubepace - own.days[0].nodes.used

    assert added(9) == pytest.approx(added(0) / 10)
    assert added(9) > 0
