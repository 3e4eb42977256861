"""What a node that sleeps under our taint does to the updates of real DaemonSets."""

import asyncio

import pytest

from kubepace.powerpool.policy.snapshot import OwnTaints
from kubepace.sandbox import throwaway_cluster
from tests.support.api import Api
from tests.support.cluster_power import cluster_access
from tests.support.manifests import pod_spec, sleeper
from tests.support.space import Space

TOLERATIONS = {"plain": [], "tolerant": [{"operator": "Exists"}]}


def template(name, seconds):
    spec = pod_spec(sleeper(seconds), restartPolicy="Always", tolerations=TOLERATIONS[name])
    return {
        "metadata": {"labels": {"app": name}},
        "spec": spec | {"terminationGracePeriodSeconds": 1},
    }


def counts(space, name):
    """Updated, available and desired."""
    item = space.find("daemonsets", name)
    fields = "updatedNumberScheduled", "numberAvailable", "desiredNumberScheduled"
    is_current = item["status"].get("observedGeneration") == item["metadata"]["generation"]
    return is_current and tuple(item["status"].get(field, 0) for field in fields)


async def sleep_through_an_update(cluster):
    space = Space(Api(cluster.kubeconfig))
    for name in TOLERATIONS:
        selector = {"matchLabels": {"app": name}}
        space.create(
            "daemonsets", name, spec={"selector": selector, "template": template(name, 900)}
        )

    def all_at(**wanted):
        return lambda _view: all(counts(space, name) == wanted[name] for name in TOLERATIONS)

    async with cluster_access(cluster.kubeconfig) as access:
        await access.view(all_at(plain=(2, 2, 2), tolerant=(2, 2, 2)))
        await access.heartbeat("node2", lambda beat: beat.alive_after)
        await access.actor.set_taints("node2", OwnTaints(power_off=True))
        assert await access.actor.why_not_stop("node2") is None
        cluster.power_off("node2")
        await access.heartbeat("node2", lambda beat: beat.silent_for > 15)
        assert (await access.observe()).nodes["node2"].is_ready
        asleep = await access.view(all_at(plain=(1, 1, 1), tolerant=(2, 1, 2)), timeout=120)
        assert asleep.rollouts == {}

        for name in TOLERATIONS:
            space.edit(name, "daemonsets", template=template(name, 901))
        waiting = tuple(f"{space.name}/{name}@2" for name in TOLERATIONS)
        stuck = await access.view(
            lambda view: (
                view.rollouts.get("node2") == waiting
                and all(pod.is_terminating for pod in view.pods["node2"])
            )
        )
        # The pod that cannot end uses up maxUnavailable, even where the node is no longer wanted.
        assert [counts(space, name) for name in TOLERATIONS] == [(0, 1, 1), (0, 1, 2)]
        assert not any(pod.is_terminating for pod in stuck.pods["node1"])

        cluster.power_on("node2")
        await access.view(lambda view: view.nodes["node2"].is_ready)
        await access.actor.set_taints("node2", OwnTaints())
        await access.view(all_at(plain=(2, 2, 2), tolerant=(2, 2, 2)))
        await access.view(lambda view: not view.rollouts)


@pytest.mark.sandbox
@pytest.mark.e2e
def test_a_sleeping_node_stalls_an_update_until_it_wakes():
    with throwaway_cluster(nodes=2) as cluster, cluster.network():
        asyncio.run(sleep_through_an_update(cluster))
