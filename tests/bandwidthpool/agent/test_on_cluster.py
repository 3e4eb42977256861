"""The agent as a process on a real node, with only the rights that it is documented to need."""

import time
import urllib.request
from datetime import datetime

import pytest

from kubepace.api.bandwidthreport import HEARTBEAT_SECONDS
from kubepace.sandbox import throwaway_cluster
from tests.bandwidthpool.agent.node import sh
from tests.bandwidthpool.agent.pools import LABELS, Site
from tests.support.agent import Agent, qdiscs
from tests.support.fixtures import install_crds
from tests.support.iperf import load_iperf_image, measure, server_pod
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = pytest.mark.sandbox


def wait_until_clean(site):
    def left():
        return qdiscs(site.cluster, site.node)

    wait_for(lambda: not left(), "the clean-up", 15, left)


def delete_ifb(site):
    before = qdiscs(site.cluster, site.node)
    [ifb] = (each.removeprefix("ifb ") for each in before if each.startswith("ifb "))
    with site.cluster.node_network(site.node):
        sh(f"ip link delete {ifb}")
    wait_for(lambda: qdiscs(site.cluster, site.node) == before, "the repair", 5)


def test_a_pod_is_shaped_from_its_order_until_the_pool_is_deleted(site, agent):
    site.add_pool("20M")
    site.add_pod(server_pod("web", LABELS))
    site.add_pod(server_pod("host", LABELS, hostNetwork=True))
    first = site.reported("web", rate="20M", group="workers")
    assert "rate" not in site.reported("host", reason="HostNetwork")
    assert site.report()["status"]["shaped"] == 1
    assert site.report()["metadata"]["ownerReferences"][0]["kind"] == "Node"

    shaped = qdiscs(site.cluster, site.node)
    assert agent.stop() == 0
    assert qdiscs(site.cluster, site.node) == shaped
    beat = site.report()["status"]["heartbeatAt"]
    time.sleep(1)  # Times are in whole seconds.
    agent.start()
    wait_for(lambda: site.report()["status"]["heartbeatAt"] > beat, "a new report")
    assert "Restoring" not in agent.log
    delete_ifb(site)
    assert site.reported("web") == first

    site.order("50M")
    assert site.reported("web", rate="50M")["since"] > first["since"]

    # The API server cannot check the keys of a selector.
    groups = [{"name": "workers", "selector": {"matchLabels": {"not a key": "x"}}}]
    site.space.edit("pool", "bandwidthpools", groups=groups)
    wait_for(lambda: "cannot be read" in agent.log, "the warning")
    delete_ifb(site)
    site.reported("web", rate="50M")

    site.space.delete("bandwidthpools", "pool")
    wait_until_clean(site)
    wait_for(lambda: site.report()["status"]["pods"] == [], "an empty report")


def test_what_left_while_the_agent_was_down_is_cleaned_up(site, agent):
    site.add_pool("20M")
    for name in ("leaves", "goes"):
        site.add_pod(server_pod(name, LABELS))
        site.reported(name, rate="20M")
    agent.kill()
    site.kubectl("label", "pod", "leaves", "app-")
    site.kubectl("delete", "pod", "goes")
    assert qdiscs(site.cluster, site.node)
    agent.start()
    wait_until_clean(site)


@pytest.mark.e2e
def test_a_real_pod_gets_its_rate_before_and_after_a_live_change(site, agent):
    site.add_pool("20M")
    address = site.add_pod(server_pod("web", LABELS))
    for megabits in (20, 100):
        site.order(f"{megabits}M")
        site.reported("web", rate=f"{megabits}M")
        for direction in ("in", "out"):
            assert 0.9 <= measure(address, direction, 2) / (megabits * 1e6) <= 1.05
    assert site.space.find("pods", "web")["status"]["containerStatuses"][0]["restartCount"] == 0


@pytest.mark.e2e
def test_an_idle_agent_keeps_its_heartbeat(site, agent):
    def beat():
        return datetime.fromisoformat(wait_for(site.report, "a report")["status"]["heartbeatAt"])

    first = beat()
    wait_for(lambda: beat() > first, "a heartbeat", HEARTBEAT_SECONDS)


@pytest.mark.e2e
def test_limits_stand_and_are_repaired_while_the_api_server_is_away(tmp_path):
    with throwaway_cluster() as cluster, cluster.network():
        site = Site(cluster, Space(install_crds(cluster)))
        load_iperf_image(cluster)
        site.add_pool("20M")
        address = site.add_pod(server_pod("web", LABELS))
        agent = Agent(cluster, tmp_path, site.node, "--health-port=8081")
        with agent:
            first = site.reported("web", rate="20M")
            cluster.stop_api_server()
            delete_ifb(site)
            agent.kill()
            agent.start()
            wait_for(lambda: "Keeping the limits" in agent.log, "the warning")
            delete_ifb(site)
            assert 18e6 <= measure(address, "out", 2) <= 21e6
            with cluster.node_network(site.node):
                direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                assert direct.open("http://127.0.0.1:8081/healthz", timeout=5).status == 200
            cluster.start_api_server()
            beat = site.report()["status"]["heartbeatAt"]
            wait_for(lambda: site.report()["status"]["heartbeatAt"] > beat, "a new report")
            assert site.reported("web") == first
