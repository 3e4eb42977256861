"""Enforcement by annotations, on real pods. No plug-in here reads them."""

from tests.support.pools import TIERS, Pool, address_of, group, relabel, start_pod

STANDARD = ("kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth")
CILIUM = {"type": "Annotations", "cni": "Cilium"}


def limits(space, name):
    annotations = space.find("pods", name)["metadata"].get("annotations", {})
    return {key: value for key, value in annotations.items() if "kubepace" not in key}


def is_untouched(space, name):
    metadata = space.find("pods", name)["metadata"]
    return not metadata.get("annotations") and list(metadata["labels"]) == ["app"]


def test_pods_are_annotated_while_they_belong_and_restored_afterwards(module_space):
    space = module_space
    for name in ("stays", "leaves"):
        start_pod(space, name, "cilium")
    pool = Pool(space, "cilium", enforcement=CILIUM, billingPeriod="1h")
    pool.wait_group(rate="400M", confirmed=2)
    pool.wait_condition("Enforced", "Unknown", "Annotated")
    assert limits(space, "stays") == dict.fromkeys(STANDARD, "400M")

    relabel(space, "leaves", "other")
    pool.wait(lambda: is_untouched(space, "leaves"), "the pod to be let go")
    relabel(space, "leaves", "cilium")
    pool.wait(lambda: limits(space, "leaves"), "the pod to be taken back", timeout=20)

    pool.edit(enforcement={"cni": "Calico"})
    pool.wait(lambda: STANDARD[0] not in limits(space, "stays"), "Calico's annotations")
    assert limits(space, "stays") == {
        f"qos.projectcalico.org/{way}{what}": value
        for way in ("ingress", "egress")
        for what, value in (("Bandwidth", "400M"), ("Burst", "40M"))
    }

    space.operator.kill()
    space.delete("bandwidthpools", "cilium")
    assert pool.find()
    space.operator.start()
    pool.wait(lambda: not pool.find(), "its end")
    assert is_untouched(space, "stays")
    assert is_untouched(space, "leaves")


def test_the_stock_plug_in_is_never_taken_for_success(module_space):
    start_pod(module_space, "stock", "stock")
    pool = Pool(module_space, "stock", enforcement={"type": "Annotations"})
    pool.wait(lambda: limits(module_space, "stock"), "the annotations")
    assert (
        "only when a pod is created"
        in pool.wait_condition("Enforced", "False", "NotLive")["message"]
    )
    assert (pool.status()["cost"], pool.status()["groups"][0].get("rate")) == ("0", None)

    pool.edit(enforcement={"type": "Agent"})
    pool.wait(lambda: is_untouched(module_space, "stock"), "the pod to be let go")
    pool.wait(lambda: not pool.find()["metadata"].get("finalizers"), "its finalizer to go")


def test_a_pods_own_annotation_and_the_hosts_network_are_left_alone(module_space):
    own = {"qos.projectcalico.org/egressBandwidth": "1M"}
    start_pod(module_space, "own", "refused", annotations=own)
    start_pod(module_space, "host", "refused", hostNetwork=True)
    pool = Pool(module_space, "refused", enforcement=CILIUM)
    pool.wait_group(workers=2, confirmed=0)
    pool.wait_condition("Enforced", "False", "HostNetwork")
    assert is_untouched(module_space, "host")
    module_space.delete("pods", "host")
    pool.wait_condition("Enforced", "False", "OwnAnnotation")
    pool.delete()
    assert limits(module_space, "own") == own


def test_a_pod_in_two_pools_goes_to_the_older_and_then_to_the_other(module_space):
    start_pod(module_space, "both", "both")
    address_of(module_space, "both")
    first = Pool(module_space, "a-first", enforcement=CILIUM, groups=[group("both")])
    second = Pool(
        module_space, "b-second", enforcement=CILIUM, groups=[group("both")], tiers=TIERS[:1]
    )
    message = second.wait_condition("Contested")["message"]
    assert "pod both belongs to the older group both of the pool a-first" in message
    first.wait_group(rate="400M", workers=1)
    first.wait_condition("Contested", "False")
    assert (second.status()["cost"], second.status()["groups"][0]["workers"]) == ("0", 0)

    first.delete()
    second.wait_group(rate="50M", confirmed=1)
    assert limits(module_space, "both") == dict.fromkeys(STANDARD, "50M")


def test_recommend_changes_no_pod(module_space):
    start_pod(module_space, "watched", "watched")
    pool = Pool(module_space, "watched", enforcement=CILIUM, mode="Recommend")
    pool.wait_group(workers=1, recommendedRate="400M")
    assert is_untouched(module_space, "watched")
    assert not pool.find()["metadata"].get("finalizers")


def test_a_pool_whose_spec_has_become_invalid_still_cleans_up(module_space):
    start_pod(module_space, "invalid", "invalid")
    pool = Pool(module_space, "invalid", enforcement=CILIUM)
    pool.wait_condition("Enforced", "Unknown", "Annotated")
    pool.edit(groups=[{"name": "invalid", "selector": {"matchLabels": {"app name": "x"}}}])
    pool.wait_condition("Stalled", reason="InvalidSpec")
    pool.delete()
    assert is_untouched(module_space, "invalid")
