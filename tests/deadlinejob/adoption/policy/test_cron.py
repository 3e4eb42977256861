"""The deadlines of a CronJob's runs, and its schedule in Kubernetes' dialect."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.units import format_time, parse_time
from kubepace.deadlinejob.adoption.policy.deadline import (
    BY_HAND_ANNOTATION,
    SCHEDULED_ANNOTATION,
    last_scheduled_time,
    next_scheduled_time,
)
from kubepace.deadlinejob.adoption.policy.snapshot import CronJob
from tests.deadlinejob.adoption.policy.candidates import (
    NOW,
    adopted,
    job,
    owned_by,
    result_for,
    spec_of,
)
from tests.support.adoption import ours

BERLIN = "Europe/Berlin"
NIGHTLY = CronJob("0 2 * * *", BERLIN)
SCHEDULED = {SCHEDULED_ANNOTATION: "2026-06-10T02:00:00+02:00"}
BY_HAND = {BY_HAND_ANNOTATION: "manual"}


def run(created, marks, name="report-x", **annotations):
    meta = {"name": name, "creationTimestamp": f"2026-06-10T{created}:00Z", "annotations": marks}
    return job(meta | owned_by("CronJob", "report"), **{"deadline": "06:00"} | annotations)


@pytest.mark.parametrize(
    ("candidate", "cron_job", "due"),
    [
        (run("00:00", SCHEDULED), NIGHTLY, "10T04:00"),
        (run("05:00", SCHEDULED), NIGHTLY, "10T04:00"),
        (run("05:00", {}, name="report-29684160"), CronJob("0 0,5 * * *"), "10T06:00"),
        (run("00:00", SCHEDULED), CronJob("CRON_TZ=Europe/Berlin 0 2 * * *"), "10T04:00"),
        (run("00:00", SCHEDULED, time_zone="UTC"), NIGHTLY, "10T06:00"),
        (run("00:10", SCHEDULED, deadline="1h"), NIGHTLY, "10T01:10"),
        (run("00:00", SCHEDULED, deadline="30h"), NIGHTLY, "11T06:00"),
        (run("00:00", SCHEDULED), CronJob("@hourly", BERLIN), "10T04:00"),
        (run("00:00", SCHEDULED), None, "10T06:00"),
        (run("01:00", BY_HAND), NIGHTLY, "10T04:00"),
        (run("07:00", BY_HAND), NIGHTLY, "10T04:00"),
        (run("07:00", {}, name="report-2"), NIGHTLY, "10T04:00"),
        (run("23:30", BY_HAND, deadline="1h"), NIGHTLY, "11T00:30"),
        (run("07:00", BY_HAND), CronJob("* * * * *", is_suspended=True), "10T06:00"),
        (run("09:30", BY_HAND), CronJob("* * * * *", is_suspended=True), "11T06:00"),
        (run("00:30", SCHEDULED, deadline="01:00"), NIGHTLY, "10T23:00"),
        (run("00:30", BY_HAND, deadline="01:00"), NIGHTLY, "10T23:00"),
        (run("07:00", BY_HAND), CronJob("0 2 * * *", BERLIN, is_suspended=True), "10T04:00"),
        (run("07:00", BY_HAND), CronJob("0 0 31 2 *"), "10T06:00"),
        (run("09:30", BY_HAND), CronJob("0 0 31 2 *"), "11T06:00"),
    ],
)
def test_the_deadline_of_a_run(candidate, cron_job, due):
    spec = spec_of(candidate, cron_job=cron_job)
    assert spec["deadline"] == f"2026-06-{due}:00Z"
    assert spec["work"] == {"historyKey": "report"}


@pytest.mark.parametrize(
    ("created", "marks", "on_miss"),
    [("07:00", BY_HAND, "Continue"), ("01:00", BY_HAND, "Stop"), ("07:00", SCHEDULED, "Stop")],
)
def test_a_run_by_hand_after_the_deadline_is_not_stopped(created, marks, on_miss):
    assert spec_of(run(created, marks, on_miss="Stop"), cron_job=NIGHTLY)["onMiss"] == on_miss


def hourly(policy, **more):
    return CronJob("@hourly", concurrency_policy=policy, **more)


def next_at(clock, *, replaces):
    return {"at": f"2026-06-10T{clock}:00Z", "replaces": replaces}


@pytest.mark.parametrize(
    ("marks", "cron_job", "wanted"),
    [
        (SCHEDULED, hourly("Allow"), None),
        (SCHEDULED, hourly("Forbid"), next_at("01:00", replaces=False)),
        (SCHEDULED, hourly("Replace"), next_at("01:00", replaces=True)),
        (SCHEDULED, hourly("Replace", is_suspended=True), None),
        (SCHEDULED, None, None),
        (BY_HAND, hourly("Allow"), None),
        (BY_HAND, hourly("Forbid"), next_at("01:00", replaces=False)),
        (BY_HAND, hourly("Replace"), next_at("01:00", replaces=False)),
        (BY_HAND, CronJob("0 0 31 2 *", concurrency_policy="Forbid"), None),
    ],
)
@pytest.mark.parametrize(("deadline", "due"), [("10m", "00:30"), ("3h", "03:20")])
def test_the_next_run_is_set_beside_the_written_deadline(marks, cron_job, wanted, deadline, due):
    candidate = run("00:20", marks, deadline=deadline, on_miss="Stop")
    spec = spec_of(candidate, cron_job=cron_job)
    assert spec.get("nextRun") == wanted
    assert (spec["deadline"], spec["onMiss"]) == (f"2026-06-10T{due}:00Z", "Stop")

    adopter = adopted(candidate, cron_job=cron_job)
    assert result_for(candidate, adopter, NOW + 86400, cron_job=NIGHTLY).write is None


def test_a_next_run_that_is_taken_off_the_deadline_job_is_put_back():
    candidate = run("00:00", SCHEDULED)
    adopter = adopted(candidate, cron_job=hourly("Replace"))
    del adopter.spec["nextRun"]
    spec = spec_of(candidate, adopter=adopter, cron_job=NIGHTLY)
    assert spec["nextRun"] == next_at("01:00", replaces=True)


def pinned_by_an_earlier_release(candidate, due):
    adopter = adopted(candidate)
    pin = f"{due} from {candidate.annotations['kubepace.io/deadline']}"
    return replace(adopter, spec=adopter.spec | {"deadline": due}, annotations=ours(due=pin))


def test_a_deadline_that_an_earlier_release_cut_short_is_given_back():
    candidate = run("00:00", SCHEDULED, deadline="3h", on_miss="Stop")
    adopter = pinned_by_an_earlier_release(candidate, "2026-06-10T01:00:00Z")
    made = result_for(candidate, adopter, cron_job=hourly("Forbid")).write
    assert made["spec"]["deadline"] == "2026-06-10T03:00:00Z"
    assert made["spec"]["nextRun"] == next_at("01:00", replaces=False)
    upgraded = replace(adopter, spec=made["spec"], annotations=made["metadata"]["annotations"])
    assert result_for(candidate, upgraded, cron_job=NIGHTLY).write is None


def test_an_upgrade_keeps_the_deadline_if_the_cron_job_would_advance_it():
    candidate = run("00:00", SCHEDULED)
    adopter = pinned_by_an_earlier_release(candidate, "2026-06-10T04:00:00Z")
    spec = spec_of(candidate, adopter=adopter, cron_job=CronJob("0 2 * * *", "Asia/Dubai"))
    assert spec["deadline"] == "2026-06-10T04:00:00Z"


@pytest.mark.parametrize(("created", "due"), [("03:00", "10"), ("09:00", "10"), ("22:00", "11")])
def test_a_run_by_hand_with_no_owner_takes_the_nearer_clock_time(created, due):
    meta = {"creationTimestamp": f"2026-06-10T{created}:00Z", "annotations": BY_HAND}
    assert spec_of(job(meta, deadline="06:00"))["deadline"] == f"2026-06-{due}T06:00:00Z"


def test_a_new_time_zone_of_the_cron_job_counts_only_for_a_new_deadline():
    seen = {"adopter": adopted(run("00:00", SCHEDULED), cron_job=NIGHTLY)}
    seen["cron_job"] = replace(NIGHTLY, time_zone="UTC")
    larger, later = run("00:00", SCHEDULED, cpu_max="2"), run("00:00", SCHEDULED, deadline="07:00")
    assert spec_of(larger, **seen)["deadline"] == "2026-06-10T04:00:00Z"
    assert spec_of(later, **seen)["deadline"] == "2026-06-10T07:00:00Z"


@pytest.mark.parametrize(
    ("created", "marks", "schedule", "due"),
    [
        ("00:00", SCHEDULED, "@hourly", "10T01:00"),
        ("00:20", SCHEDULED, "@hourly", "10T01:00"),
        ("00:50", BY_HAND, "@hourly", "10T01:50"),
        ("07:00", BY_HAND, "0 2 * * *", "11T07:00"),
    ],
)
def test_the_default_deadline_is_the_next_run_and_stays(created, marks, schedule, due):
    candidate, cron_job = run(created, marks, deadline=None), CronJob(schedule)
    adopter = adopted(candidate, cron_job=cron_job)
    assert adopter.spec["deadline"] == f"2026-06-{due}:00Z"
    later = result_for(candidate, adopter, cron_job=CronJob("* * * * *", is_suspended=True))
    assert (later.write, later.delete, later.notices) == (None, False, ())


@pytest.mark.parametrize(
    ("cron_job", "cause"),
    [
        (CronJob("0 0 31 2 *"), "has no next run"),
        (hourly("Allow", is_suspended=True), "is suspended"),
    ],
)
def test_without_a_next_run_there_is_no_default_deadline(cron_job, cause):
    found = result_for(run("00:00", BY_HAND, deadline=None), cron_job=cron_job)
    assert found.write is None
    assert f"{cause}, so add the annotation kubepace.io/deadline" in found.notices[0].why.message


# 2026-06-10 is a Wednesday.
@pytest.mark.parametrize(
    ("schedule", "after", "wanted"),
    [
        ("@weekly", "06-10T12:00", "06-14T00:00"),
        ("@monthly", "06-10T12:00", "07-01T00:00"),
        ("@midnight", "06-10T00:00", "06-11T00:00"),
        ("@every 1h30m", "06-10T00:10", "06-10T01:30"),
        ("0 0 ? * FRI", "06-10T12:00", "06-12T00:00"),
        ("0 0 20 * 5", "06-10T12:00", "06-12T00:00"),
        ("0 0 */10 * 5", "06-10T12:00", "06-11T00:00"),
        ("0 0 */1 * 5", "06-10T12:00", "06-12T00:00"),
        ("0 0 * * 1/2", "06-12T12:00", "06-15T00:00"),
        ("0 0 * * Sat/1", "06-13T12:00", "06-20T00:00"),
        ("0 0 1 jul-dec/2 *", "07-01T12:00", "09-01T00:00"),
        ("TZ=Asia/Tokyo @daily", "06-10T12:00", "06-10T15:00"),
        # The hour that the clocks skip has no run, and the one that they repeat has two.
        ("CRON_TZ=Europe/Berlin 30 2 * * *", "03-28T01:30", "03-30T00:30"),
        ("CRON_TZ=Europe/Berlin 30 2 * * *", "10-25T00:30", "10-25T01:30"),
    ],
)
def test_the_next_run(schedule, after, wanted):
    found = next_scheduled_time(CronJob(schedule), parse_time(f"2026-{after}:00Z"))
    assert format_time(found) == f"2026-{wanted}:00Z"


def field(first, last):
    """Its text, the values that it stands for, and whether Kubernetes takes it for a star."""
    bound, step = st.integers(first, last), st.integers(1, 4)
    span = st.tuples(bound, bound).map(sorted)
    return st.one_of(
        st.sampled_from("*?").map(lambda star: (star, range(first, last + 1), True)),
        step.map(lambda n: (f"*/{n}", range(first, last + 1, n), n == 1)),
        span.map(lambda two: (f"{two[0]},{two[1]}", two, False)),
        st.builds(lambda a, n: (f"{a}/{n}", range(a, last + 1, n), False), bound, step),
        st.builds(lambda s, n: (f"{s[0]}-{s[1]}/{n}", range(s[0], s[1] + 1, n), False), span, step),
    )


@given(
    hours=field(0, 23),
    days=field(1, 31),
    weekdays=field(0, 6),
    near=st.sampled_from(["2026-03-29T01:00:00Z", "2026-10-25T01:00:00Z"]),
    offset=st.integers(-30, 30),
)
def test_runs_are_those_that_a_scan_of_the_clock_finds(hours, days, weekdays, near, offset):
    def matches(at):
        clock = datetime.fromtimestamp(at, ZoneInfo(BERLIN))
        both = (clock.day in days[1], clock.isoweekday() % 7 in weekdays[1])
        return clock.hour in hours[1] and (all if days[2] or weekdays[2] else any)(both)

    cron_job = CronJob(f"0 {hours[0]} {days[0]} * {weekdays[0]}", BERLIN)
    start, reach = int(parse_time(near)) + offset * 3600, 100 * 86400
    assert next_scheduled_time(cron_job, start) == next(
        filter(matches, range(start + 3600, start + reach, 3600))
    )
    assert last_scheduled_time(cron_job, start) == next(
        filter(matches, range(start, start - reach, -3600))
    )


@pytest.mark.parametrize(
    ("cron_job", "start_by"),
    [(CronJob("0 * * * *"), "01:00"), (CronJob("0 0 31 2 *"), "06:00"), (None, "00:00")],
    ids=["its next run", "no next run", "a schedule that is not known"],
)
def test_a_planned_run_is_never_held_past_the_next_one(cron_job, start_by):
    planned = run("00:00", SCHEDULED, start="planned")
    assert spec_of(planned, cron_job=cron_job)["startBy"] == f"2026-06-10T{start_by}:00Z"
    assert "startBy" not in spec_of(run("00:00", SCHEDULED), cron_job=cron_job)


def test_the_time_to_start_by_stays_when_the_schedule_changes():
    planned = run("00:00", SCHEDULED, start="Planned")
    adopter = adopted(planned, cron_job=NIGHTLY)
    assert result_for(planned, adopter, cron_job=hourly("Allow")).write is None
