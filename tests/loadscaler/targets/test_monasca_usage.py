"""The samples of a Marathon app's tasks, from real Monasca."""

import time

import pytest

from kubepace.loadscaler.policy.snapshot import Amounts
from tests.support.frameworks import connections, marathon_app
from tests.support.mesos import mesos_site
from tests.support.mesos.scaled import onlooker, samples
from tests.support.monasca.stack import measurement

METRICS = ("container.cpu.user_time", "container.cpu.system_time", "container.mem.rss")


@pytest.fixture
def site(monasca):
    with mesos_site(agents=2, agent_cpus=0.2) as site:
        site.pool.agents[0].hostname, site.pool.agents[1].hostname = "shared", "single"
        yield site


@pytest.fixture
async def app(site, monasca, name, tmp_path):
    """Two tasks on one host and a third on another, which have all run for a minute."""
    site.marathon.add(marathon_app(name, instances=3))
    granted = monasca.connection | {"grants": [{"namespace": "team"}]}
    with onlooker(connections(site, tmp_path) | {"monasca": granted}) as looking:
        looking.aim(name)
        await looking.settled(3)
        for task in site.tasks(name):
            task.history[0] = ("TASK_RUNNING", time.time() - 60)
        # Forgets that it saw them start.
        looking.subscriber.close()
        yield looking


def rounds(by_age, **dimensions):
    """Each round has user ticks, system ticks and bytes, or only the first of those."""
    now = int(time.time())
    return [
        measurement(metric, now - age, value, **dimensions)
        for age, values in by_age.items()
        for metric, value in zip(METRICS, values, strict=False)
    ]


def used(view):
    return [sample and sample.used for sample in samples(view).values()]


async def test_containers_named_after_their_tasks_need_no_dimensions(site, monasca, app, name):
    steady, reset, early = (task.id for task in site.tasks(name))
    monasca.store(
        rounds({30: (100, 0, 1), 20: (500, 100, 2048), 10: (900,)}, name=steady)
        + rounds({30: (900, 0, 1), 20: (100, 0, 1)}, name=reset)
        + rounds({90: (100, 0, 1), 20: (200, 0, 1)}, name=early)
    )
    app.aim(name, usage="monasca")
    view = await app.until(lambda view: any(used(view)))
    assert used(view) == [Amounts(0.5, 2048), None, None]
    assert (view.metrics_error, view.fleet.stale_after) == (None, 120)


async def test_other_containers_are_tied_only_where_a_host_has_one_task(monasca, app, name):
    app.aim(name, usage="monasca", dimensions={"image": name})
    assert "no recent series" in (await app.until(lambda view: view.metrics_error)).metrics_error
    growing = {30: (100, 0), 20: (300, 0)}
    monasca.store(
        rounds(growing, image=name, name="mesos-a", hostname="shared")
        + rounds(growing, image=name, name="mesos-b", hostname="shared")
        + rounds(growing, image=name, name="mesos-c", hostname="single")
        + rounds(growing, image="other", name="mesos-d", hostname="single")
    )
    view = await app.until(lambda view: any(used(view)))
    assert used(view) == [None, None, Amounts(0.2, None)]
    assert "cannot be matched" in view.metrics_error
