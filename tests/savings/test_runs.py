"""What a run adds to its report, that it does so once, and how large the report can get."""

import json

import pytest

from kubepace.api.prices import Prices
from kubepace.api.savingsreport import MAX_WORKLOADS, SavingsReportStatus
from kubepace.savings.policy import runs
from kubepace.savings.policy.days import DAY, HOUR, has_expired, week_of
from kubepace.savings.policy.runs import Run, add_runs, may_be_pruned, old_keys, prune_keys
from tests.savings.jobs import MONDAY, PRICES, gain, run


def counted(*batches, status=None, prices=PRICES):
    """The status goes through its JSON between the batches, as it does between two writes."""
    status = status or SavingsReportStatus()
    for batch in batches:
        add_runs(status, batch, prices)
        status = SavingsReportStatus.model_validate(status.to_json())
    return status


def test_cpu_and_memory_are_priced_together_and_a_loss_is_negative():
    loss = run("b", workload="job/x", gain=gain((1, 1.1), (9, 2), isEstimated=True), met=False)
    status = counted([run("a"), loss])
    backup, lost = status.days[0].workloads
    assert (backup.saved.money, lost.saved.money, status.money) == (0.29, -0.06, 0.23)
    assert (backup.deadlines_met, lost.deadlines_met, lost.saved.estimated_runs) == (1, 0, 1)
    assert (status.runs, status.currency) == (2, "EUR")


@pytest.mark.parametrize(
    ("job", "failed"),
    [
        ({"phase": "Failed", "gain": gain(memory=(2, 3))}, 1),
        ({"gain": None}, 0),
        ({"spec": {"mode": "Recommend"}}, 0),
    ],
)
def test_a_failed_or_unmeasured_job_is_only_a_run(job, failed):
    totals = run("a", **job).totals
    assert (totals.runs, totals.failed, totals.deadlines_met) == (1, failed, 1 - failed)
    assert totals.saved is totals.forecast is None


def test_a_failed_job_counts_its_loss_and_no_saving():
    saved = run("a", phase="Failed", gain=gain((1, 4), (30, 10))).totals.saved
    assert (saved.core_hours_unpaced, saved.money) == (1, -0.2)


def test_a_job_that_was_paced_and_then_released_counts_what_it_really_held():
    totals = run("a", resizes=2, gain=gain((10, 4, 9), None)).totals
    assert (totals.saved.money, totals.forecast) == (-0.6, None)


def test_a_recommendation_is_a_forecast_and_no_saving():
    status = counted([run("a", spec={"mode": "Recommend"}, gain=gain((4, 4, 1), (2, 2, 3)))])
    [row] = status.days[0].workloads
    assert (row.saved, row.forecast.money, row.forecast.core_hours) == (None, 0.29, 1)
    assert status.money == 0


@pytest.mark.parametrize(
    ("noted", "spec", "workload"),
    [
        (None, {}, "deadlinejob/a"),
        ("other", {}, "deadlinejob/a"),
        (None, {"workflow": {"name": "etl", "run": "1", "step": "load"}}, "workflow/etl"),
        ("pod/" + "x" * 999, {}, "pod/" + "x" * 296),
    ],
    ids=["plain", "reserved", "step", "long"],
)
def test_a_job_is_filed_under_its_workload(noted, spec, workload):
    assert run("a", workload=noted, spec=spec).totals.workload == workload


def test_a_repeat_changes_nothing_even_if_it_ends_on_another_day():
    first, second = run("a", at=MONDAY + DAY - 1), run("b", at=MONDAY + DAY)
    once = counted([first, second])
    assert [day.date for day in once.days] == ["2026-03-02", "2026-03-03"]
    assert counted([first, first], [first, second], [run("a", at=MONDAY + DAY + 5)]) == once


def test_a_new_currency_prices_the_week_again_and_new_prices_do_not():
    dollars = Prices(core_hour=1, gib_hour=0, currency="USD")
    status = counted([run("b", gain=None)], status=counted([run("a")]), prices=dollars)
    assert (status.currency, status.money) == ("USD", 3)
    status = counted([run("c", gain=None)], status=status, prices=Prices(core_hour=5))
    assert status.money == 3


def test_a_deleted_jobs_key_is_pruned_and_its_run_must_then_be_shown_to_exist():
    gone, kept, fresh = run("gone"), run("kept", at=MONDAY + 99), run("new", at=MONDAY + HOUR)
    status = counted([gone, kept, fresh])
    prune_keys(status, old_keys(status, MONDAY + 1.5 * HOUR) - {kept.key})
    assert runs.keys_in(status).keys() == {kept.key, fresh.key}
    assert (may_be_pruned(status, gone), may_be_pruned(status, kept)) == (True, False)


def test_runs_whose_keys_had_no_room_are_not_counted_again(monkeypatch):
    monkeypatch.setattr(runs, "MAX_KEYS", 5)
    jobs = [run(f"job-{n}", at=MONDAY + n // 2) for n in range(20)]
    status = counted(jobs[:9], jobs, jobs)
    assert (status.runs, len(runs.keys_in(status))) == (20, 4)


def like(model, number, workload, at=MONDAY):
    totals = model.totals.model_copy(update={"workload": workload})
    return Run(f"{number:012x}", at, int(at), totals)


def test_single_jobs_do_not_crowd_out_a_cron_job():
    large = run("large", gain=gain((1, 99)))
    singles = [like(large, n, f"job/import-{n}") for n in range(MAX_WORKLOADS + 50)]
    status = counted(singles, [run("small")])
    rows = {row.workload: row for row in status.days[0].workloads}
    assert (len(rows), rows["cronjob/backup"].runs, rows["other"].runs) == (102, 1, 350)
    assert status.money == pytest.approx(450 * 9.79 + 0.29)


def test_the_fullest_week_leaves_room_for_the_pools_in_what_etcd_takes():
    model = run("a", gain=gain((1 / 3, 4 / 7), (1 / 9, 2 / 7)))
    names = [f"workflow/{'x' * 280}{n % 450}" for n in range(runs.MAX_KEYS)]
    status = counted([like(model, n, name, MONDAY + n * 50) for n, name in enumerate(names)])
    assert (status.runs, len(status.days)) == (runs.MAX_KEYS, 7)
    assert len(json.dumps(status.to_json(), separators=(",", ":"))) < 1_150_000


def test_a_week_starts_on_monday_and_is_kept_until_its_last_day_is_400_days_old():
    assert (week_of(MONDAY - 1), week_of(MONDAY)) == ("2026-02-23", "2026-03-02")
    sunday = MONDAY + 6 * DAY
    assert not has_expired("2026-03-02", sunday + 400 * DAY)
    assert has_expired("2026-03-02", sunday + 401 * DAY)
