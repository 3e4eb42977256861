"""Publishing, read back from the real Monasca."""

import asyncio
import json
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.clients.monasca import monasca_for
from kubepace.deadlinejob import monasca_metrics
from kubepace.deadlinejob.monasca_metrics import MonascaPublisher
from tests.support.loopback import Answer, dead_address
from tests.support.monasca import measurement
from tests.support.monasca.jobs import UID, published_job
from tests.support.monasca.relay import relay_to
from tests.support.waiting import wait_for


@pytest.fixture
def relay(monasca):
    with relay_to(monasca) as started:
        yield started


@pytest.fixture
def publisher(relay, monasca_connections):
    return MonascaPublisher(monasca_connections(metrics=relay.connection))


@pytest.fixture
def job(name):
    return lambda **more: published_job("chronos", name, work={"iterations": 3}, **more)


def sent(relay):
    return [item for request in relay.requests for item in json.loads(request.body)]


async def read_back(monasca, count, metric="remaining_iterations", **dimensions):
    def arrived():
        found = monasca.measurements(metric, **dimensions)
        return found if len(found) >= count else None

    return await asyncio.to_thread(wait_for, arrived, metric)


async def test_the_figures_arrive_in_one_batch_under_the_supervisors_dimensions(
    monasca, relay, publisher, job, name, hour_ago
):
    publisher.publish(job(cpu="1500m"), hour_ago)
    app = published_job("marathon", f"/team/{name}", metadata={"uid": "2"}, cpuSecondsUsed=7)
    publisher.publish(app, hour_ago)
    await publisher.flush()
    assert len(relay.requests) == 1
    chronos = {"jobname": name, "framework": "chronos", "uuid": UID.replace("-", "")}
    assert await read_back(monasca, 1, "current_cpu", **chronos) == [(hour_ago, 1.5)]
    used = await read_back(monasca, 1, "current_cputime_accumulated", jobname=f"team/{name}")
    assert used == [(hour_ago, 7)]


async def test_sets_are_thinned_out_except_after_a_run_and_once_at_the_end(relay, publisher, job):
    ended = job(iterationsDone=1, phase="Failed", finishedAt=1008)
    running = [(job(), 0), (job(), 1), (job(), 5), (job(iterationsDone=1), 6)]
    for each, after in [*running, (ended, 8), (ended, 30), (ended, 9000)]:
        publisher.publish(each, 1000 + after)
    await publisher.flush()
    figures = [(item["timestamp"] / 1000, item["value"]) for item in sent(relay)]
    assert figures == [(1000, 3), (1005, 3), (1006, 2), (1008, 2)]


async def test_after_a_restart_only_a_fresh_end_is_published(relay, publisher, job):
    for uid, at in {"old": 1000, "fresh": 4990}.items():
        publisher.publish(job(phase="Succeeded", finishedAt=at, metadata={"uid": uid}), 5000)
    await publisher.flush()
    assert [item["dimensions"]["uuid"] for item in sent(relay)] == ["fresh"]


async def test_nothing_is_sent_unasked_without_a_grant_or_under_a_bad_name(
    relay, publisher, job, caplog
):
    for now in (1000, 2000):
        publisher.publish(job(to=None), now)
        publisher.publish(job(metadata={"uid": "1", "namespace": "other"}), now)
        bad = job(metadata={"uid": "2"})
        bad.spec.chronos.name = "a,b"
        publisher.publish(bad, now)
    await publisher.flush()
    assert relay.requests == []
    assert caplog.text.count("are not published") == 2


async def test_the_newest_figures_outlast_an_outage(
    monasca, relay, publisher, job, name, hour_ago, monkeypatch
):
    monkeypatch.setattr(monasca_metrics, "MAX_BACKLOG", 3)
    relay.fault = lambda request: Answer(b"", 503)
    for after in range(0, 50, 10):
        publisher.publish(job(), hour_ago + after)
        await publisher.flush()
    relay.fault = lambda request: None
    await publisher.flush()
    assert await read_back(monasca, 3, jobname=name) == [(hour_ago + s, 3) for s in (20, 30, 40)]


async def test_a_dead_monasca_delays_no_other_and_sending_resumes_by_itself(
    monasca, relay, monasca_connections, job, name, hour_ago, monkeypatch
):
    monkeypatch.setattr(monasca_metrics, "RETRY_PERIOD", 0.1)
    relay.fault = lambda request: Answer(b"", 503) if len(relay.requests) == 1 else None
    with dead_address(listening=True) as address:
        dead = monasca.connection | {"url": f"http://{address}", "timeout": 600}
        publisher = MonascaPublisher(monasca_connections(dead=dead, metrics=relay.connection))
        publisher.publish(job(to="dead", metadata={"uid": "1"}), hour_ago)
        publisher.publish(job(), hour_ago + 1)
        sending = asyncio.create_task(publisher.run())
        try:
            assert await read_back(monasca, 1, jobname=name) == [(hour_ago + 1, 3)]
        finally:
            sending.cancel()
            await asyncio.wait([sending])


async def test_one_item_that_monasca_refuses_does_not_lose_the_rest(
    monasca, monasca_connections, name, hour_ago, caplog
):
    waiting = monasca_metrics.Outbox(
        monasca_for(monasca_connections(m=monasca.connection).for_operator("m"))
    )
    values = [0, 1, "not a number", 3, 4]
    waiting.add([measurement("odd", hour_ago + n, v, jobname=name) for n, v in enumerate(values)])
    assert await waiting.send()
    assert [value for _, value in await read_back(monasca, 4, "odd", jobname=name)] == [0, 1, 3, 4]
    assert f"Dropped odd of {name}" in caplog.text


async def test_an_unexpected_error_loses_its_batch_and_nothing_more(caplog):
    client = Mock(post=AsyncMock(side_effect=[KeyError("odd"), None]))
    waiting = monasca_metrics.Outbox(client)
    waiting.add([{"name": "lost"}])
    assert not await waiting.send()
    assert "was lost" in caplog.text
    waiting.add([{"name": "kept"}])
    assert await waiting.send()
    client.post.assert_awaited_with([{"name": "kept"}])
