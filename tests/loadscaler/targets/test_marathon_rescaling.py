"""How a LoadScaler changes the count of a Marathon app."""

import pytest

from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.loadscaler.policy.snapshot import Rescale
from tests.support.frameworks import changes, marathon_app, states
from tests.support.loopback import Answer
from tests.support.mesos.scaled import samples
from tests.support.waiting import until


@pytest.fixture
def site(two_agents):
    return two_agents


async def unlocked(site):
    """An app stays locked for a moment after its deployment."""
    await until(lambda: not site.marathon.scheduler.locks_on("/web"))


async def start(site, web, instances, **app):
    site.marathon.add(marathon_app("web", instances=instances, **app))
    view = await web.settled(instances)
    await unlocked(site)
    return view


def calls(site):
    return [(each.method, each.target, each.json()) for each in changes(site.marathon)]


async def test_up_sends_the_count_alone_and_restarts_nothing(site, web):
    await web.rescale(await start(site, web, 1), 3)
    assert (await web.settled(3)).fleet.count == 3
    assert calls(site) == [("PATCH", "/v2/apps/web", {"instances": 3})]
    assert states(site.tasks("web")) == ["RUNNING"] * 3


async def test_down_takes_the_unhealthy_and_the_chosen_in_one_call(site, web):
    stubborn = {"cmd": "trap '' TERM; sleep 600", "taskKillGracePeriodSeconds": 600}
    site.marathon.add(marathon_app("web", instances=3, healthChecks=[{}]) | stubborn)
    await web.until(lambda view: view.fleet.expendable == 3)
    chosen, sick, kept = site.tasks("web")
    chosen.is_healthy = sick.is_healthy = kept.is_healthy = True
    await unlocked(site)
    sick.is_healthy = False
    view = await web.settled(2)
    assert view.fleet.expendable == 1
    await web.rescale(view, 1, chosen.id)
    assert calls(site) == [("POST", "/v2/tasks/delete?scale=true", {"ids": [sick.id, chosen.id]})]
    # Marathon still shows all three as running.
    view = await web.until(lambda view: view.fleet.count == 1)
    assert (list(samples(view)), view.fleet.expendable) == ([kept.id], 0)


async def test_instances_without_a_task_are_dropped_by_number(site, web):
    await start(site, web, 1)
    with site.pool.lock:
        for agent in site.pool.agents:
            agent.cpus = 0
        site.marathon.add(marathon_app("web", instances=4))
        site.marathon.scheduler.claim("/web", force=True)
    view = await web.until(lambda view: view.fleet.count == 4)
    assert view.fleet.expendable == 0
    await web.rescale(view, 2, *samples(view))
    assert calls(site) == [("PATCH", "/v2/apps/web", {"instances": 2})]


async def test_nothing_is_sent_from_a_view_that_no_longer_holds(site, web):
    view = await start(site, web, 2)
    stale = {
        "asks for 2": Rescale(view.uid, 3, 4),
        "has ended since": Rescale(view.uid, 2, 1, ("web.instance-gone._app.1",)),
        "has become ready": Rescale(view.uid, 2, 1),
        "target has changed": Rescale("marathon:/web2", 2, 3),
    }
    for words, change in stale.items():
        with pytest.raises(NotSentError, match=words):
            await web.target.rescale(web.scaler, change)
    assert not calls(site)


async def test_a_refusal_is_sure_and_a_lost_answer_is_not(site, web):
    view = await start(site, web, 2)
    with site.marathon.lock("web"):
        for change in ((3,), (1, view.fleet.replicas[0].name)):
            with pytest.raises(NotSentError, match="409: App is locked"):
                await web.rescale(view, *change)
    assert site.marathon.app("web")["instances"] == 2

    lost = Answer(status=504)
    site.marathon.intercept = lambda call, real: real() if call.method == "GET" else lost
    with pytest.raises(TransientError) as raised:
        await web.rescale(view, 3)
    assert not isinstance(raised.value, NotSentError)
    site.marathon.intercept = lambda *_: lost
    with pytest.raises(NotSentError):
        await web.rescale(view, 3)


@pytest.mark.parametrize(
    ("app_id", "usage", "reason"),
    [
        ("/other", "mesos", "NameNotGranted"),
        ("/web", "unknown", "ConnectionNotGranted"),
        ("/web", "chronos", "WrongConnectionType"),
    ],
)
async def test_grants_hold_for_reads_and_actions(site, web, app_id, usage, reason):
    web.aim(app_id, usage=usage)
    assert (await web.observe()).why.reason == reason
    with pytest.raises(TerminalError):
        await web.target.rescale(web.scaler, Rescale(f"marathon:{app_id}", 1, 2))
    assert not site.marathon.requests
