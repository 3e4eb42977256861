"""What every driver that can read the power does alike, against real simulators."""

from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from kubepace.common.errors import NotSentError, TerminalError
from kubepace.common.fencing import leader_check
from kubepace.powerpool.drivers import secrets
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers.rack import machine_with
from tests.support.bmc import Box, cable_to, ipmi_sim, sushy_emulator

BMCS = ["ipmi", "redfish", "redfish-tls"]
every_driver = pytest.mark.parametrize("setup", [*BMCS, "command"], indirect=True, scope="module")
every_bmc = pytest.mark.parametrize("setup", BMCS, indirect=True, scope="module")


@pytest.fixture(scope="module")
def setups(authority, identity):
    """One simulator of each kind, started when it is first needed."""
    made = {}

    def make(kind):
        box = Box()
        if kind == "command":
            command = [*cleanup.enter_context(cable_to(box)), "{action}"]
            machine = machine_with(command={"connection": "pdu", "reportsPower": True})
            connections = {"pdu": {"type": "command", "command": command}}
            return SimpleNamespace(box=box, machine=machine, secret={}, connections=connections)
        tls = identity if kind == "redfish-tls" else None
        bmc = cleanup.enter_context(ipmi_sim(box) if kind == "ipmi" else sushy_emulator(box, tls))
        entry = {"address": bmc.address.removeprefix("https://"), "secretName": "bmc"}
        machine = machine_with(**{kind.removesuffix("-tls"): entry})
        secret = bmc.secret | {"ca.crt": authority.own.certificate.read_text()}
        return SimpleNamespace(box=box, machine=machine, secret=secret, connections={}, bmc=bmc)

    with ExitStack() as cleanup:
        yield lambda kind: made.get(kind) or made.setdefault(kind, make(kind))


@pytest.fixture(scope="module")
def setup(request, setups):
    return setups(request.param)


@pytest.fixture(autouse=True)
def _plugged_in(rack, setup, monkeypatch):
    monkeypatch.setattr(secrets, "SUSPECT_SECONDS", 0)
    setup.box.is_on, setup.box.commands = True, []
    rack.secrets["bmc"] = setup.secret
    rack.connect(**setup.connections)


@every_driver
async def test_a_machine_is_stopped_started_and_cut_and_the_readings_follow(rack, setup):
    assert rack.power.can_cut(setup.machine)
    assert (await rack.reading(setup.machine)).is_on is True

    for operation in (Operation.SOFT_OFF, Operation.ON, Operation.HARD_OFF):
        await rack.switch(setup.machine, operation)
        seen = await rack.reading(setup.machine, lambda seen: seen.is_on == setup.box.is_on)
        assert (seen.is_on, seen.error) == (operation is Operation.ON, None)
    assert setup.box.commands == ["soft", "on", "off"]


@every_driver
@pytest.mark.parametrize("operation", Operation)
async def test_a_machine_that_is_as_asked_is_sent_nothing(rack, setup, operation):
    setup.box.is_on = operation is Operation.ON
    await rack.switch(setup.machine, operation)
    assert setup.box.commands == []


@every_driver
async def test_the_pre_send_check_can_call_a_stop_off(rack, setup):
    async def check():
        raise LookupError("a pod has landed")

    with pytest.raises(LookupError, match="a pod has landed"):
        await rack.switch(setup.machine, Operation.SOFT_OFF, check)
    assert setup.box.commands == []


@every_driver
async def test_a_lease_that_is_lost_during_the_pre_send_check_stops_the_command(rack, setup):
    checks = []

    async def check():
        checks.append(1)

    leader_check.set(lambda: not checks)
    with pytest.raises(NotSentError, match="not the leader"):
        await rack.switch(setup.machine, Operation.HARD_OFF, check)
    assert (checks, setup.box.commands) == ([1], [])


@every_bmc
@pytest.mark.parametrize(
    ("change", "reason", "cause"),
    [
        (None, "SecretMissing", "Secret ours/bmc cannot be read: it does not exist"),
        ({"password": "not-the-one"}, "WrongPassword", "refused the log-in"),
        ({"username": "nobody"}, "WrongPassword", "refused the log-in"),
        ({"password": None}, "BadSettings", "lacks the key password"),
    ],
)
async def test_a_bad_secret_is_named_until_it_is_mended(rack, setup, change, reason, cause):
    del rack.secrets["bmc"]
    if change:
        rack.secrets["bmc"] = {key: text for key, text in (setup.secret | change).items() if text}

    error = await rack.error(setup.machine)
    assert error.reason == reason
    assert cause in error.message
    assert "not-the-one" not in error.message
    with pytest.raises(TerminalError, match=cause):
        await rack.switch(setup.machine, Operation.HARD_OFF)
    assert setup.box.commands == []

    rack.secrets["bmc"] = setup.secret | {"password": setup.secret["password"] + "\n"}
    assert (await rack.reading(setup.machine, lambda seen: not seen.error)).is_on


@every_bmc
@pytest.mark.e2e
async def test_a_bmc_that_dies_is_unreachable_and_never_off(rack, setup):
    await rack.reading(setup.machine)
    setup.bmc.kill()
    try:
        seen = await rack.reading(setup.machine, lambda seen: seen.error)
        assert (seen.is_on, seen.error.reason) == (True, "Unreachable")
        with pytest.raises(NotSentError, match=r"127\.0\.0\.1.*cannot be reached"):
            await rack.switch(setup.machine, Operation.SOFT_OFF)
    finally:
        setup.bmc.start()
    await rack.reading(setup.machine, lambda seen: not seen.error)
    assert setup.box.commands == []
