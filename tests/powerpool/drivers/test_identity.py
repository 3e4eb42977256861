"""What real BMC simulators say of which machine they are, and what becomes of a stop."""

import pytest

from kubepace.common.errors import NotSentError
from kubepace.plugins import Identity
from kubepace.powerpool.policy.bmc import mismatch
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers import pdu
from tests.powerpool.drivers.rack import machine_with, plugged
from tests.support.bmc import Box, ipmi_sim, sushy_emulator

OURS, OTHER = "00112233-4455-6677-8899-aabbccddeeff", "4c4c4544-0042-3010-8057-b4c04f4e3232"
SIMULATORS = {
    "ipmi": lambda box: ipmi_sim(box, guid="ffeeddccbbaa99887766554433221100"),
    "redfish": lambda box: sushy_emulator(box, uuid="33221100-5544-7766-8899-aabbccddeeff"),
}


def behind(rack, kind, simulator):
    bmc = rack.cleanup.enter_context(simulator)
    rack.secrets["bmc"] = bmc.secret
    return machine_with(**{kind: {"address": bmc.address, "secretName": "bmc"}})


@pytest.mark.parametrize("kind", SIMULATORS)
async def test_a_stop_goes_only_to_the_machine_that_it_was_decided_for(rack, kind):
    box = Box()
    machine = behind(rack, kind, SIMULATORS[kind](box))
    seen = (await rack.reading(machine)).identity
    assert mismatch("node2", seen, OURS, None, {}) is None
    assert mismatch("node2", seen, OTHER, None, {}).reason == "Mismatch"
    for operation in (Operation.SOFT_OFF, Operation.HARD_OFF):
        for known in (Identity(OTHER), Identity()):
            with pytest.raises(NotSentError, match="another machine answers"):
                await rack.power.switch("rack", machine, operation, None, known)
    assert box.commands == []
    await rack.power.switch("rack", machine, Operation.SOFT_OFF, None, seen)
    assert box.commands == ["soft"]


@pytest.mark.parametrize("serial", ["CZ-0123456789-ABCDEFGH", None])
async def test_without_a_guid_ipmi_gives_the_serial_number_or_nothing(rack, serial):
    box = Box()
    machine = behind(rack, "ipmi", ipmi_sim(box, guid="0" * 32, serial=serial))
    seen = await rack.reading(machine)
    assert (seen.identity, seen.error) == (Identity(serial=serial), None)
    await rack.power.switch("rack", machine, Operation.SOFT_OFF, None, seen.identity)
    assert box.commands == ["soft"]


async def test_a_command_may_name_the_machine_before_its_power(rack):
    rack.connect(pdu={"type": "command", "command": ["echo", f"uuid={OURS} serial=ab1 on"]})
    seen = await rack.reading(machine_with(command={"connection": "pdu", "reportsPower": True}))
    assert (seen.is_on, seen.identity) == (True, Identity(OURS, "AB1"))


async def test_a_plugin_that_fails_to_say_is_still_woken_but_not_stopped(
    rack, outlets, monkeypatch
):
    monkeypatch.setattr(pdu.Pdu, "system_identity", lambda _: Identity(OURS), raising=False)
    first = await rack.reading(plugged())
    monkeypatch.setattr(pdu.Pdu, "system_identity", lambda _: 1 / 0)
    with pytest.raises(NotSentError, match="ZeroDivisionError"):
        await rack.power.switch("rack", plugged(), Operation.SOFT_OFF, None, first.identity)
    outlets["node2"].power = pdu.Power.OFF
    later = await rack.reading(plugged(), lambda seen: seen.is_on is False)
    assert (first.identity, later.identity, later.error) == (Identity(OURS), Identity(OURS), None)
    await rack.switch(plugged(), Operation.ON)
    assert {"on", "soft"} & set(outlets["node2"].calls) == {"on"}


async def test_a_bmc_that_has_never_managed_to_say_is_stopped(rack, outlets, monkeypatch):
    """Some answer a request that they do not know with an unspecified error, or not at all."""
    monkeypatch.setattr(pdu.Pdu, "system_identity", lambda _: 1 / 0, raising=False)
    seen = await rack.reading(plugged())
    await rack.power.switch("rack", plugged(), Operation.SOFT_OFF, None, seen.identity)
    assert "soft" in outlets["node2"].calls
