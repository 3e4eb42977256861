"""Delays double up to their cap."""

from kubepace.common.backoff import Backoff, next_retry


def test_the_delay_doubles_up_to_its_cap_and_never_overflows():
    backoff = Backoff(first=0.5, longest=3)
    assert [backoff.delay(failures) for failures in (1, 2, 3, 4, 10**6)] == [0.5, 1, 2, 3, 3]
    assert all(1 <= backoff.jittered(3) <= 2 for _ in range(100))


def test_a_retry_in_a_status_counts_its_failures():
    retry, times = None, []
    for _ in range(7):
        retry = next_retry(retry, "refused", 100.9)
        times.append(retry.at)
    assert (times, retry.failures) == ([102, 104, 108, 116, 132, 160, 160], 7)
