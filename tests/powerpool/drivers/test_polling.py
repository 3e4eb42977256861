"""How often machines are asked, and who waits for whom."""

import asyncio
import threading

import pytest

from kubepace.common.backoff import Backoff
from kubepace.common.errors import NotSentError, TerminalError
from kubepace.plugins import Power
from kubepace.powerpool.drivers import blocking, power_control, secrets
from kubepace.powerpool.policy.snapshot import Operation, PowerReading
from tests.powerpool.drivers.rack import plugged
from tests.support.waiting import until


def opens(outlet):
    return outlet.calls.count("open")


async def test_only_a_change_wakes_the_subscriber(rack, outlets):
    assert rack.follow(plugged()) == PowerReading()
    first = await rack.reading(plugged())
    await until(lambda: opens(outlets["node2"]) >= 5)
    assert rack.follow(plugged()).at > first.at
    assert rack.wakes == 1

    outlets["node2"].power = Power.OFF
    await rack.reading(plugged(), lambda seen: seen.is_on is False)
    assert rack.wakes == 2


async def test_a_close_poll_begins_at_once_and_keeps_the_last_reading(rack, outlets, monkeypatch):
    monkeypatch.setattr(power_control, "CLOSE_PERIOD", 0.02)
    rack.connect(period=600)
    first = await rack.reading(plugged())
    assert rack.follow(plugged(), closely=True) == first
    await until(lambda: opens(outlets["node2"]) >= 4)


async def test_2000_machines_share_one_secret_and_a_few_threads(rack, outlets):
    rack.connect(period=600)
    rack.secrets["shared"], gate, before = {}, threading.Event(), threading.active_count()
    machines = [plugged(f"node{each}", secretName="shared") for each in range(2000)]
    for machine in machines:
        outlets[machine.name].hangs_until = gate
        rack.follow(machine)
    await until(lambda: sum(map(opens, outlets.values())) >= power_control.AT_ONCE)

    # Neither a command nor a close poll waits for them.
    await rack.switch(plugged("other"), Operation.SOFT_OFF)
    assert (await rack.reading(plugged("another"), closely=True)).is_on
    assert sum(opens(outlets[machine.name]) for machine in machines) == power_control.AT_ONCE
    assert threading.active_count() < before + 2 * power_control.AT_ONCE

    gate.set()
    await until(lambda: rack.wakes >= 2001, timeout=120)
    assert all(rack.follow(machine).is_on for machine in machines)
    assert len(rack.gets) == 1


async def test_dead_machines_do_not_hold_up_those_that_answer(rack, outlets):
    dead = [plugged(f"dead{each}") for each in range(2 * power_control.ROUTINE_AT_ONCE)]
    for machine in dead:
        outlets[machine.name].dies = True
        rack.follow(machine)
    await until(lambda: all(rack.follow(machine).error for machine in dead))
    for machine in dead:
        outlets[machine.name].hangs_until = threading.Event()

    await rack.reading(plugged())
    await until(lambda: opens(outlets["node2"]) >= 10, timeout=20)
    assert rack.follow(dead[0]).error.reason == "Unreachable"


@pytest.mark.parametrize("ending", ["cancelled", "timed out"])
async def test_a_command_that_was_given_up_is_never_sent(rack, outlets, monkeypatch, ending):
    outlet = outlets["node2"]
    outlet.hangs_until = threading.Event()
    monkeypatch.setattr(blocking, "STEP_SECONDS", 0.5 if ending == "timed out" else 60)
    call = asyncio.create_task(rack.switch(plugged(), Operation.HARD_OFF))
    await until(lambda: outlet.calls)
    if ending == "cancelled":
        call.cancel()
    with pytest.raises(asyncio.CancelledError if ending == "cancelled" else NotSentError):
        await call

    outlet.hangs_until.set()
    await until(lambda: "close" in outlet.calls)
    assert outlet.calls == ["open", "close"]


async def test_the_pre_send_check_follows_the_wait_for_a_turn(rack, outlets, monkeypatch):
    monkeypatch.setattr(power_control, "AT_ONCE", 1)
    monkeypatch.setattr(power_control, "COMMAND_MAX_WAIT", 0.2)
    outlets["slow"].hangs_until = threading.Event()
    slow = asyncio.create_task(rack.switch(plugged("slow"), Operation.SOFT_OFF))
    await until(lambda: outlets["slow"].calls)

    async def check():
        outlets["node2"].calls.append("check")

    with pytest.raises(NotSentError, match="too many calls waiting"):
        await rack.switch(plugged(), Operation.SOFT_OFF, check)
    outlets["slow"].hangs_until.set()
    await slow
    monkeypatch.setattr(power_control, "COMMAND_MAX_WAIT", 60)
    await rack.switch(plugged(), Operation.SOFT_OFF, check)
    assert outlets["node2"].calls[:3] == ["open", "check", "soft"]


async def test_a_wrong_password_is_tried_once_until_it_changes(rack, outlets, monkeypatch):
    monkeypatch.setattr(secrets, "SUSPECT_SECONDS", 0)
    machine, outlet = plugged(secretName="pdu"), outlets["node2"]
    outlet.password, rack.secrets["pdu"] = "new", {"password": "hunter2"}
    error = await rack.error(machine)
    assert (error.reason, error.message) == ("WrongPassword", "driver pdu: *** is wrong")
    await until(lambda: len(rack.gets) > 5)
    with pytest.raises(TerminalError):
        await rack.switch(machine, Operation.ON)
    assert opens(outlet) == 1

    rack.secrets["pdu"] = {"password": "new"}
    await rack.reading(machine, lambda seen: not seen.error)


async def test_a_password_that_is_mended_on_the_device_works_later(rack, outlets, monkeypatch):
    monkeypatch.setattr(secrets, "LOCKOUT", Backoff(0.1, 900))
    outlets["node2"].password, rack.secrets["pdu"] = "old", {"password": "hunter2"}
    await rack.error(plugged(secretName="pdu"))
    outlets["node2"].password = "hunter2"
    await rack.reading(plugged(secretName="pdu"), lambda seen: not seen.error)


async def test_a_rotated_password_fails_no_command(rack, outlets, monkeypatch):
    monkeypatch.setattr(secrets, "SUSPECT_SECONDS", 0)
    for password in ("first", "second"):
        outlets["node2"].password, rack.secrets["pdu"] = password, {"password": password}
        await rack.switch(plugged(secretName="pdu"), Operation.SOFT_OFF)
    assert outlets["node2"].calls.count("soft") == 2


async def test_a_secret_outlasts_an_outage_but_not_its_deletion(rack, outlets, monkeypatch):
    monkeypatch.setattr(secrets, "TRUSTED_SECONDS", 0)
    machine, rack.secrets["pdu"] = plugged(secretName="pdu"), {}
    await rack.switch(machine, Operation.SOFT_OFF)
    rack.is_away = True
    await rack.switch(machine, Operation.SOFT_OFF)
    assert (await rack.error(plugged(secretName="unseen"))).reason == "SecretUnread"

    rack.is_away, rack.secrets = False, {}
    with pytest.raises(TerminalError, match="does not exist"):
        await rack.switch(machine, Operation.SOFT_OFF)
