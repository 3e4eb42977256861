"""Certificates are replaced in time, and none is served before it is trusted."""

import pytest

from kubepace.deadlinejob.admission.certificates import issue, read_bundle, read_pair
from kubepace.deadlinejob.admission.policy.rotation import needs_successor, to_serve, usable

HOST, START, DAY = "hook.system.svc", 1_800_000_000, 86400
OLD, NEW = issue(HOST, START, 90 * DAY), issue(HOST, START + 60 * DAY, 90 * DAY)


def test_a_successor_is_due_with_a_third_of_the_life_left():
    assert needs_successor([], START)
    assert not needs_successor([OLD], START + 60 * DAY - 1)
    assert needs_successor([OLD], START + 60 * DAY)
    assert not needs_successor([NEW, OLD], START + 61 * DAY)


@pytest.mark.parametrize(
    ("trusted", "age", "served"),
    [([OLD], 0, OLD), ([NEW, OLD], 599, OLD), ([NEW, OLD], 600, NEW), ([OLD], DAY, OLD)],
)
def test_the_successor_is_served_once_it_has_been_trusted_for_a_while(trusted, age, served):
    assert to_serve([NEW, OLD], [each.pem for each in trusted], NEW.issued_at + age) == served


def test_the_first_certificate_is_served_at_once():
    assert to_serve([OLD], [], START) == OLD


def test_one_that_has_expired_or_names_another_host_is_dropped():
    assert usable([NEW, OLD], HOST, START + 89 * DAY) == [NEW, OLD]
    assert usable([NEW, OLD], HOST, START + 90 * DAY) == [NEW]
    assert usable([NEW, OLD], HOST, START) == [OLD]
    assert usable([NEW, OLD], "hook.other.svc", START + 89 * DAY) == []


def test_what_is_damaged_reads_as_missing():
    assert read_pair(OLD.pem, OLD.key) == OLD
    assert read_pair(OLD.pem, NEW.key) is None
    assert read_pair(OLD.pem[:-40], OLD.key) is None
    assert read_pair(b"", b"") is None
    assert [each.pem for each in read_bundle(NEW.pem + OLD.pem)] == [NEW.pem, OLD.pem]
    assert read_bundle(b"\n") == []
