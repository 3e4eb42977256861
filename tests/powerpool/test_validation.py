"""What the real API server accepts as a PowerPool, a PowerNode and a CapacityRequest."""

import pytest

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.powernode import PowerNode
from kubepace.api.powerpool import PowerPool
from tests.support.space import Space

IPMI = {"address": "192.0.2.9:623", "secretName": "bmc"}
WAKE = {"mac": "00:00:5e:00:53:01", "senders": ["head"], "stopConnection": "halt"}
WINDOW = {"start": "22:00", "end": "6:00", "minOn": 1}


def body(model, spec):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": model.__name__}
    return head | {"metadata": {"name": "checked"}, "spec": spec}


def dry_run(api, model, spec):
    where = (f"{model.__name__.lower()}s", "default" if model is CapacityRequest else None)
    params = {"dryRun": "All", "fieldValidation": "Strict"}
    return api.request("POST", *where, json=body(model, spec), params=params)


def pool(machine=None, **spec):
    return PowerPool, {"nodes": [{"name": "a"} | (machine or {"ipmi": IPMI})]} | spec


def request(**spec):
    return CapacityRequest, {"pool": "rack"} | spec


@pytest.mark.parametrize(
    ("model", "spec"),
    [
        pool(nodes=[]),
        pool(manager={"connection": "slurm"}),
        pool({"ipmi": IPMI | {"address": "[2001:db8::9]:623"}}),
        pool({"redfish": IPMI | {"address": "https://bmc.example/redfish/v1/Systems/2"}}),
        pool({"wakeOnLan": WAKE}, windows=[WINDOW], drain={}, spare={"resources": {"cpu": 8}}),
        (PowerNode, {"power": "Off", "once": {"action": "Reset"}}),
        request(resources={"cpu": "500m", "memory": "1.5Gi", "example.com/gpu": 1}),
    ],
)
def test_the_operator_can_read_what_is_accepted(api, model, spec):
    reply = dry_run(api, model, spec)
    assert reply.ok, reply.text
    stored = model.model_validate(reply.json()).spec
    assert stored == type(stored).model_validate(spec)


@pytest.mark.parametrize(
    ("model", "spec", "cause"),
    [
        (*pool(nodes=[{"name": "a"}]), "exactly one"),
        (*pool({"ipmi": IPMI, "wakeOnLan": WAKE}), "exactly one"),
        (*pool(nodes=[{"name": "a", "ipmi": IPMI}] * 2), "Duplicate"),
        (*pool({"ipmi": IPMI | {"address": "192.0.2.9 623"}}), "ipmi.address"),
        (*pool({"ipmi": IPMI | {"secretName": "other/bmc"}}), "ipmi.secretName"),
        (*pool({"redfish": IPMI | {"address": "https://me:pw@bmc.example"}}), "redfish.address"),
        (*pool({"wakeOnLan": WAKE | {"mac": "00:00:5e"}}), "wakeOnLan.mac"),
        (*pool({"wakeOnLan": WAKE | {"senders": []}}), "wakeOnLan.senders"),
        (*pool({"command": {"connection": "pdu", "address": "--all"}}), "command.address"),
        (*pool(idleAfter="10 minutes"), "idleAfter"),
        (*pool(minOn=-1), "minOn"),
        (*pool(maxBooting=0), "maxBooting"),
        (*pool(windows=[WINDOW | {"end": "25:00"}]), "windows[0].end"),
        (*pool(onDelete="PowerOff"), "onDelete"),
        (*pool(manager={"connection": "slurm"}, drain={}), "cannot go with manager"),
        (PowerNode, {"power": False}, "spec.power"),
        (PowerNode, {"once": {"action": "Reboot"}}, "once.action"),
        (CapacityRequest, {"count": 1}, "spec.pool"),
        (*request(count=0), "spec.count"),
        (*request(resources={"memory": "4GB"}), "resources.memory"),
        (*request(resources={"cpu": -1}), "resources.cpu"),
    ],
)
def test_bad_input_is_refused_and_named(api, model, spec, cause):
    reply = dry_run(api, model, spec)
    assert reply.status_code == 422, reply.text
    assert cause in reply.json()["message"]


@pytest.mark.parametrize(("before", "after"), [(None, "a"), ("a", "b"), ("a", None)])
def test_a_pool_keeps_its_manager(api, before, after):
    def change(**spec):
        headers = {"Content-Type": "application/merge-patch+json"}
        return api.request("PATCH", *where, json={"spec": spec}, headers=headers)

    manager = {"manager": {"connection": before}} if before else {}
    name = f"checked-{before}-{after}".lower()
    where = ("powerpools", None, name)
    written = body(*pool(nodes=[], **manager)) | {"metadata": {"name": name}}
    api.call("POST", "powerpools", None, json=written)
    try:
        assert change(minOn=1).ok
        assert "cannot be changed" in change(manager=after and {"connection": after}).text
    finally:
        api.call("DELETE", *where)


def test_a_request_keeps_what_gave_it_its_place(api):
    space = Space(api)
    try:
        api.call("POST", "capacityrequests", space.name, json=body(*request()))
        for change in (
            {"pool": "other"},
            {"count": 2},
            {"resources": {"cpu": 1}},
            {"maxPerNode": 1},
        ):
            assert (
                "cannot be changed" in space.try_edit("checked", "capacityrequests", **change).text
            )
        space.edit("checked", "capacityrequests", holdFor="1h")
    finally:
        space.remove()
