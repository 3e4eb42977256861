"""The writer of SavingsReports on the real API server: its batches, its sweep and its sampler."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.settings import Settings
from kubepace.api.units import format_time
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.savings import sampler
from kubepace.savings.policy.days import DAY, HOUR, WEEK, key_of, week_of
from kubepace.savings.policy.pools import add_readings, read_bandwidth_pool
from kubepace.savings.runs import RunCounter
from kubepace.savings.store import ReportId, ReportStore
from tests.savings.jobs import PRICES, ended_job, gain
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.space import Space
from tests.support.waiting import eventually, until

pytestmark = pytest.mark.e2e

LEADING = AsyncMock()


class Site:
    """A namespace, and the parts of an operator that reach it through a proxy."""

    def __init__(self, api, kube, proxy, cleanup):
        self.space, self.kube, self.proxy, self._cleanup = Space(api), kube, proxy, cleanup
        cleanup.callback(self.space.remove)
        self.store = ReportStore(kube, Settings(namespaces=[self.space.name]))

    def start(self, work):
        self._cleanup.callback(asyncio.create_task(work).cancel)

    async def counter(self):
        """A new one remembers nothing, as after a restart."""
        counter = RunCounter(self.store, PRICES)
        self.start(counter.run(LEADING, list))
        await asyncio.sleep(0)
        return counter

    def job(self, uid, at):
        job = ended_job(uid, at, gain=gain())
        job.metadata.namespace = self.space.name
        return job

    async def count(self, *jobs):
        counter, subscriber = await self.counter(), Subscriber(lambda: None)
        await until(lambda: {counter.count(job, subscriber) for job in jobs} == {None}, timeout=90)

    async def report(self, at):
        return await self.store.read(ReportId(self.space.name, week_of(at)))


@pytest.fixture
async def site(api, tmp_path):
    async with AsyncExitStack() as cleanup:
        proxy = cleanup.enter_context(api_proxy(api, tmp_path))
        kube = KubeClient(await Credentials.load(proxy.env["KUBECONFIG"]))
        cleanup.push_async_callback(kube.close)
        yield Site(api, kube, proxy, cleanup)


async def test_two_thousand_jobs_share_one_write_and_a_restart_makes_none(site):
    now = time.time()
    jobs = [site.job(f"job-{n}", now) for n in range(2000)]
    await site.count(*jobs)
    await site.count(*jobs)
    assert [each.method for each in site.proxy.requests if each.method != "GET"] == ["POST"]
    report = await site.report(now)
    assert (report.runs, report.money) == (2000, pytest.approx(580))


async def test_a_job_that_ends_again_in_the_next_week_is_not_counted_again(site):
    first, again = site.job("a", time.time() - WEEK), site.job("a", time.time())
    again.metadata.creation_timestamp = first.metadata.creation_timestamp
    await site.count(first)
    await site.count(again)
    assert [each["status"]["runs"] for each in site.space.items("savingsreports")] == [1]


@pytest.mark.parametrize("code", [403, 404])
async def test_without_the_crd_or_the_rights_no_job_waits_and_one_warning_says_so(
    site, caplog, code
):
    site.proxy.answer = lambda request: Answer({"message": "not for you"}, code)
    site.start(site.store.sweep(LEADING))
    await site.count(*(site.job(f"job-{n}", time.time() - n * WEEK) for n in range(3)))
    [warning] = [each for each in caplog.records if each.levelno >= logging.WARNING]
    assert "SavingsReports cannot be kept: not for you" in warning.getMessage()


async def test_the_sweep_expires_reports_and_prunes_keys_and_nothing_is_counted_again(site):
    at, old = time.time() - 2 * HOUR, week_of(time.time() - 410 * DAY)
    site.space.create(
        "savingsreports",
        f"week-{old}",
        apiVersion="kubepace.io/v1alpha1",
        kind="SavingsReport",
        spec={"weekOf": old},
    )
    kept, late = (site.space.submit(name)["metadata"]["uid"] for name in ("kept", "late"))
    jobs = site.job(kept, at), site.job("deleted", at)
    await site.count(*jobs)
    site.start(site.store.sweep(LEADING))
    pruned = await eventually(lambda: site.report(at), lambda status: status.pruned_until)
    assert pruned.counted == f"{key_of(kept)}:{int(at)}"
    await site.count(*jobs, site.job(late, at))
    assert [each["status"]["runs"] for each in site.space.items("savingsreports")] == [3]


async def test_pools_and_nodes_are_counted_and_outlive_the_pools(site, monkeypatch):
    monkeypatch.setattr(sampler, "SAMPLE_SECONDS", 0.2)
    monkeypatch.setattr(sampler, "WRITE_SECONDS", 0.2)
    namespace, now = site.space.name, time.time()
    meta = {"name": "net", "namespace": namespace, "uid": "net"}
    meta["creationTimestamp"] = format_time(now - 4 * WEEK)
    net = {"metadata": meta, "spec": {}, "status": {"cost": "10", "topTierCost": "30"}}
    rack = {"metadata": {"name": "rack", "uid": "rack", "creationTimestamp": format_time(now)}}
    rack |= {"spec": {}, "status": {"hoursOff": 2.5}}

    async def weeks_ago(status):
        add_readings(status, [read_bandwidth_pool(net)], {}, now - 2 * WEEK)

    await site.store.update(ReportId(namespace, week_of(now - 2 * WEEK)), weeks_ago)
    await site.count(site.job("a", now))
    net["status"] = {"cost": "14", "topTierCost": "42"}
    bodies = {"bandwidthpools": [net], "powerpools": [rack]}
    manager, leadership = Mock(bodies=bodies.get, on_gone={}), Mock()
    leadership.scope.lease = f"{namespace}/kubepace"
    informers = Informers(site.kube, cluster_wide=False)
    sampling = sampler.Sampler(site.store, informers, manager, leadership)
    site.start(site.store.sweep(LEADING))
    site.start(sampling.run(LEADING))

    async def today():
        return (await site.report(now)).days[-1]

    day = await eventually(today, lambda day: day.nodes and day.nodes.without_kubepace)
    assert [(each.cost, each.top_tier_cost) for each in day.bandwidth] == [(4, 12)]
    assert [(each.pool, each.hours_off) for each in day.power] == [("rack", 2.5)]
    assert 0 < day.nodes.used == day.nodes.hours_observed < day.nodes.without_kubepace

    bodies["bandwidthpools"] = []
    manager.on_gone["bandwidthpools"](net | {"status": {"cost": "15", "topTierCost": "45"}})
    await eventually(today, lambda day: day.bandwidth[0].cost == 5)
    sampling.stand_down()
