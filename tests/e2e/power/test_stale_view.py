"""Nothing is stopped from a view of the pods that may be out of date."""

import threading

import pytest

from tests.e2e.power.scenario_rack import NEVER, ScenarioRack
from tests.e2e.power.shared_rack import open_shared_rack
from tests.support.loopback import Answer

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]


def test_nothing_stops_while_the_watch_of_pods_fails(tmp_path):
    is_broken, refused = threading.Event(), []

    def intercept(request):
        """Lists still work, so the fresh read before a stop would let it through."""
        if is_broken.is_set() and request.path == "/api/v1/pods" and "watch=" in request.target:
            refused.append(request)
            return Answer({"kind": "Status", "code": 500, "message": "broken"}, 500)
        return None

    with open_shared_rack(tmp_path, 1, intercept) as shared:
        rack = ScenarioRack(shared, "rack", ["node2"])
        rack.create_pool(idleAfter=NEVER)
        rack.wait_state("node2", "Idle")
        is_broken.set()
        assert "pods" in rack.wait_condition("powerpools", "rack", "Blind")["message"]
        rack.edit_pool(idleAfter="1s")
        assert rack.order("node2", "PowerOff")["reason"] == "Blind"
        enough = len(refused) + 4
        rack.wait(lambda: len(refused) >= enough, "several more attempts to watch")
        assert "Stopping" not in rack.reasons("node2")
        assert rack.commands("node2") == []

        is_broken.clear()
        rack.wait_condition("powerpools", "rack", "Blind", truth="False")
        rack.wait_asleep("node2")
