"""A job's peak memory, from the poll's samples to its record."""

from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from kubepace.api.workhistory import MemoryShortage
from kubepace.clients.usage import CpuAndMemory, fetch_with_peaks
from kubepace.common.samples import MemoryPeak, Rate, Usage
from kubepace.deadlinejob.history.policy.records import shortage_in, with_entry
from kubepace.deadlinejob.policy.requeue import has_new_peak
from kubepace.deadlinejob.policy.workload import Readings, RunState
from tests.deadlinejob.history.test_recording import KEY, done, end
from tests.support.histories import record
from tests.support.snapshots import START, Life, run


async def polled(kind, *sizes):
    """Returns the last sample of a poll that is given those times and working sets."""
    replies = [{"main": CpuAndMemory(kind(at, 1), size)} for at, size in sizes]
    source = SimpleNamespace(stale_after=50, fetch_with_memory=AsyncMock(side_effect=replies))
    samples = None
    for _ in sizes:
        samples = await fetch_with_peaks(source, "node", samples)
    return samples["main"]


@pytest.mark.parametrize("kind", [Usage, Rate])
async def test_the_poll_keeps_the_peak_and_knows_where_samples_are_missing(kind):
    assert (await polled(kind, (0, 5), (15, 9), (30, 7))).memory == MemoryPeak(9, 0, 30)
    assert (await polled(kind, (0, 9), (30, None), (60, 7))).memory == MemoryPeak(9, 60, 60)
    assert (await polled(kind, (0, None), (15, 0))).memory is None


@pytest.mark.parametrize(("size", "wakes"), [(50, False), (101, False), (110, True)])
async def test_a_new_peak_wakes_a_resting_job(size, wakes):
    seen, sample = await polled(Usage, (0, 100)), await polled(Usage, (0, 100), (15, size))
    assert has_new_peak(seen, sample) == wakes


def sampled(at, size, since=0, **more):
    peak = size and MemoryPeak(size, START + since, START + at)
    return run(2.0, readings=Readings(usage=Usage(START + at, at, memory=peak)), **more)


@pytest.mark.parametrize(
    ("samples", "ended_at", "peak"),
    [
        ([(15, 5), (30, 9), (45, 9)], 50, 9),
        ([(15, 5), (300, 9), (3300, 9)], 3600, 9),
        ([(15, 9), (30, 9), (45, 4, 45), (60, 4, 45)], 70, 9),
        ([(15, 5), (30, 9)], 35, None),
        ([(15, None), (30, None), (45, None)], 50, None),
        ([(15, 5), (30, 9), (3500, 4, 3500), (3590, 4, 3500)], 3600, None),
    ],
    ids=["short", "resting", "a new leader", "two samples", "no memory", "a long outage"],
)
def test_a_peak_is_recorded_only_if_most_of_the_run_was_watched(samples, ended_at, peak):
    life = Life(work=KEY)
    for sample in samples:
        life.see(sample[0], sampled(*sample))
    assert end(life, ended_at, done(ended_at)).peak_memory == peak


def test_the_largest_pod_counts_even_if_it_failed():
    life = Life(work=KEY)
    life.see(15, sampled(15, 5), sampled(15, 80, name="lost"))
    failed = run(name="lost", state=RunState.FAILED, end=20)
    for at in (30, 45):
        life.see(at, sampled(at, 9), failed)
    assert end(life, 50, done(50), failed, succeeded=1).peak_memory == 80


def test_the_newest_shortage_stays_in_the_history_beside_later_records():
    old, new = (MemoryShortage(job="j", at=at, message="m") for at in (START - 9, START))
    stored = {"status": with_entry({}, new, START).to_json()}
    assert with_entry(stored, old, START) is None
    assert shortage_in({"status": with_entry(stored, record(), START).to_json()}, START) == new
