"""Each way to log in, and how its credentials rotate."""

import asyncio
import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from kubepace.clients.login import SECRET_MAX_AGE, KeystoneLogin, connection_from_credentials_file
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.kube import secrets
from kubepace.kube.client import ApiError
from tests.support.loopback import Answer
from tests.support.mesos import mesos_site

SECRET = {"name": "login", "key": "token"}
OPENSTACK = {
    "keystone_url": "http://keystone.example:5000",
    "monocasca_client_url": "http://monasca.example:8070",
    "username": "me",
    "password": "hush",
    "project_name": "batch",
}


class OneSecret:
    """An API server that holds `value`, or fails with it, or hangs if it is None."""

    credentials = SimpleNamespace(namespace="own")

    def __init__(self, value):
        self.value, self.reads = value, 0

    async def get(self, path):
        assert path == "/api/v1/namespaces/own/secrets/login"
        self.reads += 1
        if self.value is None:
            await asyncio.Event().wait()
        if isinstance(self.value, Exception):
            raise self.value
        return {"data": {"token": b64encode(self.value.encode()).decode()}}


def logins(web):
    return [request.headers["Authorization"] for request in web.requests]


def basic(pair):
    return f"Basic {b64encode(pair.encode()).decode()}"


@pytest.fixture
def site():
    with mesos_site(dcos=True) as site:
        yield site


async def test_a_secret_is_cached_briefly(connect, web, clock):
    kube = OneSecret("one")
    server = connect(web.url, kube, bearer_token_secret=SECRET)
    await asyncio.gather(server.call("GET", "/"), server.call("GET", "/"))
    kube.value, clock.now = "two", SECRET_MAX_AGE
    await server.call("GET", "/")
    assert (logins(web), kube.reads) == (["Bearer one", "Bearer one", "Bearer two"], 2)


async def test_a_secret_is_read_again_after_a_401(connect, web, clock):
    kube = OneSecret("one")
    server = connect(web.url, kube, bearer_token_secret=SECRET)
    await server.call("GET", "/")
    kube.value = "two"
    web.answer = lambda _: Answer(status=200 if logins(web)[-1] == "Bearer two" else 401)
    assert (await server.call("GET", "/")).status == 200
    assert logins(web) == ["Bearer one", "Bearer one", "Bearer two"]


@pytest.mark.parametrize("outage", [TransientError("away"), ApiError(503, "busy"), None])
async def test_a_secret_outlasts_an_outage_but_not_its_deletion(
    connect, web, clock, monkeypatch, outage
):
    monkeypatch.setattr(secrets, "REFRESH_TIMEOUT", 0.01)
    kube = OneSecret("one")
    server = connect(web.url, kube, bearer_token_secret=SECRET)
    await server.call("GET", "/")
    kube.value, clock.now = outage, 100
    await server.call("GET", "/")
    kube.value, clock.now = ApiError(404, "not found"), 200
    with pytest.raises(NotSentError, match="Secret own/login cannot be read: it does not exist"):
        await server.call("GET", "/")
    assert logins(web) == ["Bearer one", "Bearer one"]


@pytest.mark.parametrize(
    ("kube", "key", "cause"),
    [
        (None, "token", "without a cluster"),
        (OneSecret("one"), "other", "lacks the key other"),
        (OneSecret(""), "token", "one line"),
        (OneSecret(ApiError(403, "forbidden")), "token", "lacks the right"),
        (OneSecret(TransientError("away")), "token", "cannot be read: away"),
    ],
)
async def test_nothing_is_sent_without_credentials(connect, web, kube, key, cause):
    with pytest.raises(NotSentError, match=f"connection main cannot log in: .*{cause}"):
        await connect(web.url, kube, bearer_token_secret=SECRET | {"key": key}).call("GET", "/")
    assert not web.requests


async def test_a_ready_dcos_token_is_not_tried_twice(connect, web, password):
    web.answer = lambda _: Answer(status=401)
    assert (await connect(web.url, dcos={"tokenFile": password}).call("GET", "/")).status == 401
    assert logins(web) == ["token=secret"]


async def test_calls_share_one_dcos_login_and_one_renewal(connect, site, password):
    server = connect(site.master.url, dcos={"uid": "user", "passwordFile": password})
    for expected in (1, 2, 3):
        replies = await asyncio.gather(*(server.call("GET", "/slaves") for _ in range(8)))
        assert ({reply.status for reply in replies}, site.gate.logins) == ({200}, expected)
        site.gate.expire_tokens()


async def test_endless_401s_cause_few_logins(connect, site, password, clock):
    site.gate.token_lifetime = 0
    server = connect(site.master.url, dcos={"uid": "user", "passwordFile": password})
    for _ in range(10):
        assert (await server.call("GET", "/slaves")).status == 401
    assert site.gate.logins == 2
    site.gate.token_lifetime, clock.now = 60, 1
    assert (await server.call("GET", "/slaves")).status == 200


async def test_a_wrong_dcos_password_rests_until_it_is_changed(connect, site, password, clock):
    site.gate.password = "changed"
    server = connect(site.master.url, dcos={"uid": "user", "passwordFile": password})
    for _ in range(5):
        with pytest.raises(NotSentError, match="check its uid and password"):
            await server.call("GET", "/slaves")
    assert len(site.master.requests) == 1
    password.write_text("changed")
    assert (await server.call("GET", "/slaves")).status == 200


@pytest.mark.parametrize("body", [b"", b"[]", {"token": 1}, {"token": "hush\nhush"}])
async def test_a_malformed_dcos_login_is_not_quoted(connect, web, password, body):
    web.answer = lambda _: Answer(body)
    with pytest.raises(NotSentError, match="cannot log in") as failure:
        await connect(web.url, dcos={"uid": "me", "passwordFile": password}).call("GET", "/")
    assert "hush" not in str(failure.value)


async def test_a_keystone_password_is_hidden_and_read_again_after_a_failure(connect, web, clock):
    def refuse():
        raise TransientError("Keystone does not like hush")

    kube = OneSecret("hush")
    keystone = {"url": web.url, "username": "me", "project": "p", "passwordSecret": SECRET}
    server = connect(web.url, kube, type="monasca", keystone=keystone)
    login = await server.keystone()
    assert {login} == {KeystoneLogin(web.url, "me", "hush", "p", "default", "default")}
    assert "hush" not in repr(login)
    kube.value = "new"
    for _ in ("the failure", "the back-off"):
        with pytest.raises(TransientError, match=r"does not like \*\*\*$"):
            await server.run(refuse)
    assert (await server.keystone()).password == "new"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_a_credentials_file_gives_a_rotating_login(connect, web, tmp_path, encoding):
    def write(**fields):
        text = json.dumps({"url": web.url} | fields, indent=1, ensure_ascii=False)
        path.write_text(text, encoding=encoding, newline="\r\n")

    path = tmp_path / "chronos.json"
    write(user="me", password="größe")
    settings = connection_from_credentials_file(path, "chronos")
    assert settings.model_fields_set == {"type", "given_url", "credentials_file"}
    server = connect(settings.url, credentials_file=settings.credentials_file)
    await server.call("GET", "/")
    for fields in ({"user": "you", "password": 1234}, {"user": "", "password": ""}):
        write(**fields)
        await server.call("GET", "/")
    assert logins(web) == [basic("me:größe"), basic("you:1234"), None]


async def test_an_openstack_file_gives_the_keystone_login(connect, tmp_path):
    path = tmp_path / "openstack.json"
    path.write_text(json.dumps(OPENSTACK))
    settings = connection_from_credentials_file(path, "monasca")
    assert str(settings.url) == "http://monasca.example:8070/"
    login = await connect(settings.url, type="monasca", credentials_file=path).keystone()
    assert login == KeystoneLogin("http://keystone.example:5000", "me", "hush", "batch")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "cannot read"),
        (b'{"password": hush}', r"not valid JSON \(line 1\)"),
        (b"hush\x81", "not UTF-8"),
        (b'["hush"]', "must hold an object"),
        ({"project_name": None}, "lacks the key project_name"),
        ({"password": ["hush"]}, "password in .* one line of text"),
        ({"keystone_url": "keystone:5000"}, "keystone_url in .* http://"),
        ({"monocasca_client_url": "http://me:hush@a.example"}, "no credentials"),
    ],
)
def test_a_bad_credentials_file_is_explained(tmp_path, content, cause):
    path = tmp_path / "openstack.json"
    if isinstance(content, dict):
        path.write_text(json.dumps(OPENSTACK | content))
    elif content:
        path.write_bytes(content)
    with pytest.raises(TerminalError, match=cause) as refusal:
        connection_from_credentials_file(path, "monasca")
    assert "hush" not in str(refusal.value).replace(str(path), "")
