"""Whose a worker is."""

import pytest

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.selector import LabelSelector
from kubepace.bandwidthpool.policy.groups import groups_by_age, owner_of_pod, owners_of_hosts
from tests.support.pools import bandwidth_pool, group


def pool(name, created, status=None, **spec):
    manifest = bandwidth_pool(name, **{"groups": [group(name, "web")]} | spec)
    manifest["metadata"] |= {"namespace": "ns", "uid": name, "creationTimestamp": created}
    return BandwidthPool.model_validate(manifest | {"status": status or {}})


def owner(*pools, namespace="ns"):
    claim = owner_of_pod(groups_by_age(pools), namespace, {"app": "web"})
    return claim and claim.group.name


def test_the_older_pool_wins_and_only_in_its_namespace():
    assert owner(pool("a", 2), pool("b", 1)) == "b"
    assert owner(pool("b", 1), pool("a", 1)) == "a"
    assert owner(pool("a", 1), namespace="other") is None


def test_a_group_put_in_front_of_an_older_one_takes_nothing():
    groups = [group("new", "web"), group("old", "web")]
    assert owner(pool("a", 1, {"groups": [{"name": "old"}]}, groups=groups)) == "old"


def test_a_pool_that_only_recommends_or_is_being_deleted_takes_nothing():
    ending = pool("b", 1)
    ending.metadata.deletion_timestamp = 5
    assert owner(pool("a", 1, mode="Recommend"), ending, pool("c", 2)) == "c"
    ordered = {"groups": [{"name": "a", "desiredRate": "50M"}]}
    assert owner(pool("a", 1, ordered, mode="Recommend"), pool("c", 2)) == "a"


def test_a_host_goes_to_the_older_group():
    groups = [{"name": "x", "hosts": ["w1", "w2"]}, {"name": "y", "hosts": ["w2", "w3"]}]
    owners = owners_of_hosts(groups_by_age([pool("a", 1, groups=groups)]))
    assert {host: claim.group.name for host, claim in owners.items()} == {
        "w1": "x",
        "w2": "x",
        "w3": "y",
    }


@pytest.mark.parametrize(
    ("operator", "values", "text", "matches"),
    [
        ("In", ["a", "b"], "k in (a,b)", [True, False, False]),
        ("NotIn", ["a"], "k notin (a)", [False, True, True]),
        ("Exists", [], "k", [True, True, False]),
        ("DoesNotExist", [], "!k", [False, False, True]),
    ],
)
def test_selectors_mean_what_they_do_in_kubernetes(operator, values, text, matches):
    selector = LabelSelector(
        match_expressions=[{"key": "k", "operator": operator, "values": values}]
    )
    assert [selector.matches(labels) for labels in ({"k": "a"}, {"k": "c"}, {})] == matches
    assert selector.to_text() == text
