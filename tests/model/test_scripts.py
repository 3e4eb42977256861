"""Orders of events that matter, and that a short random search may not come upon."""

import pytest

from kubepace.api.names import EVICTION_MARKS
from tests.model import test_interleavings
from tests.model.cluster import requested
from tests.model.link import WRITE_FAULTS
from tests.model.referee import outcome_of
from tests.support.manifests import job_spec


def spec(deadline="400s", iterations=1, work=test_interleavings.ESTIMATE):
    container = {"name": "main", "image": "work", "command": [str(work)]}
    return {
        "deadline": deadline,
        "cpu": {"min": "50m", "max": "2"},
        "work": {"cpuSeconds": test_interleavings.ESTIMATE, "iterations": iterations},
        "onMiss": "Continue",
        "job": job_spec(container, ttlSecondsAfterFinished=0),
    }


@pytest.fixture
def machine():
    started = test_interleavings.Interleavings()
    yield started
    started.world.kill()


def ending(machine):
    machine.settle()
    phase, _, iterations, _, reason = outcome_of(machine.api.get("deadlinejobs", "a")["status"])
    return phase, iterations, reason


def test_a_deadline_that_was_moved_up_during_an_outage_is_met(machine):
    machine.submit_anew("a", spec("900s"), pause=10)
    machine.lose_api_server(20, pause=2)
    machine.edit("a", {"deadline": "150s"}, pause=20)
    assert ending(machine) == ("Succeeded", 1, "OnTime")


def test_a_later_deadline_shrinks_nothing_while_samples_are_stale(machine):
    machine.submit_anew("a", spec("300s"), pause=20)
    machine.lose_samples(frozen=True, seconds=50)
    machine.edit("a", {"deadline": "900s"}, pause=30)
    assert ending(machine) == ("Succeeded", 1, "OnTime")


def test_a_successor_with_an_old_view_starts_nothing_again(machine):
    machine.submit_anew("a", spec("60s", iterations=2, work=5), pause=50)
    assert machine.api.items("jobs") == []
    machine.restart(down=2, versions_behind=machine.api.version - 1, pause=10)
    assert ending(machine) == ("Succeeded", 2, "OnTime")


def test_a_job_that_ends_while_the_operator_is_down_is_not_lost(machine):
    machine.submit_anew("a", spec(work=5), pause=4)
    machine.restart(down=100, versions_behind=0, pause=2)
    assert ending(machine) == ("Succeeded", 1, "OnTime")


@pytest.mark.parametrize("fault", WRITE_FAULTS)
@pytest.mark.parametrize("edit", [{"suspend": True}, {"mode": "Recommend"}], ids=str)
def test_a_restore_is_completed_whatever_befalls_its_writes(machine, edit, fault):
    paced = spec("900s")
    paced["job"]["template"]["spec"]["containers"][0] |= {
        "command": ["400"],
        "resources": {"requests": {"cpu": "1"}},
    }
    machine.submit_anew("a", paced, pause=6)
    [pod] = machine.api.items("pods")
    assert requested(pod) < 1
    assert pod["metadata"]["annotations"].items() >= EVICTION_MARKS.items()
    machine.fail_writes("pods", [fault] * 3)
    machine.edit("a", edit, pause=2)
    machine.restart(down=4, versions_behind=0, pause=120)
    [pod] = machine.api.items("pods")
    assert (requested(pod), pod["metadata"]["annotations"]) == (1, {})
