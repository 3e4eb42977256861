"""What a pod asks of a node."""

import pytest

from kubepace.scheduling.fit import NodeCapacity, Taint, node_allows
from kubepace.scheduling.requirements import read_requirements
from tests.support.cluster_objects import REQUIRED, container, pod

SIDECAR = {"restartPolicy": "Always"}
WEB = {"matchLabels": {"app": "web"}}


def requests(**parts):
    return dict(read_requirements(pod(**parts)).requests)


def affinity(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def test_containers_and_overhead_add_up_and_zeros_are_left_out():
    special = {"nvidia.com/gpu": "2", "hugepages-2Mi": "4Mi", "ephemeral-storage": "0"}
    containers = [container(cpu="3920m", memory="1Gi"), container("b", cpu="0.5", **special)]
    assert requests(containers=containers, overhead={"cpu": "80m"}) == {
        "cpu": 4500,
        "memory": 2**30,
        "nvidia.com/gpu": 2,
        "hugepages-2Mi": 4 * 2**20,
        "pods": 1,
    }


@pytest.mark.parametrize(
    ("inits", "cpu"),
    [
        ([container("a", cpu="3"), container("b", cpu="2")], 3000),
        ([container("a", cpu="500m")], 1000),
        ([container("side", cpu="1") | SIDECAR], 2000),
        ([container("side", cpu="1") | SIDECAR, container("a", cpu="3")], 4000),
        ([container("a", cpu="3"), container("side", cpu="1") | SIDECAR], 3000),
    ],
)
def test_an_init_container_runs_beside_only_the_sidecars_before_it(inits, cpu):
    assert requests(containers=[container(cpu="1")], initContainers=inits)["cpu"] == cpu


def test_the_pods_own_request_replaces_only_the_resource_that_it_names():
    asked = requests(
        containers=[container(cpu="1", memory="100")],
        resources={"requests": {"cpu": "3"}},
        overhead={"cpu": "1"},
    )
    assert asked == {"cpu": 4000, "memory": 100, "pods": 1}


@pytest.mark.parametrize(
    ("wished", "pending", "cpu"),
    [("1", None, 2000), ("3", "Deferred", 3000), ("99", "Infeasible", 2000)],
)
def test_a_resize_counts_at_the_larger_size_unless_it_can_never_be_granted(wished, pending, cpu):
    status = {
        "containerStatuses": [container(cpu="2")],
        "conditions": [{"type": "PodResizePending", "reason": pending}] if pending else [],
    }
    assert requests(containers=[container(cpu=wished)], status=status)["cpu"] == cpu
    whole = {"resources": {"requests": {"cpu": wished}}}
    assert requests(status=status | {"allocatedResources": {"cpu": "2"}}, **whole)["cpu"] == cpu


@pytest.mark.parametrize(
    ("operator", "tolerated"), [("Gt", ["1000"]), ("Lt", ["80"]), ("Equal", ["900"])]
)
def test_a_toleration_may_compare_numbers(operator, tolerated):
    needs = read_requirements(
        pod(tolerations=[{"key": "sla", "operator": operator, "value": "900"}])
    )
    values = ("80", "900", "1000", "high")
    nodes = {each: NodeCapacity({}, taints=(Taint("sla", each, "NoSchedule"),)) for each in values}
    assert [name for name, node in nodes.items() if node_allows(needs, name, node)] == tolerated


def test_the_selector_and_one_term_of_the_affinity_must_both_match():
    by_name = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n7"]}]}
    by_size = {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["4"]}]}
    linux = {"kubernetes.io/os": "linux"}
    needs = read_requirements(pod(nodeSelector=linux, affinity=affinity(by_name, {}, by_size)))
    assert node_allows(needs, "n7", NodeCapacity({}, linux))
    assert node_allows(needs, "n1", NodeCapacity({}, linux | {"size": "8"}))
    assert not node_allows(needs, "n1", NodeCapacity({}, linux))
    assert not node_allows(needs, "n7", NodeCapacity({}, {"kubernetes.io/os": "windows"}))


def test_an_empty_term_matches_nothing():
    assert not node_allows(read_requirements(pod(affinity=affinity({}))), "n1", NodeCapacity({}))


@pytest.mark.parametrize(
    ("toleration", "fits"),
    [
        ({"operator": "Exists"}, True),
        ({"key": "gpu", "value": "a100"}, True),
        ({"key": "gpu"}, False),
        ({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}, False),
    ],
)
def test_tolerations(toleration, fits):
    shape = NodeCapacity({}, taints=(Taint("gpu", "a100", "NoSchedule"),))
    assert node_allows(read_requirements(pod(tolerations=[toleration])), "n1", shape) == fits


def test_a_host_port_is_exclusive_for_its_protocol():
    def exclusive(port, **spec):
        return read_requirements(
            pod(containers=[container() | {"ports": [port]}], **spec)
        ).exclusive

    mapped = exclusive({"containerPort": 8080, "hostPort": 80, "protocol": "TCP"})
    assert mapped & exclusive({"containerPort": 80}, hostNetwork=True)
    assert not mapped & exclusive({"containerPort": 80, "hostPort": 80, "protocol": "UDP"})
    assert not exclusive({"containerPort": 80})


def test_anti_affinity_is_exclusive_only_among_the_pods_that_it_selects_on_one_host():
    def exclusive(app="web", namespace="team", **term):
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": WEB} | term
        meta = {"labels": {"app": app}, "namespace": namespace}
        return read_requirements(
            pod(meta=meta, affinity={"podAntiAffinity": {REQUIRED: [term]}})
        ).exclusive

    assert exclusive()
    assert not exclusive() & exclusive(namespace="other")
    assert exclusive(namespaceSelector={}) & exclusive(namespace="other", namespaceSelector={})
    assert not exclusive(app="db")
    assert not exclusive(namespaces=["other"])
    assert not exclusive(topologyKey="topology.kubernetes.io/zone")


def test_equal_requirements_are_one_object():
    first, second = (read_requirements(pod(name, containers=[container(cpu="1")])) for name in "ab")
    assert first is second
