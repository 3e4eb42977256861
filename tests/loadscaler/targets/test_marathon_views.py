"""What a LoadScaler sees of a Marathon app."""

import threading
import time

import pytest

from kubepace.clients.mesos import ContainerSample
from kubepace.common.errors import TerminalError, UnobservedError
from kubepace.loadscaler.policy.snapshot import Amounts, Sample
from kubepace.loadscaler.targets.marathon import sample_of
from tests.support.frameworks import marathon_app
from tests.support.loopback import Answer
from tests.support.mesos import burn_command
from tests.support.mesos.scaled import samples
from tests.support.mesos.service import reply


def are_sampled(count):
    return lambda view: sum(map(bool, samples(view).values())) == count


async def test_a_real_process_is_sampled_and_its_samples_wake_nobody(two_agents, web):
    two_agents.marathon.add(marathon_app("web", burn_command(60), cpus=0.2))
    await web.settled(1)
    view = await web.until(lambda v: any(s and s.used.cores for s in samples(v).values()))
    (replica,), (task,) = view.fleet.replicas, two_agents.tasks("web")
    assert (replica.name, replica.allocation) == (task.id, Amounts(0.2, 32 * 2**20))
    assert replica.sample.used.cores < 1
    assert 2**19 < replica.sample.used.memory_bytes < 2**26
    assert (view.fleet.count, view.chooses_replica, view.metrics_error) == (1, True, None)
    wakes = web.wakes
    await web.until(lambda later: samples(later)[task.id].at > replica.sample.at)
    assert web.wakes == wakes


async def test_a_silent_agent_keeps_its_last_sample_and_holds_up_no_other(two_agents, web):
    two_agents.marathon.add(marathon_app("web", cpus=0.3, instances=2))
    await web.until(are_sampled(2))
    silent, other = (agent.agent.tasks[0].id for agent in two_agents.agents)
    speak = threading.Event()
    two_agents.agents[0].intercept = lambda _, real: speak.wait(30) and real()
    try:
        view = await web.until(lambda view: view.metrics_error)
    finally:
        speak.set()
    assert samples(view)[silent].at < samples(view)[other].at


async def test_an_agent_that_reports_no_memory_is_said_to(two_agents, web):
    def cpu_alone(*_):
        figures = {"cpus_user_time_secs": 1, "cpus_system_time_secs": 1, "timestamp": time.time()}
        found = [{"executor_id": t.id, "statistics": figures} for t in two_agents.tasks("web")]
        return reply(found)

    two_agents.agents[0].intercept = cpu_alone
    two_agents.marathon.add(marathon_app("web"))
    view = await web.until(are_sampled(1))
    assert view.fleet.replicas[0].sample.used == Amounts(0, None)
    assert "no memory use" in view.metrics_error


@pytest.mark.parametrize(
    ("old", "new", "used"),
    [
        (ContainerSample(10, 1, 5), ContainerSample(14, 3, 7), Amounts(0.5, 7)),
        (ContainerSample(10, 1, 5), ContainerSample(14, 1), Amounts(0, None)),
        (ContainerSample(10, None, 5), ContainerSample(14, 3, 7), Amounts(None, 7)),
        (ContainerSample(10, 3, 5), ContainerSample(14, 1, 7), None),
        (ContainerSample(10), ContainerSample(14), None),
    ],
)
def test_a_reset_or_an_absent_figure_is_never_zero(old, new, used):
    assert sample_of([old, new], 30) == (used and Sample(10, 14, used))


def test_a_sample_covers_the_time_between_two_reconciles_however_fast_the_polls():
    readings = [ContainerSample(at, at / 2, at) for at in range(20)]
    assert sample_of(readings, 30) == Sample(9, 19, Amounts(0.5, 19))
    assert sample_of(readings[::6], 30) == Sample(6, 18, Amounts(0.5, 18))
    readings[16] = ContainerSample(16, 0)
    assert sample_of(readings, 30) is None


def test_no_sample_spans_an_outage():
    before, after = (
        [ContainerSample(0, 0), ContainerSample(5, 5)],
        [ContainerSample(200, 200), ContainerSample(205, 201)],
    )
    assert sample_of(before + after[:1], 30) is None
    assert sample_of(before + after, 30) == Sample(200, 205, Amounts(0.2, None))


async def test_a_task_counts_once_it_passes_its_checks(two_agents, web):
    checks = {"healthChecks": [{"protocol": "TCP"}], "readinessChecks": [{"path": "/"}]}
    two_agents.marathon.add(marathon_app("web", instances=4, **checks))
    view = await web.until(lambda view: view.fleet.expendable == 4)
    assert not view.fleet.replicas
    assert two_agents.marathon.app("web")["deployments"][0]["id"] in view.busy_with
    results = [(True, True), (False, True), (True, False), (True, None)]
    with two_agents.pool.lock:
        for task, result in zip(two_agents.tasks("web"), results, strict=True):
            task.is_healthy, task.is_ready = result
    later = await web.until(are_sampled(1))
    (replica,) = later.fleet.replicas
    assert (replica.name, later.fleet.expendable) == (two_agents.tasks("web")[0].id, 3)
    assert replica.sample.since >= view.read_at


async def test_a_missing_app_is_a_terminal_error_until_it_appears_but_no_outage_is(two_agents, web):
    assert isinstance(await web.observe(), UnobservedError)
    assert (await web.until(kind=TerminalError)).why.reason == "TargetNotFound"
    two_agents.marathon.add(marathon_app("web", instances=0))
    assert (await web.until()).fleet.count == 0
    two_agents.marathon.intercept = lambda *_: Answer(b"no such page", 404)
    await web.until(kind=UnobservedError)


async def test_no_memory_is_an_error_only_where_a_threshold_names_memory(two_agents, web):
    two_agents.marathon.add(marathon_app("web", mem=0))
    assert (await web.until(kind=TerminalError)).why.reason == "NoRequests"
    web.aim("/web", scaleUp={"cpuPercent": 75}, scaleDown={"cpuPercent": 5})
    assert (await web.settled(1)).fleet.replicas[0].allocation == Amounts(0.1, None)
