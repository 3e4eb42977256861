"""A killed operator, or a Slurm that cannot be read or relied on, strands no node."""

import json
import threading
from contextlib import ExitStack

import pytest

from tests.e2e.power.scenario_rack import NEVER
from tests.e2e.power.slurm_rack import SlurmRack, open_site
from tests.support.api_proxy import api_server
from tests.support.loopback import Answer

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

NODES = ["n1", "n2", "n3"]
# Cleared leads to Ordered within one decision, so losing that write is the kill at Cleared.
STOP = [("Idle", step) for step in ("Tainting", "Settling", "Checking")]
STOP += [("PoweringOff", "Ordered"), ("PoweringOff", "Sent"), ("Off", None)]
# A node is resumed only after it has been stored as Idle.
START = [("PoweringOn", "Ordered"), ("PoweringOn", "Sent"), ("Idle", None)]


class Killer:
    """Kills the operator as it writes each of some steps to the PowerNode n1.

    If the write is stored, the step's action has not begun. If it is lost, the action of the step
    before has been done, and nothing records that.
    """

    def __init__(self, is_stored):
        self.rack, self._is_stored, self._steps = None, is_stored, []
        # An operator that is killed while `start` waits for it would count as having crashed.
        self._has_started = threading.Event()
        self._has_started.set()

    def __call__(self, request):
        if not (self._steps and request.path.endswith("/powernodes/n1/status")):
            return None
        status = json.loads(request.body)[-1]["value"]
        if (status.get("state"), status.get("step")) != self._steps[0]:
            return None
        self._has_started.wait(60)
        if self._is_stored:
            answer = api_server(self.rack.api)(request)
            if answer.status != 200:
                return answer
        del self._steps[0]
        self.rack.operator.process.kill()
        return Answer(status=503)

    def kill_at(self, steps, cause):
        """Returns what `cause` does, once the operator has been restarted after each step."""
        operator, self._steps = self.rack.operator, list(steps)
        result = cause()
        for step in steps:
            self.rack.wait(lambda: operator.process.poll() is not None, f"the kill at {step}")
            if self._is_stored:
                status = self.rack.status("powernodes", "n1")
                assert (status["state"], status.get("step")) == step
            self._has_started.clear()
            operator.start()
            self._has_started.set()
        return result


@pytest.mark.parametrize("write", ["stored", "lost"])
def test_real_slurm_operator_killed_at_each_step_strands_no_node(tmp_path, write):
    killer = Killer(is_stored=write == "stored")
    with open_site(tmp_path, {"rack": NODES}, intercept=killer) as site:
        rack = killer.rack = SlurmRack(site, "rack")
        killer.kill_at(STOP, rack.create_pool)
        rack.wait_asleep(*NODES)

        job = killer.kill_at(START, lambda: rack.submit("-w n1"))
        rack.wait_started(job)
        assert [rack.commands(node) for node in NODES] == [["soft", "on"], ["soft"], ["soft"]]
        job.finish()
        rack.wait_asleep(*NODES)

        killer.kill_at(START[:1], rack.delete_pool)
        rack.wait_deleted()
        assert [rack.slurm.state(node)[1] for node in NODES] == ["none"] * 3
        job = rack.submit("-N 3")
        assert rack.wait_started(job)[1] == NODES
        job.finish()


def test_real_slurm_that_is_silent_or_garbled_has_nothing_stopped(tmp_path):
    with open_site(tmp_path, {"rack": NODES}) as site:
        rack = SlurmRack(site, "rack")
        slurm = rack.slurm
        rack.create_pool(idleAfter=NEVER, check={"connection": "check"})
        for node, fault in ("n1", slurm.frozen()), ("n2", slurm.garbling("squeue*")):
            rack.wait_state(node, "Idle")
            # The fault begins at the last moment, when the node is drained and known to be idle.
            with ExitStack() as faults:
                with slurm.holding(f": check {node}") as is_held:
                    rack.order(node, "PowerOff")
                    rack.wait(is_held, "the check")
                    faults.enter_context(fault)
                blind = rack.wait_condition("powerpools", "rack", "Blind")
                assert "connection slurm" in blind["message"]
                rack.wait_decision(node, "StopCalledOff")
                assert rack.order("n3", "PowerOff")["reason"] == "Blind"
            rack.wait_condition("powerpools", "rack", "Blind", truth="False")
            rack.wait_resumed(node)
        assert [rack.commands(node) for node in NODES] == [[], [], []]
        rack.order("n3", "PowerOff")
        rack.wait_asleep("n3")


def test_real_slurm_with_its_own_power_saving_is_refused(tmp_path):
    saving = ["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "SuspendTime=3600"]
    partitions = {"saved": ["n1", "n2"], "excluded": ["n3"]}
    with open_site(tmp_path, partitions, [*saving, "SuspendExcNodes=n3"]) as site:
        saved, excluded = (SlurmRack(site, name) for name in partitions)
        saved.create_pool()
        refusal = saved.wait_condition("powerpools", "saved", "Stalled", "ManagedElsewhere")
        assert "SuspendExcNodes" in refusal["message"]
        excluded.create_pool()
        excluded.wait_asleep("n3")
        for node in saved.nodes:
            assert (saved.commands(node), site.slurm.state(node)) == ([], ({"IDLE"}, "none"))
        saved.delete_pool()
        saved.wait_deleted()
