"""Drivers that a package registers."""

import sys

import pytest

from kubepace import plugins
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.plugins import Power
from kubepace.powerpool.entry_points import load_built_in
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers.rack import machine_with, plugged
from tests.support.waiting import until


async def test_a_plugin_gets_its_options_and_secret_and_one_thread(rack, outlets):
    outlets["7"].password, rack.secrets["pdu"] = "hunter2", {"password": "hunter2"}
    await rack.switch(plugged(options={"outlet": "7"}, secretName="pdu"), Operation.HARD_OFF)
    await until(lambda: "close" in outlets["7"].calls)
    assert outlets["7"].calls == ["open", "off", "close"]
    assert len(outlets["7"].threads) == 1


@pytest.mark.parametrize(
    ("driver", "cause"),
    [("nothing", "installed: broken, button, pdu"), ("broken", "ModuleNotFoundError")],
)
async def test_a_driver_that_is_not_there_is_named(rack, outlets, driver, cause):
    error = await rack.error(plugged(driver=driver))
    assert error.reason == "NoSuchDriver"
    assert cause in error.message
    assert not rack.power.can_cut(plugged(driver=driver))


async def test_without_the_extra_the_error_says_what_to_install(rack, monkeypatch):
    monkeypatch.delitem(sys.modules, "kubepace.powerpool.drivers.redfish", raising=False)
    monkeypatch.setitem(sys.modules, "sushy", None)
    load_built_in.cache_clear()
    rack.cleanup.callback(load_built_in.cache_clear)
    error = await rack.error(machine_with(redfish={"address": "127.0.0.1", "secretName": "none"}))
    assert error.reason == "NoSuchDriver"
    assert error.message == "The redfish driver needs sushy: pip install 'kubepace[power]'"


async def test_a_driver_without_a_hard_cut_is_never_asked_for_one(rack, outlets):
    assert rack.power.can_cut(plugged())
    with pytest.raises(TerminalError, match="cannot cut"):
        await rack.switch(plugged(driver="button"), Operation.HARD_OFF)
    assert outlets["node2"].calls == []


async def test_a_driver_that_cannot_tell_is_sent_every_command(rack, outlets):
    outlets["node2"].power = Power.UNKNOWN
    for operation in Operation:
        await rack.switch(plugged(), operation)
    assert {"on", "soft", "off"} <= set(outlets["node2"].calls)
    seen = await rack.reading(plugged())
    assert (seen.is_on, seen.error) == (None, None)


@pytest.mark.parametrize(
    ("raised", "ours", "message"),
    [
        (plugins.RefusedError("locked"), NotSentError, "locked"),
        (plugins.BadSettingsError("no such outlet"), TerminalError, "no such outlet"),
        (plugins.UnreachableError(), TransientError, "UnreachableError"),
        (TimeoutError("at\nhunter2@pdu"), TransientError, "TimeoutError: at ***@pdu"),
    ],
)
async def test_only_a_refusal_counts_as_not_sent(rack, outlets, raised, ours, message):
    outlets["node2"].password, rack.secrets["pdu"] = "hunter2", {"password": "hunter2"}
    outlets["node2"].failure = raised
    with pytest.raises(ours) as caught:
        await rack.switch(plugged(secretName="pdu"), Operation.SOFT_OFF)
    assert (caught.type, str(caught.value)) == (ours, f"driver pdu: {message}")
