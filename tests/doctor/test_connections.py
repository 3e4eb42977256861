"""Each type of connection is tried harmlessly. Chronos, Marathon and Mesos are stand-ins."""

import sys

import pytest

from kubepace.api.settings import Settings
from kubepace.doctor.connections import check_connection
from kubepace.doctor.installation import CheckedOperator, OperatorDeployment
from kubepace.sandbox import pki
from tests.support.loopback import Answer, dead_address, serving
from tests.support.mesos import mesos_site
from tests.support.prometheus import prometheus

POD = {"spec": {"containers": [{"name": "operator", "args": ["run"]}]}}
INSTALLED = OperatorDeployment(
    {"metadata": {"namespace": "ops", "name": "kubepace"}, "spec": {"template": POD}}, ()
)
SECRET = "open-sesame-0815"

pytestmark = pytest.mark.usefixtures("invoke")


async def tried(connection, installed=None, **more):
    settings = Settings.model_validate({"connections": {"it": connection}} | more)
    check = await check_connection(None, CheckedOperator(settings, "ops", installed), "it")
    assert SECRET not in repr(check)
    assert check.fix or check.result == "passed"
    return check


@pytest.fixture
def login(tmp_path):
    def written(password, username="user"):
        (tmp_path / "given").write_text(password)
        return {"basicAuth": {"username": username, "passwordFile": str(tmp_path / "given")}}

    return written


@pytest.mark.parametrize("kind", ["chronos", "marathon", "mesos"])
async def test_a_framework_passes_only_with_its_own_address_and_password(kind, login):
    with mesos_site() as site:
        right = site.master if kind == "mesos" else getattr(site, kind)
        wrong = site.chronos if kind == "marathon" else site.marathon
        connection = {"type": kind, "url": right.url} | login("secret")
        assert (await tried(connection)).result == "passed"
        assert (await tried(connection | {"url": wrong.url})).result == "failed"
        refused = await tried(connection | login(SECRET))
        assert (refused.result, "401" in refused.message) == ("failed", True)


async def test_a_real_prometheus_and_whether_it_has_cpu_time(tmp_path, login):
    with prometheus(tmp_path) as connection:
        assert (await tried(connection)).result == "passed"
        assert "401" in (await tried(connection | login(SECRET))).message
        empty = await tried(connection, usage={"source": "prometheus", "connection": "it"})
    assert (empty.result, "cAdvisor" in empty.message) == ("failed", True)


@pytest.mark.e2e
async def test_a_real_monasca(cluster, monasca, tmp_path):
    assert (await tried(monasca.connection)).result == "passed"
    with dead_address(listening=False) as address:
        assert (await tried(monasca.connection | {"url": f"http://{address}"})).result == "failed"


async def test_a_password_that_a_server_echoes_is_not_shown(login):
    with serving(lambda _: Answer({"message": f"no {SECRET}"}, 403)) as server:
        check = await tried({"type": "marathon", "url": server.url} | login(SECRET))
    assert "no ***" in check.message


async def test_a_web_hook_gets_no_request(login, tmp_path, monkeypatch):
    with serving(lambda _: Answer()) as server:
        hook = {"type": "webhook", "url": f"{server.url}/{SECRET}?key={SECRET}"}
        assert (await tried(hook | login(SECRET))).result == "passed"
        assert (await tried(hook | {"bearerTokenFile": str(tmp_path / "no")})).result == "failed"
        with monkeypatch.context() as patch:
            patch.setenv("http_proxy", server.url)
            assert (await tried(hook)).result == "passed"
            assert (await tried(hook | {"url": "http://hooks.invalid/a"})).result == "unchecked"
    assert server.requests == []
    assert (await tried(hook)).result == "failed"


async def test_a_web_hooks_certificate_is_verified(tmp_path):
    ca = pki.Authority(tmp_path / "ca")
    with serving(lambda _: Answer(), ca.issue("hook", addresses=["127.0.0.1"])) as server:
        hook = {"type": "webhook", "url": server.url}
        assert "not trusted" in (await tried(hook)).message
        assert (await tried(hook | {"caFile": str(ca.own.certificate)})).result == "passed"


async def test_a_command_is_found_and_not_run(tmp_path):
    command = [sys.executable, "-c", f"open({str(tmp_path / 'ran')!r}, 'w')", SECRET]
    assert (await tried({"type": "command", "command": command})).result == "passed"
    assert not (tmp_path / "ran").exists()
    missing = [str(tmp_path / "absent"), SECRET]
    assert (await tried({"type": "command", "command": missing})).result == "failed"


async def test_silence_fails_here_but_says_nothing_about_the_pod():
    with dead_address(listening=True) as address:
        connection = {"type": "chronos", "url": f"http://{address}", "timeout": 0.2}
        assert (await tried(connection)).result == "failed"
        afar = await tried(connection, INSTALLED)
    assert afar.result == "unchecked"
    assert "kubectl -n ops exec deploy/kubepace -c operator -- kubepace doctor" in afar.fix


async def test_a_path_in_the_clusters_settings_is_not_read_here(login):
    with serving(lambda _: Answer()) as server:
        connection = {"type": "marathon", "url": server.url} | login(SECRET)
        assert (await tried(connection, INSTALLED)).result == "unchecked"
    assert server.requests == []
