"""What the emulator cannot show of Redfish, against a server whose answers the tests write."""

import pytest

from kubepace.common.errors import NotSentError, TransientError
from kubepace.powerpool.drivers import redfish
from kubepace.powerpool.policy.snapshot import Operation
from kubepace.sandbox.pki import Authority
from tests.powerpool.drivers.rack import machine_with
from tests.support.bmc import Box, sushy_emulator
from tests.support.loopback import Answer, dead_address, serving

SYSTEM = "/redfish/v1/Systems/1"
LOGIN = {"username": "admin", "password": "hünter2"}


@pytest.fixture(autouse=True)
def _secret(rack):
    rack.secrets["bmc"] = dict(LOGIN)


def at(url, path=SYSTEM, **more):
    return machine_with(redfish={"address": url + path, "secretName": "bmc", **more})


def system(state="On", resets=None, target=f"{SYSTEM}/reset", posted=None):
    action = {"target": target} | ({"ResetType@Redfish.AllowableValues": resets} if resets else {})
    body = {"Id": "1", "Name": "one", "PowerState": state}
    body["Actions"] = {"#ComputerSystem.Reset": action}
    return lambda request: Answer(body) if request.method == "GET" else posted or Answer(status=204)


def posts(server):
    return [request.body.decode() for request in server.requests if request.method == "POST"]


@pytest.mark.parametrize("trusted", ["another authority", "the system's roots"])
async def test_an_untrusted_bmc_is_told_nothing(rack, identity, tmp_path, trusted):
    if trusted == "another authority":
        rack.secrets["bmc"]["ca.crt"] = Authority(tmp_path / "ca").own.certificate.read_text()
    with serving(system(), identity) as server:
        assert (await rack.error(at(server.url))).reason == "UntrustedCertificate"
        assert server.requests == []
        assert (await rack.reading(at(server.url, insecureSkipTlsVerify=True))).is_on


async def test_a_certificate_for_another_address_is_untrusted(rack, authority):
    rack.secrets["bmc"]["ca.crt"] = authority.own.certificate.read_text()
    with serving(system(), authority.issue("other", names=["bmc.invalid"])) as server:
        assert (await rack.error(at(server.url))).reason == "UntrustedCertificate"


async def test_a_bmcs_own_certificate_can_be_pinned(rack, identity):
    rack.secrets["bmc"]["ca.crt"] = identity.certificate.read_text()
    with serving(system(), identity) as server:
        assert (await rack.reading(at(server.url))).is_on


async def test_an_authority_that_is_not_pem_is_named(rack):
    rack.secrets["bmc"]["ca.crt"] = "hello"
    with dead_address(listening=False) as address:
        assert "ca.crt of its Secret is not PEM" in (await rack.error(at(address))).message


async def test_the_environments_proxy_is_not_used(rack, monkeypatch):
    with serving(system()) as server, serving(system("Off")) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert (await rack.reading(at(server.url))).is_on
        assert proxy.requests == []


async def test_redirects_are_followed_only_within_the_bmc(rack):
    def answer(request):
        moved = {"/near": SYSTEM, "/far": other.url + SYSTEM, "/loop": "/loop"}.get(request.path)
        return Answer(status=307, headers={"Location": moved}) if moved else far_action(request)

    with serving(system()) as other, serving(answer) as server:
        far_action = system(target=other.url + "/reset")
        assert (await rack.reading(at(server.url, "/near"))).is_on
        assert "its log-in is not sent" in (await rack.error(at(server.url, "/far"))).message
        assert "without end" in (await rack.error(at(server.url, "/loop"))).message
        with pytest.raises(NotSentError, match="its log-in is not sent"):
            await rack.switch(at(server.url), Operation.SOFT_OFF)
        assert other.requests == []


async def test_a_machine_that_is_going_off_is_still_on_and_can_only_be_cut(rack):
    with serving(system("PoweringOff")) as server:
        assert (await rack.reading(at(server.url))).is_on
        with pytest.raises(NotSentError, match="still going off"):
            await rack.switch(at(server.url), Operation.ON)
        await rack.switch(at(server.url), Operation.SOFT_OFF)
        await rack.switch(at(server.url), Operation.HARD_OFF)
        assert posts(server) == ['{"ResetType": "ForceOff"}']


async def test_a_machine_that_is_starting_is_not_started_again(rack):
    with serving(system("PoweringOn")) as server:
        await rack.switch(at(server.url), Operation.ON)
        assert posts(server) == []


async def test_a_soft_stop_never_becomes_a_cut(rack):
    with serving(system(resets=["On", "ForceOff"])) as server:
        with pytest.raises(NotSentError, match="does not offer the reset GracefulShutdown"):
            await rack.switch(at(server.url), Operation.SOFT_OFF)
        server.answer = system(resets=["On", "ForceOff", "PushPowerButton"])
        await rack.switch(at(server.url), Operation.SOFT_OFF)
        assert posts(server) == ['{"ResetType": "PushPowerButton"}']


@pytest.mark.parametrize(("status", "kind"), [(409, NotSentError), (500, TransientError)])
async def test_a_failed_command_is_quoted_and_not_repeated(rack, status, kind):
    refusal = Answer({"error": {"message": "busy, hünter2"}}, status)
    with serving(system(posted=refusal)) as server:
        with pytest.raises(TransientError, match=rf"answered {status}: busy, \*\*\*$") as caught:
            await rack.switch(at(server.url), Operation.SOFT_OFF)
        assert (caught.type, len(posts(server))) == (kind, 1)


@pytest.mark.parametrize("answer", [system(None), system("Sideways"), lambda _: Answer(b"<html>")])
async def test_an_answer_that_is_not_understood_is_never_off(rack, answer):
    with serving(answer) as server:
        seen = await rack.reading(at(server.url))
    assert (seen.is_on, seen.error.reason) == (None, "DriverFailed")


async def test_a_bmc_that_never_answers_times_out(rack, monkeypatch):
    monkeypatch.setattr(redfish, "TIMEOUT", 0.2)
    with dead_address(listening=True) as address:
        error = await rack.error(at(address))
    assert (error.reason, error.message) == ("Unreachable", f"BMC {address}{SYSTEM}: it timed out")


@pytest.mark.e2e
async def test_the_emulator_with_several_systems_needs_a_path_and_the_right_authority(
    rack, authority, identity, tmp_path
):
    with sushy_emulator(Box(), identity, systems=2) as bmc:
        wrong = Authority(tmp_path / "ca")
        for name, signer in (("bmc", authority), ("wrong", wrong)):
            rack.secrets[name] = bmc.secret | {"ca.crt": signer.own.certificate.read_text()}
        untrusted = await rack.error(at(bmc.address, "", secretName="wrong"))
        assert untrusted.reason == "UntrustedCertificate"

        error = await rack.error(at(bmc.address, ""))
        assert error.reason == "BadSettings"
        assert "it has 2 systems" in error.message
        assert (await rack.reading(at(bmc.address, error.message.split()[-1]))).is_on
