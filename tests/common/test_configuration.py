"""Settings come from a file, the environment and flags; a wrong one is named."""

import os
import re
from pathlib import Path

import pytest

from kubepace.api.connections import BasicAuth, Connection
from kubepace.api.settings import KubeletSettings, LogSettings, Settings, UsageSettings
from kubepace.common.configuration import load_settings
from kubepace.common.errors import TerminalError

MANUAL = Path(__file__).parents[2] / "docs" / "configuration.md"
SAMPLE = """\
# Zürich
workers: 8
usage: {period: 10s}
kubelet:
  caFile: /etc/ca.crt
  addressType: Hostname
connections:
  main:
    type: prometheus
    url: http://prometheus.example
    basicAuth: {username: me, passwordFile: /etc/password}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("KUBEPACE_")]:
        monkeypatch.delenv(name)

    def loaded(content="", flags=None, **env):
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        file = tmp_path / "config.yaml"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings(file, flags or {})

    return loaded


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_is_read_however_it_was_saved(load, encoding, newline):
    settings = load(SAMPLE.replace("\n", newline).encode(encoding))
    assert (settings.workers, settings.usage.period) == (8, 10)
    assert settings.kubelet.ca_file == Path("/etc/ca.crt")
    assert settings.connections["main"].basic_auth.username == "me"


@pytest.mark.parametrize("content", ["", "# nothing\n", "---\n", "kubelet:\n  # caFile: x\n"])
def test_what_is_empty_keeps_its_default(load, content):
    assert load(content) == Settings()


@pytest.mark.parametrize(("written", "seconds"), [("10s", 10), ("1m30s", 90), ("2.5", 2.5)])
def test_a_duration_has_units_or_is_seconds(load, written, seconds):
    assert load(f"usage: {{period: {written}}}").usage.period == seconds
    assert load(KUBEPACE_USAGE__PERIOD=written).usage.period == seconds


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("kubelet: {cafile: x}", "kubelet.cafile: there is no such setting"),
        ("kublet:", "kublet: there is no such setting"),
        ("workers: many", "workers: Input should be a valid integer"),
        ("log: json", "log: must be a map"),
        ("log: {level: info}\nlog: {format: json}", "line 2: log is set twice"),
        pytest.param("#" * 2**20 + "\n", "larger than 1 MiB", id="large"),
        pytest.param("[" * 5000, "not YAML", id="deep"),
        (b"# Z\x81rich", "not YAML in UTF-8"),
        ("- workers", "must hold a map"),
        ("log:\n\tlevel: info", "line 2"),
        ("workers: 1\n---\nworkers: 2", "expected a single document"),
        ("workers: 2026-13-45", "bad date"),
        ("usage: {period: soon}", "usage.period: 'soon' is not a duration"),
        ("usage: {period: true}", "usage.period: must be a duration"),
        ("usage: {period: 500ms}", "usage.period"),
        ("usage: {period: .inf}", "usage.period"),
        ("usage: {period: .nan}", "usage.period"),
        ("usage: {source: prometheus}", "usage.connection must name"),
        ("namespaces: ['a,b']", "namespaces.0: must be the name of one namespace"),
        ("namespaces: ['']", "namespaces.0"),
        ("kubelet: {endpoints: {one: 'https://a:1'}}", "kubelet.endpoints.one: must be host:port"),
        ("connections: {a: {type: prometheus, url: 'http://me:secret@a'}}", "use basicAuth"),
        ("connections: {a: {type: prometheus, url: 'http://a/?key=secret'}}", "base URL"),
        ("connections: {a: {type: prometheus}}", "a prometheus connection needs a url"),
        ("connections: {a: {type: webhook}}", "a webhook connection needs a url"),
        ("connections: {a: {type: webhook, url: 'http://me:secret@a'}}", "a.url: credentials"),
        ("connections: {a: {type: webhook, url: 'http://a/#secret'}}", "never sent"),
        ("connections: {a: {type: webhook, url: 'http://a', timeout: 181}}", "at most 180s"),
        ("connections: {a: {type: webhook, url: 'http://a', command: [x]}}", "has no command"),
        ("connections: {a: {type: command}}", "needs a command"),
        ("connections: {a: {type: command, command: 'x --key secret'}}", "write a list"),
        ("connections: {a: {type: command, command: []}}", "must begin with a program"),
        ("connections: {a: {type: command, command: ['/bin/{pool}']}}", "in the arguments"),
        ('connections: {a: {type: command, command: [x, "\\0"]}}', "NUL"),
        ("connections: {a: {type: command, command: [x, {rate}]}}", "a.command.1"),
        ("connections: {a: {type: command, command: [x], url: 'http://a'}}", "has no url"),
        ("connections: {a: {type: command, command: [x], timeout: 4m}}", "at most 180s"),
        ("connections: {a: {type: command, command: [x], bearerTokenFile: t}}", "does not log in"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(TerminalError, match=re.escape(cause)) as refusal:
        load(content)
    assert "secret" not in str(refusal.value)


def test_a_command_and_a_web_hook_can_come_from_the_environment(load):
    connections = load(
        KUBEPACE_CONNECTIONS__SHAPE__TYPE="command",
        KUBEPACE_CONNECTIONS__SHAPE__COMMAND='["shape", "{rate}"]',
        KUBEPACE_CONNECTIONS__HOOK__TYPE="webhook",
        KUBEPACE_CONNECTIONS__HOOK__URL="https://a.example/in/?v=2",
    ).connections
    assert connections["shape"].command == ["shape", "{rate}"]
    assert str(connections["hook"].url) == "https://a.example/in/?v=2"


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TerminalError, match=r"Cannot read .*absent\.yaml"):
        load_settings(tmp_path / "absent.yaml", {})


def test_flags_outrank_the_environment_which_outranks_the_file(load):
    settings = load(
        SAMPLE + "log: {level: error, format: text}\nnamespaces: [file]",
        {"log": {"level": "debug"}},
        KUBEPACE_LOG__LEVEL="warning",
        KUBEPACE_LOG__FORMAT="json",
        KUBEPACE_NAMESPACES='["env"]',
        KUBEPACE_KUBELET__CA_FILE="/other.crt",
        KUBEPACE_KUBELET__INSECURE_SKIP_TLS_VERIFY="true",
        KUBEPACE_KUBELET__ENDPOINTS='{"node-1": "127.0.0.1:1"}',
        KUBEPACE_CONNECTIONS__MAIN__BASIC_AUTH__PASSWORD_FILE="/other",
        KUBEPACE_CONNECTIONS__MAIN__GRANTS='[{"namespace": "env"}]',
    )
    assert (settings.log.level, settings.log.format) == ("debug", "json")
    assert (settings.namespaces, settings.workers) == (["env"], 8)
    assert settings.kubelet == KubeletSettings(
        ca_file="/other.crt",
        insecure_skip_tls_verify=True,
        address_type="Hostname",
        endpoints={"node-1": "127.0.0.1:1"},
    )
    main = settings.connections["main"]
    assert main.basic_auth == BasicAuth(username="me", password_file="/other")
    assert main.grants[0].namespace == "env"


def test_unrelated_and_empty_variables_are_ignored(load):
    links = {"KUBEPACE_PORT": "tcp://192.0.2.1:80", "KUBEPACE_LOG_SERVICE_HOST": "192.0.2.1"}
    unprefixed = {"WORKERS": "3", "LOG": "verbose", "NAMESPACES": "a", "USAGE__PERIOD": "9s"}
    assert load(KUBEPACE_CLUSTER="kind", KUBEPACE_WORKERS="", **links, **unprefixed) == Settings()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("KUBEPACE_NAMESPACES", "a,b", "namespaces.* as JSON"),
        ("KUBEPACE_KUBELET__ENDPOINTS", "a=b:1", "kubelet"),
        ("KUBEPACE_KUBELET__CA_FIEL", "x", "kubelet.ca_fiel: there is no such setting"),
    ],
)
def test_a_wrong_variable_is_named(load, name, value, cause):
    with pytest.raises(TerminalError, match=cause):
        load(**{name: value})


def test_the_manual_names_every_setting_and_its_example_loads(load):
    manual = MANUAL.read_text()
    for section in (Settings, LogSettings, UsageSettings, KubeletSettings, Connection, BasicAuth):
        for field in section.model_fields.values():
            assert re.search(rf"[`.]{field.alias}[`.]", manual), field.alias
    example, hooks = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert load(example).usage.source == "prometheus"
    assert load(hooks).connections["uplinks"].type == "command"
