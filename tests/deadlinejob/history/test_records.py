"""The name of a WorkHistory, its list, and its expiry."""

import re

from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.units import format_time
from kubepace.api.workhistory import Failure, Outcome, history_name
from kubepace.deadlinejob.history.policy.records import (
    failure_in,
    failures_in,
    keys_in_use,
    last_written,
    records_in,
    was_late_after_shrink,
    with_entry,
    with_record,
)
from tests.support.histories import record, work_history
from tests.support.snapshots import START

LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def test_names_stay_readable_and_apart():
    keys = ["etl-load", "etl/load", "ETL load", "etl-load\n", "日次", "週次", "a" * 253, "a" * 252]
    names = [history_name(key) for key in keys]
    names.append(history_name(names[1]))
    assert len(set(names)) == len(names)
    assert [name.partition(".")[0] for name in names[:5]] == ["etl-load"] * 4 + ["key"]


@given(st.text(min_size=1, max_size=253) | st.text("a-.", min_size=40, max_size=70))
def test_any_key_gives_a_valid_name(key):
    assert re.fullmatch(rf"(?=.{{1,63}}$){LABEL}(\.{LABEL})?", history_name(key))


def test_the_newest_twenty_are_kept_whatever_order_they_come_in_and_however_often():
    records = []
    for ago in [*range(1, 30, 2), *range(2, 30, 2)] * 2:
        records = with_record(records, record(ago=ago))
    assert [START - each.finished_at for each in records] == list(range(1, 21))


def test_a_record_that_cannot_be_used_is_passed_over():
    good = record().to_json()
    odd = [{}, good | {"cpuSeconds": 0}, good | {"finishedAt": "soon"}, good | {"curve": [[1]]}]
    history = work_history("key", *odd, record(ago=-(10**7)), good, created_at=START - 5000)
    assert records_in(history, START) == [record()]
    assert last_written(history, START) == START - 3600
    del history["status"]
    assert (records_in(history, START), last_written(history, START)) == ([], START - 5000)


def test_a_job_uses_its_key_until_long_after_its_end():
    def ended(at):
        return {"status": {"phase": "Failed", "finishedAt": format_time(at)}}

    job = {"spec": {"work": {"historyKey": "key"}}}
    assert keys_in_use(job, START) == keys_in_use(job | ended(START + 1), START) == {"key"}
    assert keys_in_use(job | ended(START - 1), START) == keys_in_use({"spec": {}}, START) == set()


def test_a_failure_after_a_shrink_counts_until_a_later_job_succeeds():
    failure = Failure(job="broken", finished_at=START - 60, outcome=Outcome.FAILED_AFTER_SHRINK)
    stored = work_history("nightly", record(ago=3600))
    stored["status"] = with_entry(stored, failure, START).to_json()
    assert with_entry(stored, failure, START) is None
    assert was_late_after_shrink(records_in(stored, START), failure_in(stored, START))
    stored["status"] = with_entry(stored, record(ago=1), START).to_json()
    assert not was_late_after_shrink(records_in(stored, START), failure_in(stored, START))


def test_the_newest_twenty_failures_are_kept_once_each():
    stored = work_history("nightly")
    for ago in [*range(1, 30, 2), *range(2, 30, 2)] * 2:
        failure = Failure(job=f"job-{ago}", finished_at=START - ago + 0.5, outcome=Outcome.FAILED)
        if status := with_entry(stored, failure, START):
            stored["status"] = status.to_json()
    assert [START - each.finished_at for each in failures_in(stored, START)] == list(range(1, 21))
    assert stored["status"]["lastFailure"]["job"] == "job-1"
