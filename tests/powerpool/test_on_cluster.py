"""A real kubelet is stopped and woken over IPMI."""

import pytest

from tests.support.rack import open_rack

pytestmark = pytest.mark.sandbox


def test_an_idle_node_goes_off_and_a_pending_pod_wakes_it(tmp_path):
    with open_rack(tmp_path, nodes=2) as rack:
        rack.create_pool(idleAfter="5s", watts={"idle": 200, "standby": 10})
        asleep = rack.wait_state("node2", "Off")
        assert not rack.cluster.is_powered("node2")
        assert rack.taints("node2") == {"kubepace.io/power-off"}
        assert asleep["remembered"]["allocatable"]["cpu"] > 0

        rack.start_pod("work", only_on="node2")
        assert rack.wait_running("work")["spec"]["nodeName"] == "node2"
        awake = rack.wait_state("node2", "Used")
        assert rack.chassis["node2"].commands == ["soft", "on"]
        assert rack.reasons("node2") == ["Stopping", "PoweredOff", "PoweringOn", "PoweredOn"]
        assert f"{rack.space.name}/work" in awake["decisions"][2]["message"]
        events = rack.api.call("GET", "events", "default")["items"]
        about_it = {e["reason"] for e in events if e["involvedObject"]["kind"] == "PowerNode"}
        assert about_it >= {"Stopping", "PoweringOn"}

        rack.space.delete("pods", "work")
        rack.wait_state("node2", "Off")
        rack.api.call("DELETE", "powerpools", name="rack")
        rack.wait(lambda: not rack.find("powerpools", "rack"), "the pool to go")
        assert rack.cluster.is_powered("node2")
        assert rack.taints("node2") == set()
        assert rack.find("powernodes", "node2") is None
