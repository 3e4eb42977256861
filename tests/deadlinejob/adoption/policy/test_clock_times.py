"""Clock times as the deadlines of Jobs and pods that have no scheduled time."""

from dataclasses import replace

import pytest

from kubepace.api.units import parse_time
from tests.deadlinejob.adoption.policy.candidates import (
    adopted,
    condition,
    job,
    pod,
    result_for,
    spec_of,
)
from tests.support.adoption import ours


def instant(text):
    return f"2026-{text}:00Z"


def started(created, written=None, make=job, **annotations):
    meta = {"creationTimestamp": instant(created)}
    if written:
        fields = {"f:metadata": {"f:annotations": {"f:kubepace.io/deadline": {}}}}
        meta["managedFields"] = [{"time": instant(written), "fieldsV1": fields}]
    return make(meta, **annotations)


@pytest.mark.parametrize("make", [job, pod])
@pytest.mark.parametrize(
    ("created", "clock", "zone", "due"),
    [
        ("06-10T05:59", "06:00", None, "06-10T06:00"),
        ("06-10T06:00", "06:00", None, "06-10T06:00"),
        ("06-10T06:01", "6am", None, "06-10T06:00"),
        ("06-10T08:59", "06:00", None, "06-10T06:00"),
        ("06-10T09:01", "06:00", None, "06-11T06:00"),
        ("06-10T01:00", "23:00", None, "06-09T23:00"),
        ("06-10T04:01", "06:00", "Europe/Berlin", "06-10T04:00"),
        ("06-10T07:01", "06:00", "Europe/Berlin", "06-11T04:00"),
        # The three hours are real ones, whether the clocks go forward or back within them.
        ("03-29T03:15", "01:30", "Europe/Berlin", "03-29T00:30"),
        ("10-25T02:45", "01:30", "Europe/Berlin", "10-26T00:30"),
        # A time that the clocks skip passes as they jump. One that they repeat passes twice.
        ("03-29T01:10", "02:30", "Europe/Berlin", "03-29T01:00"),
        ("10-25T00:45", "02:30", "Europe/Berlin", "10-25T00:30"),
        ("10-25T04:00", "02:30", "Europe/Berlin", "10-25T01:30"),
    ],
)
def test_a_time_that_passed_in_the_last_three_hours_has_passed(make, created, clock, zone, due):
    candidate = started(created, make=make, deadline=clock, time_zone=zone)
    assert spec_of(candidate, now=candidate.created_at)["deadline"] == instant(due)


@pytest.mark.parametrize(
    ("created", "on_miss"), [("05:59", "Stop"), ("06:01", "Continue"), ("09:01", "Stop")]
)
def test_a_job_is_not_stopped_for_a_time_that_passed_before_it_started(created, on_miss):
    candidate = started(f"06-10T{created}", deadline="06:00", on_miss="Stop")
    assert spec_of(candidate, now=candidate.created_at)["onMiss"] == on_miss


@pytest.mark.parametrize(
    ("edited", "due", "on_miss"),
    [
        ("06-10T05:00", "06-10T06:00", "Stop"),
        ("06-10T07:00", "06-10T06:00", "Continue"),
        ("06-10T10:00", "06-11T06:00", "Stop"),
    ],
)
def test_an_edit_counts_from_when_it_was_made_and_its_result_stays(edited, due, on_miss):
    adopter = adopted(started("06-10T00:00", deadline="20h", on_miss="Stop"))
    candidate = started("06-10T00:00", edited, deadline="06:00", on_miss="Stop")
    now = parse_time(instant(edited))
    made = result_for(candidate, adopter, now).write
    assert (made["spec"]["deadline"], made["spec"]["onMiss"]) == (instant(due), on_miss)
    adopter = replace(adopter, spec=made["spec"], annotations=made["metadata"]["annotations"])
    assert result_for(candidate, adopter, now + 86400).write is None


@pytest.mark.parametrize(
    ("created", "said"), [("05:59", "to finish by"), ("06:01", "Started after its deadline of")]
)
def test_the_event_says_if_the_time_had_passed(created, said):
    candidate = started(f"06-10T{created}", deadline="06:00")
    status = {"conditions": [condition("Ready", "Steering")], "runs": [{"id": "pod/0"}]}
    [notice] = result_for(candidate, adopted(candidate, status), candidate.created_at).notices
    assert f"{said} {instant('06-10T06:00')}" in notice.why.message


def test_the_time_that_an_earlier_release_pinned_stays():
    candidate, due = started("06-10T06:01", deadline="06:00"), instant("06-11T06:00")
    adopter = adopted(candidate)
    pin = adopter.annotations | ours(due=f"{due} from 06:00")
    adopter = replace(adopter, spec=adopter.spec | {"deadline": due}, annotations=pin)
    assert result_for(candidate, adopter, candidate.created_at + 60).write is None
