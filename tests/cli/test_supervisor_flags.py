"""The Supervisor's flags, beside the configuration file and the environment."""

import re
from pathlib import Path

import pytest
import yaml

from kubepace.cli.run import supervisor_settings
from kubepace.common.configuration import load_settings
from kubepace.common.errors import TerminalError
from tests.support.supervisor import credential_flags


@pytest.fixture
def load(tmp_path):
    def loaded(config=None, *, address=None, port=None, **urls):
        files = {kind: Path(credential_flags(tmp_path, **{kind: urls[kind]})[1]) for kind in urls}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
        settings = load_settings(
            tmp_path / "config.yaml", supervisor_settings(files, address, port)
        )
        return settings.granting(files, "own")

    return loaded


def grants(connection):
    return [(each.namespace, each.prefix, each.create) for each in connection.grants]


def test_the_listener_is_off_until_configured_and_then_on_loopback(load):
    assert load().supervisor is None
    for settings in (load({"supervisor": {}}), load(chronos="http://127.0.0.1:1")):
        assert (settings.supervisor.address, settings.supervisor.port) == ("127.0.0.1", 30000)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "2001:db8::1", "master-1.example"])
def test_flags_outrank_the_file_and_leave_the_rest_of_it(load, address):
    config = {"supervisor": {"address": "localhost", "port": 1, "cpu": {"max": 8}}}
    config["supervisor"]["tokenFile"] = "/tokens"
    listener = load(config, address=address).supervisor
    assert (listener.address, listener.port, listener.cpu.max) == (address, 1, 8)


@pytest.mark.parametrize("address", ["0.0.0.0", "::", "192.0.2.1", "master-1.example"])
def test_off_loopback_the_message_has_the_setting_that_opens_the_routes(load, monkeypatch, address):
    with pytest.raises(TerminalError, match="say who may call") as refusal:
        load(address=address)
    monkeypatch.setenv(*re.search(r"(KUBEPACE_\w+)='(.+?)'", str(refusal.value)).groups())
    assert load(address=address).supervisor.allowed_networks


def test_the_file_refines_the_connections_of_flags_and_only_those_are_granted(load):
    connections = {
        "chronos": {"period": "2s"},
        "marathon": {"grants": [{"namespace": "own", "prefix": "team/"}]},
        "other": {"type": "chronos", "url": "http://127.0.0.1:3"},
    }
    config = {"connections": connections, "supervisor": {"namespace": "batch"}}
    found = load(config, chronos="http://127.0.0.1:1", marathon="http://127.0.0.1:2").connections
    assert (found["chronos"].period, found["chronos"].url.port) == (2, 1)
    assert grants(found["chronos"]) == [("batch", "", True), ("own", "", True)]
    assert grants(found["marathon"]) == [("own", "team/", False)]
    assert grants(found["other"]) == []


def test_the_environment_can_open_the_routes_but_a_services_variables_cannot(load, monkeypatch):
    monkeypatch.setenv("KUBEPACE_SUPERVISOR_PORT", "tcp://192.0.2.1:30000")
    assert load().supervisor is None
    monkeypatch.setenv("KUBEPACE_SUPERVISOR__ALLOWED_NETWORKS", '["192.0.2.0/24"]')
    monkeypatch.setenv("KUBEPACE_SUPERVISOR__CPU__MAX", "1500m")
    listener = load().supervisor
    assert (str(listener.allowed_networks[0]), listener.cpu.max) == ("192.0.2.0/24", 1.5)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"address": ""}, "address: must be an address"),
        ({"address": "192.0.2.1:30000"}, "address: must be an address with no port"),
        ({"port": 0}, "port: "),
        ({"allowedNetworks": []}, "allowedNetworks: "),
        ({"allowedNetworks": ["intranet"]}, "allowedNetworks.0: "),
        ({"cpu": {"min": 3}}, "cpu: min must not be above max"),
        ({"cpu": {"max": float("nan")}}, "cpu.max: "),
        ({"policy": {"size": "400m"}}, "policy: size and period belong to type Step"),
    ],
)
def test_a_wrong_setting_is_named(load, section, cause):
    with pytest.raises(TerminalError, match=f"supervisor.{cause}"):
        load({"supervisor": section})
