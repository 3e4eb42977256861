"""The real operator switches the Mesos stand-ins over IPMI, through `examples/mesos-manager.py`."""

import time
from contextlib import ExitStack

import pytest

from kubepace.sandbox import throwaway_cluster
from tests.support.bmc import ipmi_sim
from tests.support.frameworks import marathon_app, states
from tests.support.mesos.managed import AgentChassis, managed_site
from tests.support.operator import Operator
from tests.support.rack import Rack

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

IDLE_AFTER = 4


@pytest.fixture
def rack(tmp_path):
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster())
        cleanup.enter_context(cluster.network())
        rack = Rack(cluster, cleanup)
        site = rack.site = cleanup.enter_context(managed_site(tmp_path, agents=2))
        rack.chassis = {name: AgentChassis(agent) for name, agent in site.hosts.items()}
        rack.bmcs = {n: cleanup.enter_context(ipmi_sim(each)) for n, each in rack.chassis.items()}
        settings = {"power": {"period": 2}, "connections": {"mesos": site.connection}}
        rack.operator = Operator(cluster, tmp_path, settings=settings)
        cleanup.callback(rack.operator.stop)
        rack.operator.start()
        yield rack
    assert "Traceback" not in rack.operator.log, rack.operator.log


def test_idle_agents_go_off_and_a_queued_app_wakes_one(rack):
    site, busy, spare = rack.site, rack.chassis["agent1"], rack.chassis["agent2"]
    site.marathon.add(marathon_app("first", cpus=1.5))
    rack.wait(lambda: site.tasks("first"), "the first task")
    rack.create_pool(manager={"connection": "mesos"}, idleAfter=f"{IDLE_AFTER}s")
    rack.wait_state("agent2", "Off")
    assert (spare.commands, spare.was_deactivated) == (["soft"], [True])

    site.marathon.add(marathon_app("second", cpus=1.5))
    [task] = rack.wait(lambda: site.tasks("second"), "the second task")
    assert task.host == "agent2"
    assert "/second" in rack.wait_state("agent2", "Used")["decisions"][2]["message"]

    # The agent is idle, and the pool knows it, when the master falls silent.
    rack.edit("powerpools", "rack", idleAfter="1h")
    with site.pool.lock:
        site.marathon.scheduler.deploy("/second", None, force=True)
    rack.wait_state("agent2", "Idle")
    site.standby.leader = None
    assert "503" in rack.wait_condition("powerpools", "rack", "Blind")["message"]
    rack.edit("powerpools", "rack", idleAfter=f"{IDLE_AFTER}s")
    time.sleep(3 * IDLE_AFTER)
    assert spare.commands == ["soft", "on"]
    site.standby.leader = site.master
    rack.wait_state("agent2", "Off")

    rack.api.call("DELETE", "powerpools", name="rack")
    rack.wait(lambda: not rack.find("powerpools", "rack"), "the pool to go")
    assert all(agent.is_active for agent in site.hosts.values())
    assert not list(site.marks.glob("*.json"))
    assert (busy.commands, states(site.tasks("first"))) == ([], ["RUNNING"])
