"""Histories that are easily misread, and logs whose time is unclear."""

import json
from datetime import datetime, timedelta

import pytest

from kubepace.trace.input_files import InputError
from tests.trace.mesos.rendering import NOON, Mesos, glog, header, log_of, traced, whole_task

M = Mesos()
LAUNCH, RUNNING, FINISHED = whole_task()
at = datetime.fromisoformat


def spans(tasks):
    return [(t.get("time_started", "")[11:19], t.get("time_ended", "")[11:19]) for t in tasks]


def days(trace):
    return [(task["time_started"][:10], task["time_ended"][:10]) for task in trace["tasks"]]


def test_a_refused_duplicate_leaves_the_running_task_alone(tmp_path):
    refusal = M.sending("t", "ERROR", reason="Task has duplicate ID: t")
    trace, _ = traced(tmp_path, log_of(LAUNCH, RUNNING, refusal, FINISHED))
    assert spans(trace["tasks"]) == [("12:00:10", "12:00:30")]
    assert [task["terminated"] for task in trace["incomplete_tasks"]] == ["TASK_ERROR"]


def test_a_returning_agent_does_not_end_the_task_that_replaced_its_own(tmp_path):
    again = M.launch("t", agent=1), M.update("t", "RUNNING", agent=1)
    lines = LAUNCH, RUNNING, M.sending("t", "LOST"), *again, FINISHED
    trace, _ = traced(tmp_path, log_of(*lines, M.update("t", "FAILED", agent=1)))
    assert [task["terminated"] for task in trace["tasks"]] == ["TASK_LOST", "TASK_FAILED"]


def test_an_unreachable_task_may_go_on(tmp_path):
    lost = M.updating("t", "UNREACHABLE", "UNREACHABLE")
    removed = f"{M.removing('t')} in non-terminal state TASK_UNREACHABLE"
    trace, _ = traced(tmp_path, log_of(LAUNCH, RUNNING, lost, removed, RUNNING, FINISHED))
    assert spans(trace["tasks"]) == [("12:00:10", "12:00:50")]


def test_a_health_check_is_not_the_start_of_a_task_older_than_the_log(tmp_path):
    trace, _ = traced(tmp_path, log_of(RUNNING, FINISHED, FINISHED, M.removing("t", cpus=2)))
    assert trace["tasks"] == []
    assert spans(trace["incomplete_tasks"]) == [("", "12:00:10")]
    assert trace["incomplete_tasks"][0]["cpus"] == 2


def test_an_old_task_removed_with_its_framework_has_an_end_but_no_state(tmp_path):
    old = Mesos((0, 18))
    trace, _ = traced(tmp_path, log_of(*whole_task("t", old)[:2], old.removing("t")))
    assert spans(trace["incomplete_tasks"]) == [("12:00:10", "12:00:20")]


def test_many_frameworks_may_share_an_id(tmp_path):
    def run(number):
        states = "RUNNING", "FINISHED", "FINISHED"
        return M.launch("0", framework=number), *(M.update("0", s, number) for s in states)

    trace, _ = traced(tmp_path, log_of(*(line for n in range(1100) for line in run(n))))
    assert (len(trace["tasks"]), trace["incomplete_tasks"]) == (1100, [])


def test_an_agent_that_returns_larger_or_is_marked_gone(tmp_path):
    gone = glog(NOON + timedelta(minutes=1), f"Marking agent '{M.agent_id()}' as gone", "http.cpp")
    trace, _ = traced(tmp_path, log_of(*M.join(), *M.join(cpus=16, verb="Re-registered")) + gone)
    assert spans(trace["slaves"]) == [("12:00:00", "12:00:10"), ("12:00:10", "12:01:00")]
    assert [stay["cpus"] for stay in trace["slaves"]] == [8, 16]


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("{}", (0, 0)),
        ("", (0, 0)),
        ("cpus(*):0.1; cpus(*){REV}:0.2; mem(*):1.04858e+06", (0.3, 1048580)),
        ("cpus_fast:9; memory:9; mem:2; disk(a)[id:path]<SHARED>:5", (0, 2)),
    ],
)
def test_resources(tmp_path, text, size):
    launch = f"Launching task t of framework {M.framework()} with resources {text} on {M.agent()}"
    [task] = traced(tmp_path, log_of(launch, RUNNING, FINISHED))[0]["tasks"]
    assert (task["cpus"], task["mem"]) == size


@pytest.mark.parametrize("order", [(1, 0, 2), (0, 2, 1)])
def test_times_a_microsecond_out_of_order(tmp_path, order):
    times = (NOON + timedelta(microseconds=micros) for micros in order)
    [task] = traced(tmp_path, "\n".join(map(glog, times, whole_task())))[0]["tasks"]
    assert task["time_submitted"] <= task["time_started"] <= task["time_ended"]
    assert spans([task]) == [("12:00:00", "12:00:00")]


def test_a_task_outlives_summer_time(tmp_path):
    times = map(at, ["2016-10-30T02:10", "2016-10-30T02:55", "2016-10-30T02:05"])
    trace, summary = traced(tmp_path, "\n".join(map(glog, times, whole_task())))
    assert (len(trace["tasks"]), trace["incomplete_tasks"]) == (1, [])
    assert "clock went back" in summary.describe("-")


@pytest.mark.parametrize(
    ("start", "assumed", "dates"),
    [
        ("2017-02-27", 2001, ("2001-02-28", "2001-03-01")),
        ("2016-02-28", 2004, ("2004-02-29", "2004-03-01")),
        ("2015-12-30", 2001, ("2001-12-31", "2002-01-01")),
    ],
)
def test_a_missing_year_is_one_that_fits_and_is_named(tmp_path, start, assumed, dates):
    trace, summary = traced(tmp_path, log_of(*whole_task(), start=at(start), step=86400))
    assert days(trace) == [dates]
    assert f"{assumed} was assumed" in summary.describe("-")


def test_a_leap_day_after_new_year_decides_the_year_before(tmp_path):
    log = log_of(*whole_task(), start=at("2015-12-31"), step=30 * 86400)
    assert "2003 was assumed" in traced(tmp_path, log)[1].describe("-")


def test_a_log_of_several_years(tmp_path):
    log = header(NOON) + log_of(*whole_task("a"), *whole_task("b"), step=150 * 86400)
    expected = [("2017-08-01", "2017-12-29"), ("2018-10-25", "2019-03-24")]
    assert days(traced(tmp_path, log)[0]) == expected


def test_a_file_without_a_year_takes_it_from_its_neighbour(tmp_path):
    eve = at("2015-12-31T23:00")
    later = log_of(FINISHED, start=eve + timedelta(hours=2))
    trace, _ = traced(tmp_path, later, header(eve) + log_of(LAUNCH, RUNNING, start=eve))
    assert days(trace) == [("2015-12-31", "2016-01-01")]


def test_the_given_year_wins_but_must_hold_every_date(tmp_path):
    log = header(at("2016-02-29")) + log_of(*whole_task(), start=at("2016-02-29"))
    assert days(traced(tmp_path, log, year=2020)[0]) == [("2020-02-29", "2020-02-29")]
    with pytest.raises(InputError, match="29 February, which 2019 does not"):
        traced(tmp_path, log, year=2019)


@pytest.mark.parametrize("opening", ["\x1e", "data: "])
def test_the_end_of_a_journald_record_is_not_read_as_part_of_an_id(tmp_path, opening):
    lines = log_of(LAUNCH, RUNNING, M.sending("t", "LOST").partition(" '")[0]).splitlines()
    log = "".join(f"{opening}{json.dumps({'MESSAGE': line})}\n" for line in lines)
    trace, _ = traced(tmp_path, log)
    assert spans(trace["tasks"]) == [("12:00:10", "12:00:20")]
