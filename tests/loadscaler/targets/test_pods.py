"""Turns written-out pods and readings into allocations and samples, and never guesses."""

import asyncio

import pytest

from kubepace.api.units import format_time
from kubepace.clients.usage import CpuAndMemory
from kubepace.common.errors import TransientError
from kubepace.common.samples import Rate, Usage
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.loadscaler.policy.snapshot import Amounts, Sample
from kubepace.loadscaler.targets.pods import PodSamples, allocation, read_pod

T = 1_800_000_000


def container(name, cpu="1", memory="100", **more):
    return {"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}} | more


def pod(*others, name="p", node="node", status=None, **spec):
    """It became ready at T."""
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": format_time(T)}
    return read_pod(
        {
            "metadata": {"name": name, "creationTimestamp": format_time(T - 5)},
            "spec": {"nodeName": node, "containers": [container("main"), *others]} | spec,
            "status": {"phase": "Running", "conditions": [ready]} | (status or {}),
        }
    )


def counter(second, cpu_seconds, memory=50):
    return CpuAndMemory(Usage(T + second, cpu_seconds), memory)


def sample(since, at, cores, memory=50):
    return Sample(T + since, T + at, Amounts(cores, memory))


class Source:
    """Answers each poll with the next of its rounds, and then fails. One node never answers."""

    stale_after = 50

    def __init__(self, rounds):
        self._rounds, self.has_failed = list(rounds), asyncio.Event()

    def batch(self, namespace, node):
        return node

    async def fetch_with_memory(self, batch):
        if batch == "silent":
            await asyncio.Event().wait()
        if not self._rounds:
            self.has_failed.set()
            raise TransientError("no answer")
        return {("n", "p", name): meter for name, meter in self._rounds.pop(0).items() if meter}


class HastyPoller(Poller):
    def follow(self, subscriber, key, fetch, period):
        return super().follow(subscriber, key, fetch, 0.001)


async def sample_after(rounds, measured, container=None, period=0.001):
    source, subscriber = Source(rounds), Subscriber(lambda: None)
    samples, pods = (
        PodSamples(HastyPoller(), source, period),
        [pod(name="q", node="silent"), measured],
    )
    try:
        samples.read(subscriber, "n", pods, container)
        await asyncio.wait_for(source.has_failed.wait(), 30)
        found, error = samples.read(subscriber, "n", pods, container)
    finally:
        subscriber.close()
    assert (found["q"], error) == (None, "no answer")
    return found["p"]


READINGS = {
    "a rate": ([counter(0, 1), counter(10, 6, 70)], sample(0, 10, 0.5, 70)),
    "idle": ([counter(0, 1), counter(10, 1)], sample(0, 10, 0)),
    "repeated": ([counter(0, 1), counter(10, 6), counter(10, 6)], sample(0, 10, 0.5)),
    "no memory": ([counter(0, 1), counter(10, 6, None)], sample(0, 10, 0.5, None)),
    "one reading": ([counter(0, 1)], None),
    "reset": ([counter(0, 1), counter(10, 6), counter(20, 2)], None),
    "gone": ([counter(0, 1), counter(10, 6), None], None),
    "start-up": ([counter(-2, 0), counter(10, 9)], None),
    "an earlier pod": ([counter(-30, 0), counter(-20, 9)], None),
    "an outage": ([counter(0, 1), counter(300, 200)], None),
    "after an outage": (
        [counter(0, 1), counter(300, 200), counter(304, 201)],
        sample(300, 304, 0.25),
    ),
    "frequent": ([counter(second, second / 2) for second in range(20)], sample(9, 19, 0.5)),
    "metrics-server": ([CpuAndMemory(Rate(T + 20, 0.3, 15), 50)], sample(5, 20, 0.3)),
    "metrics-server at start-up": ([CpuAndMemory(Rate(T + 10, 0.3, 15), 50)], None),
}


@pytest.mark.parametrize(("meters", "expected"), READINGS.values(), ids=READINGS)
async def test_a_sample_takes_a_whole_window_since_the_pod_became_ready(meters, expected):
    assert await sample_after([{"main": meter} for meter in meters], pod()) == expected


async def test_polls_that_are_far_apart_still_give_samples():
    rounds = [{"main": counter(0, 0)}, {"main": counter(100, 50)}]
    assert await sample_after(rounds, pod(), period=90) == sample(0, 100, 0.5)
    assert await sample_after(rounds, pod(), period=5) is None


async def test_a_window_across_a_quick_restart_gives_no_sample():
    restarted = {"name": "main", "state": {"running": {"startedAt": format_time(T + 5)}}}
    rounds = [{"main": counter(0, 1)}, {"main": counter(10, 4)}]
    assert await sample_after(rounds, pod(status={"containerStatuses": [restarted]})) is None


async def test_containers_add_up_and_none_may_be_missing():
    both = pod(container("side"))
    first = {"main": counter(0, 0), "side": counter(4, 0)}
    second = {"main": counter(10, 5), "side": counter(16, 3)}
    assert await sample_after([first, second], both) == sample(0, 10, 0.75, 100)
    assert await sample_after([first, second], both, "side") == sample(4, 16, 0.25)
    assert await sample_after([first, second | {"side": None}], both) is None


def test_sidecars_count_and_other_init_containers_do_not():
    starters = [container("side", "2", restartPolicy="Always"), container("setup", "8")]
    assert allocation(pod(initContainers=starters), None) == Amounts(3, 200)


def test_what_is_applied_counts_and_not_what_a_resize_wishes():
    resizing = pod(status={"containerStatuses": [container("main", "500m")]})
    assert allocation(resizing, None) == Amounts(0.5, 100)


def test_a_pods_own_requests_count_unless_a_container_is_named():
    pooled = pod(resources={"requests": {"cpu": "4"}})
    assert allocation(pooled, None) == Amounts(4, 100)
    assert allocation(pooled, "main") == Amounts(1, 100)
