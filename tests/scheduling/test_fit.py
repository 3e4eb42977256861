import pytest

from kubepace.scheduling.fit import (
    NODE_NAME,
    NodeCapacity,
    PodRole,
    Taint,
    Toleration,
    node_allows,
)
from tests.powerpool.policy.autoscaler.inputs import capacity, machine, needs, pod, where


@pytest.mark.parametrize(
    ("choices", "expected"),
    [
        (where("kubernetes.io/os", "In", "linux"), True),
        (where("kubernetes.io/os", "NotIn", "linux"), False),
        (where("disk", "NotIn", "ssd"), True),
        (where("disk", "Exists"), False),
        (where("disk", "DoesNotExist"), True),
        (where("rack", "Gt", "9"), True),
        (where("rack", "Lt", "10"), False),
        (where("kubernetes.io/os", "Gt", "1"), False),
        (where(NODE_NAME, "In", "a"), True),
        (where(NODE_NAME, "In", "a") + where("disk", "Exists"), False),
        ((where("disk", "Exists")[0] + where("rack", "Exists")[0],), True),
        (((),), False),
    ],
)
def test_a_node_must_match_one_term_of_each_choice(choices, expected):
    node = capacity(labels={"kubernetes.io/os": "linux", "rack": "10"})
    assert node_allows(needs(node_selectors=choices), "a", node) is expected


@pytest.mark.parametrize(
    ("effect", "tolerations", "expected"),
    [
        ("PreferNoSchedule", (), True),
        ("NoSchedule", (), False),
        ("NoExecute", (Toleration(),), True),
        ("NoSchedule", (Toleration("team", "ml"),), True),
        ("NoSchedule", (Toleration("team", "web"),), False),
        ("NoSchedule", (Toleration("team", None, "NoExecute"),), False),
    ],
)
def test_taints(effect, tolerations, expected):
    node = capacity(taints=(Taint("team", "ml", effect),))
    assert node_allows(needs(tolerations=tolerations), "a", node) is expected


@pytest.mark.parametrize(("bound", "expected"), [((), 3), ((1,), 3), ((0.5,), 3), ((2,), 2)])
def test_a_daemon_set_counts_once_whether_its_pod_is_bound_or_not(bound, expected):
    node = machine("a", pods=tuple(pod("logs", needs(cpu), role=PodRole.DAEMON) for cpu in bound))
    elsewhere = needs(2, node_selectors=where("disk", "Exists"))
    assert node.free([needs(1), elsewhere]).fits(needs(1)) == expected


def test_a_host_port_is_given_once():
    room, port = machine("a").free(()), needs(exclusive=frozenset(["TCP/80"]))
    assert room.fits(port) == 1
    room.reserve(port, 1)
    assert (room.fits(port), room.fits(needs())) == (0, 3)


def test_no_capacity_is_no_room_and_unstated_pod_slots_are_the_default():
    assert machine("a", capacity=None).free(()).fits(needs(0)) == 0
    assert machine("a", of=NodeCapacity({})).free(()).fits(needs(0)) == 110
