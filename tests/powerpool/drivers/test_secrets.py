"""Which Secrets a driver is given, and how their text is read."""

import pytest

from kubepace.common.errors import TerminalError
from kubepace.plugins import Power
from kubepace.powerpool.drivers import secrets
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers.rack import plugged
from tests.support.waiting import until

MACHINE = plugged(secretName="pdu")
COMMAND = "kubectl -n ours label --overwrite secret pdu kubepace.io/bmc=true"


@pytest.fixture(autouse=True)
def _unmarked(rack, outlets, monkeypatch):
    monkeypatch.setattr(secrets, "SUSPECT_SECONDS", 0)
    outlets["node2"].password, rack.secrets["pdu"] = "hunter2", {"password": "hunter2"}
    rack.labels = {}


async def test_an_unmarked_secret_reaches_no_driver_until_it_is_marked(rack, outlets):
    error = await rack.error(MACHINE)
    assert (error.reason, error.message.endswith(COMMAND)) == ("SecretNotMarked", True)
    for operation in Operation:
        with pytest.raises(TerminalError, match="not marked"):
            await rack.switch(MACHINE, operation)
    assert outlets["node2"].calls == []
    rack.labels = {"kubepace.io/bmc": "true"}
    assert (await rack.reading(MACHINE, lambda seen: seen.at)).unmarked_secret is None


async def test_a_listed_secret_needs_no_mark(rack):
    rack.connect(secret_names=["pdu"])
    seen = await rack.reading(MACHINE)
    assert (seen.is_on, seen.error, seen.unmarked_secret) == (True, None, None)


async def test_an_inherited_secret_wakes_and_does_not_stop(rack, outlets):
    def follow():
        return rack.power.follow(rack.subscriber, MACHINE, closely=False, inherits=True)

    await until(lambda: follow().at)
    assert follow().unmarked_secret.message.endswith(COMMAND)
    for operation in (Operation.SOFT_OFF, Operation.HARD_OFF):
        with pytest.raises(TerminalError, match="not marked"):
            await rack.switch(MACHINE, operation)
    outlets["node2"].power = Power.OFF
    await rack.switch(MACHINE, Operation.ON)
    assert {"on", "soft", "off"} & set(outlets["node2"].calls) == {"on"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
async def test_a_password_with_a_byte_order_mark_works(rack, encoding):
    rack.connect(secret_names=["pdu"])
    rack.secrets["pdu"] = {"password": "\ufeffhunter2\r\n".encode(encoding), "blob": b"\xff\xfe\0"}
    seen = await rack.reading(MACHINE)
    assert (seen.is_on, seen.error) == (True, None)
