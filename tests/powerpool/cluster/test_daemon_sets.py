"""What a DaemonSet asks of a node, and which nodes its update waits for."""

import pytest

from kubepace.api.units import format_time
from kubepace.scheduling.fit import Taint, tolerates
from tests.support.cluster_objects import BORN, metadata, node, owned_by, pod, view_of

POWER_OFF = {"key": "kubepace.io/power-off", "effect": "NoSchedule"}
NODES = [node("n1"), node("n2", taints=[POWER_OFF])]
ROLLOUT = ("team/logs@5",)


def daemon_set(updated=0, observed=5, strategy="RollingUpdate", **spec):
    containers = [{"name": "main", "resources": {"limits": {"cpu": "250m"}}}]
    annotations = {"deprecated.daemonset.template.generation": "2"}
    counts = {"updatedNumberScheduled": updated, "desiredNumberScheduled": 2}
    return {
        "metadata": metadata("logs", generation=5, annotations=annotations),
        "spec": {
            "updateStrategy": {"type": strategy},
            "template": {"spec": {"containers": containers} | spec},
        },
        "status": counts | {"observedGeneration": observed},
    }


def daemon(on, generation, phase="Running", owner="logs", **meta):
    meta |= owned_by("DaemonSet", uid=owner) | {"labels": {"pod-template-generation": generation}}
    return pod(f"logs-{on}", meta, {"phase": phase}, nodeName=on)


def rollouts(*pods, **parts):
    return view_of(*pods, nodes=NODES, daemon_sets=[daemon_set(**parts)]).rollouts


def test_its_pod_is_as_the_controller_and_the_api_server_will_make_it():
    plain, hosted = view_of(daemon_sets=[daemon_set(), daemon_set(hostNetwork=True)]).daemons
    assert plain.requests == (("cpu", 250), ("pods", 1))
    cordon, no_network = (
        [Taint(f"node.kubernetes.io/{name}", "", "NoSchedule")]
        for name in ("unschedulable", "network-unavailable")
    )
    assert tolerates(plain.tolerations, cordon)
    assert not tolerates(plain.tolerations, no_network)
    assert tolerates(hosted.tolerations, no_network)


@pytest.mark.parametrize(
    "asleep",
    [
        daemon("n2", "1"),
        daemon("n2", "2", "Pending"),
        daemon("n2", "2", deletionTimestamp=format_time(BORN)),
    ],
)
def test_an_update_waits_for_a_pod_that_is_old_unstarted_or_terminating(asleep):
    assert rollouts(daemon("n1", "1"), asleep) == {"n1": ROLLOUT, "n2": ROLLOUT}


def test_it_does_not_wait_for_a_node_that_has_the_new_pod():
    assert rollouts(daemon("n1", "1"), daemon("n2", "2")) == {"n1": ROLLOUT}


def test_a_missing_pod_is_waited_for_only_if_it_tolerates_our_taint():
    pods = daemon("n1", "1"), daemon("n2", "1", owner="another")
    assert "n2" not in rollouts(*pods)
    assert "n2" in rollouts(*pods, tolerations=[{"operator": "Exists"}])


@pytest.mark.parametrize("parts", [{"updated": 2}, {"strategy": "OnDelete"}, {"observed": 4}])
def test_without_a_rolling_update_nothing_is_waited_for(parts):
    assert rollouts(daemon("n1", "2"), daemon("n2", "1"), **parts) == {}


def test_counts_that_lag_because_a_node_has_joined_are_no_update():
    assert rollouts(daemon("n2", "2", "Pending"), updated=1) == {}
