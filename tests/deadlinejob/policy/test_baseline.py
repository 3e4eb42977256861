"""The time that a shrunk request or a lowered limit has cost a run."""

import pytest

from kubepace.api.deadlinejob.status import Size
from kubepace.common.samples import Usage
from kubepace.deadlinejob.policy.gain import Baseline, advance, at_size

SPAN = 20


def delay(*spans, limit=2.0):
    """Each span is the request, the cores used and, if it is known, the share spent stalled."""
    baseline, last = Baseline(), Usage(0, 0, 0)
    for request, rate, *stalled in spans:
        pressure = last.stalled_seconds + stalled[0] * SPAN if stalled else None
        sample = Usage(last.at + SPAN, last.cpu_seconds + rate * SPAN, pressure)
        size = Size(cpu=request, limit=limit)
        baseline = advance(at_size(baseline, size), Size(cpu=2, limit=limit), size, last, sample)
        last = sample
    return baseline.delay


@pytest.mark.parametrize("limit", [2.0, None])
def test_beside_busy_neighbours_the_lost_time_is_counted(limit):
    assert delay(*[(0.4, 0.5)] * 4, limit=limit) == pytest.approx(4 * SPAN * (1 - 0.5 / 2))


def test_only_the_threads_that_it_showed_are_counted_as_lost():
    assert delay((2, 1), (2, 1), (0.25, 0.25)) == pytest.approx(SPAN * 0.75)


@pytest.mark.parametrize(
    "spans",
    [
        [(0.1, 2.0)] * 3,
        [(0.1, 0.98)] * 3,
        [(2, 0.4), (0.1, 0.4), (0.1, 0.41)],
        [(0.5, 0.1)] * 3,
        [(2, 0.7), (2, 1.3)],
    ],
    ids=["at-its-limit", "one-thread", "as-fast-as-before", "below-its-request", "not-shrunk"],
)
def test_a_run_that_had_what_it_wanted_lost_nothing(spans):
    assert delay(*spans) == 0


def test_no_more_is_lost_than_cpu_pressure_shows():
    assert delay((2, 1.5, 0), (0.1, 0.4, 0.05), (0.1, 0.6, 0)) == pytest.approx(0.05 * SPAN)


@pytest.mark.parametrize("limit", [0.05, 0.15, 0.25])
def test_under_a_lowered_limit_only_the_computing_between_waits_is_slower(limit):
    work, wait, original = 3.0, 14.0, Size(cpu=0.25, limit=0.25)
    size, span, baseline = Size(cpu=limit, limit=limit), wait + work / limit, Baseline()
    for n in range(4):
        before, after = (Usage(each * span, each * work) for each in (n, n + 1))
        baseline = advance(at_size(baseline, size), original, size, before, after)
    assert 4 * span - baseline.delay == pytest.approx(4 * (wait + work / 0.25))
