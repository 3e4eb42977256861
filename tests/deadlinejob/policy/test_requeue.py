"""A steady job is left alone, but is woken by any change that matters."""

import asyncio
import time

import pytest

from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.resource import Reason
from kubepace.common.samples import Progress, Usage
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.workload import Readings, RunState, Workload
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.targets.kubernetes.readings import LogFilter, SampleFilter
from tests.support.snapshots import START, Life, run

KEY = "team", "pod", "main"


def next_reconcile(last=None, **spec):
    life = Life(cpu={"max": "1"}, **spec)
    for at in (15, 30, 45):
        life.see(at, run(used=(at, at)))
    workload = Workload(state=RunState.RUNNING, runs=(last or run(used=(60, 60)),))
    return decide(life.job, workload, START + 60).requeue_after


@pytest.mark.parametrize(
    ("spec", "seconds"),
    [
        ({"deadline": "10m"}, 15),
        ({"deadline": "5060s"}, 100),
        ({"deadline": "10060s", "margin": "5000s"}, 100),
        ({"deadline": "10060s", "work": {"iterations": 2}}, 100),
        ({"deadline": "2d"}, 300),
        ({"deadline": "2d", "policy": {"type": "Step"}}, 15),
    ],
)
def test_the_wait_follows_the_time_left(spec, seconds):
    assert next_reconcile(**spec) == seconds


@pytest.mark.parametrize(
    "unsteady",
    [
        run(used=(60, 60), requested=0.5),
        run(readings=Readings(usage=Usage(START + 45, 45), usage_error="refused")),
        run(),
    ],
    ids=["resizing", "failing", "no sample"],
)
def test_an_unsteady_job_is_not_left_alone(unsteady):
    assert next_reconcile(unsteady, deadline="2d") == 15


@pytest.mark.parametrize(
    ("cores", "should_wake"),
    [(0.95, False), (1.9, False), (0.7, True)],
    ids=["steady", "burst", "slow"],
)
def test_a_slowdown_wakes_it_with_its_first_sample_however_long_the_calm(cores, should_wake):
    now, feed = time.time(), Feed(None, None)
    feed.value = {KEY: Usage(now - 300, 100)}
    lookout = SampleFilter(feed, KEY, [[now - 315, 85]], allocated=1.0, stale_after=50)
    feed.value = {KEY: Usage(now - 10, 390)}
    assert not lookout.should_wake()
    feed.value = {KEY: Usage(now, 390 + 10 * cores)}
    assert lookout.should_wake() == should_wake


@pytest.mark.parametrize(("expected_work", "should_wake"), [(131, False), (129, True)])
def test_a_burst_wakes_it_once_it_passes_the_expected_work(expected_work, should_wake):
    now, feed = time.time(), Feed(None, None)
    feed.value = {KEY: Usage(now - 10, 100)}
    lookout = SampleFilter(
        feed, KEY, [], allocated=1.0, stale_after=50, expected_work=expected_work
    )
    feed.value = {KEY: Usage(now, 130)}
    assert lookout.should_wake() == should_wake


@pytest.mark.parametrize(
    ("fraction", "doubt", "error", "should_wake"),
    [
        (0.51, None, None, False),
        (0.5, None, None, True),
        (0.52, None, None, True),
        (0.51, "FELL", None, True),
        (0.51, None, "The log cannot be read", True),
    ],
    ids=["as expected", "stalled", "ahead", "doubted", "unreadable"],
)
def test_progress_wakes_it_unless_it_is_as_expected(fraction, doubt, error, should_wake):
    feed = Feed(None, None)
    feed.value, feed.read_at = ReaderState(read_until=100, report=Progress(100, 0.5)), 100
    lookout = LogFilter(feed, share_per_second=0.0001)
    feed.value = ReaderState(read_until=200, report=Progress(200, fraction), doubt=doubt)
    feed.read_at, feed.error = 200, error
    assert lookout.should_wake() == should_wake


def test_samples_that_stop_wake_it():
    feed = Feed(None, None)
    feed.value = {KEY: Usage(time.time() - 60, 100)}
    assert SampleFilter(feed, KEY, [], allocated=1.0, stale_after=50).should_wake()
    assert not SampleFilter(feed, KEY, [], allocated=1.0, stale_after=600).should_wake()


async def test_a_resting_job_is_woken_by_a_poll_that_brings_nothing_new():
    woken, poller = asyncio.Event(), Poller()
    subscriber = Subscriber(woken.set)

    async def frozen(_):
        return {KEY: Usage(1.0, 100)}

    feed = poller.follow(subscriber, "node", frozen, 0.01)
    await woken.wait()
    woken.clear()
    subscriber.filter(
        feed.topic, SampleFilter(feed, KEY, [], allocated=1.0, stale_after=50).should_wake
    )
    subscriber.drop_unread()
    subscriber.is_resting = True
    await asyncio.wait([asyncio.ensure_future(woken.wait())], timeout=10)
    subscriber.close()
    assert woken.is_set()


def test_the_status_of_a_job_that_is_suspended_before_its_start_stands_still():
    life, statuses = Life(suspend=True, deadline="4h", work={"cpuSeconds": 7200}), []
    for at in (10, 300):
        life.see(at, state=RunState.ABSENT, ref=None)
        statuses.append(life.status.to_json())
    assert statuses[0] == statuses[1]


def test_a_job_that_is_suspended_before_its_start_is_left_alone():
    job, absent = Life(suspend=True, deadline="2d").job, Workload(state=RunState.ABSENT)
    assert decide(job, absent, START + 60).requeue_after == 300


@pytest.mark.parametrize(("deadline", "seconds"), [("2d", 300), ("10m", 15)])
def test_a_job_that_awaits_its_first_pod_is_left_alone_while_it_has_time(deadline, seconds):
    waiting = Workload(state=RunState.RUNNING, ref=WorkloadRef(name="job-1", uid="job-1"))
    assert decide(Life(deadline=deadline).job, waiting, START + 60).requeue_after == seconds


def test_a_stalled_job_with_no_pod_soon_looks_again():
    ref, why = WorkloadRef(name="job-1", uid="job-1"), Reason("Forbidden", "a right is missing")
    stalled = Workload(state=RunState.RUNNING, ref=ref, stall=why)
    assert decide(Life(deadline="2d").job, stalled, START + 60).requeue_after == 15
