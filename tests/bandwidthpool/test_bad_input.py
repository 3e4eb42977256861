"""What the API server refuses of a pool, and what the operator then says of the rest."""

import pytest

from tests.support.pools import TIERS, Pool, bandwidth_pool, group


def tier(rate, price="1"):
    return {"rate": rate, "price": price}


def dry_run(api, **spec):
    manifest = bandwidth_pool("pool", **spec)
    return api.request("POST", "bandwidthpools", "default", json=manifest, params={"dryRun": "All"})


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"tiers": []}, "spec.tiers"),
        ({"tiers": None}, "spec.tiers"),
        ({"tiers": [tier("50M"), tier("50M", "2")]}, "two tiers have the same rate"),
        ({"tiers": [tier("1G"), tier(10**9)]}, "two tiers have the same rate"),
        ({"tiers": [tier("50M", "-1")]}, "not negative"),
        ({"tiers": [tier("50M", -1)]}, "not negative"),
        ({"tiers": [tier("50M", "NaN")]}, "spec.tiers[0].price"),
        ({"tiers": [tier("50m")]}, "spec.tiers[0].rate"),
        ({"tiers": [tier("50Mbit")]}, "such as 50M"),
        ({"tiers": [tier(50)]}, "bits a second"),
        ({"tiers": [tier(f"{n}M") for n in range(1, 34)]}, "at most 32"),
        ({"initialRate": "60M"}, "one of the tiers"),
        ({"budget": "-3"}, "spec.budget"),
        ({"billingPeriod": "0s"}, "at least 1s"),
        ({"billingPeriod": "500ms"}, "at least 1s"),
        ({"groups": []}, "spec.groups"),
        ({"groups": [{"name": "a"}]}, "exactly one of selector or hosts"),
        ({"groups": [group("a") | {"hosts": ["w1"]}]}, "exactly one of selector or hosts"),
        ({"groups": [group("a"), group("a", "b")]}, "Duplicate"),
        ({"groups": [group("a", "x,y=z")]}, "matchLabels"),
        ({"groups": [{"name": "a", "hosts": ["--help"]}]}, "hosts[0]"),
        ({"groups": [{"name": "a", "hosts": ["w1\nw2"]}]}, "hosts[0]"),
        ({"enforcement": {"type": "Command"}}, "needs a connection"),
        ({"enforcement": {"exceptCIDRs": ["10.0.0.0"]}}, "must be a network"),
        ({"enforcement": {"type": "Annotations", "exceptCIDRs": ["::/0"]}}, "only type Agent"),
        ({"enforcement": {"cni": "Cilium"}}, "cni is for Annotations"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_the_api_server_refuses_and_names_the_cause(api, spec, cause):
    reply = dry_run(api, **spec)
    assert reply.status_code == 422
    assert cause in reply.json()["message"]


@pytest.mark.parametrize(
    "spec",
    [
        {"tiers": TIERS[::-1], "initialRate": 50_000_000},
        {"tiers": [tier("1.5G", 0), tier("10Mi", "0.000125")], "billingPeriod": "30d"},
        {"tiers": [tier(f"{n}M") for n in range(1, 33)], "billingPeriod": "0h1s"},
        {"groups": [{"name": "all", "selector": {}}, {"name": "h", "hosts": ["::1", "a.b"]}]},
    ],
)
def test_the_api_server_accepts(api, spec):
    reply = dry_run(api, **spec)
    assert reply.ok, reply.text


HOSTS = {"groups": [{"name": "a", "hosts": ["w1"]}]}


@pytest.mark.parametrize(
    ("name", "spec", "reason"),
    [
        (
            "key",
            {"groups": [{"name": "a", "selector": {"matchLabels": {"a,b": "c"}}}]},
            "InvalidSpec",
        ),
        ("metrics", HOSTS, "NoMetricsSource"),
        ("enforcer", HOSTS | {"metrics": {"connection": "m"}}, "NoEnforcer"),
        ("hook", {"onEnd": {"connection": "theirs"}}, "ConnectionNotGranted"),
    ],
)
def test_a_bad_spec_stalls_the_pool_until_it_is_mended(module_space, name, spec, reason):
    pool = Pool(module_space, name, **spec)
    pool.wait_condition("Stalled", reason=reason)
    pool.edit(groups=[group("a")], onEnd=None)
    pool.wait_condition("Ready")
    pool.wait_condition("Enforced", "Unknown", "NoWorkers")
