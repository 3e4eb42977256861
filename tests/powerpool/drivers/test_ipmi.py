"""IPMI over a network that loses packets."""

import socket
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from pyghmi.ipmi.private.session import Session

from kubepace.common.errors import NotSentError, TransientError
from kubepace.powerpool.drivers import ipmi
from kubepace.powerpool.policy.snapshot import Operation
from tests.powerpool.drivers.rack import machine_with
from tests.support.bmc import PASSWORD, USERNAME, Box, ipmi_sim
from tests.support.waiting import until


@pytest.fixture
def box():
    return Box()


@pytest.fixture
def bmc(rack, box):
    with ipmi_sim(box) as started:
        rack.secrets["bmc"] = started.secret
        yield started


def at(address):
    return machine_with(ipmi={"address": address, "secretName": "bmc"})


@contextmanager
def relay(bmc, loses):
    """Yields an address that passes on each request for which `loses()` is false."""

    def work():
        while not ended.is_set():
            with suppress(TimeoutError):
                packet, sender = outer.recvfrom(4096)
                if sender == target:
                    outer.sendto(packet, clients[-1])
                elif not loses():
                    clients.append(sender)
                    outer.sendto(packet, target)

    target, ended, clients = ("127.0.0.1", int(bmc.address.split(":")[1])), threading.Event(), []
    with socket.socket(type=socket.SOCK_DGRAM) as outer:
        outer.bind(("127.0.0.1", 0))
        outer.settimeout(0.05)
        (thread := threading.Thread(target=work)).start()
        try:
            yield f"127.0.0.1:{outer.getsockname()[1]}"
        finally:
            ended.set()
            thread.join()


async def test_a_silent_bmc_gets_an_error_with_a_cause(rack, bmc, monkeypatch):
    monkeypatch.setattr(ipmi, "TIMEOUT", 0.2)
    with relay(bmc, lambda: True) as address:
        error = await rack.error(at(address))
        with pytest.raises(NotSentError):
            await rack.switch(at(address), Operation.ON)
    assert (error.reason, error.message) == (
        "Unreachable",
        f"BMC {address}: no answer within 0.2 s",
    )


async def test_a_lost_command_is_repeated(rack, bmc, box):
    losses = []

    async def check():
        losses.append(True)

    with relay(bmc, lambda: losses and losses.pop()) as address:
        await rack.switch(at(address), Operation.HARD_OFF, check)
    assert (losses, box.commands) == ([], ["off"])


async def test_the_power_button_is_never_pressed_twice(rack, bmc, box):
    sent = []

    async def check():
        sent.append("the check")

    def loses():
        return sent and (sent.append("a packet") or len(sent) == 2)

    with relay(bmc, loses) as address, pytest.raises(TransientError) as caught:
        await rack.switch(at(address), Operation.SOFT_OFF, check)
    assert not isinstance(caught.value, NotSentError)
    assert box.commands == []


@pytest.mark.e2e
async def test_a_slow_log_in_goes_on_while_the_bmc_answers(rack, bmc, box, monkeypatch):
    monkeypatch.setattr(ipmi, "TIMEOUT", 1.5)
    delays = [0.4] * 5
    with relay(bmc, lambda: delays and time.sleep(delays.pop())) as address:
        await rack.switch(at(address), Operation.HARD_OFF)
    assert box.commands == ["off"]


async def test_an_unanswered_command_may_have_been_done(rack, bmc, monkeypatch):
    checks = []

    async def check():
        checks.append(True)
        monkeypatch.setattr(ipmi, "TIMEOUT", 0.2)

    with relay(bmc, lambda: checks) as address, pytest.raises(TransientError) as caught:
        await rack.switch(at(address), Operation.SOFT_OFF, check)
    assert caught.type is TransientError


@pytest.mark.e2e
async def test_sessions_are_given_back(rack, bmc):
    # The simulator has room for 63.
    for _ in range(70):
        await rack.switch(at(bmc.address), Operation.ON)
    await until(lambda: not Session.keepalive_sessions)


@pytest.mark.parametrize(
    ("address", "cause"),
    [("127.0.0.1:70000", "not an address"), ("127.0.0.1:0", "port is 0")],
)
async def test_a_bad_address_is_a_terminal_error(rack, address, cause):
    rack.secrets["bmc"] = {"username": USERNAME, "password": PASSWORD}
    error = await rack.error(at(address))
    assert error.reason == "BadSettings"
    assert cause in error.message
