"""Credentials are renewed once and in time, and never lead to another cluster."""

import asyncio
import base64
import json
import os
import pty
import ssl
import subprocess
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest
from cryptography import x509

from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube import auth, auth_plugins, kubeconfig, transport
from kubepace.kube.client import ApiError
from kubepace.sandbox.pki import Authority
from tests.support.kubeconfigs import (
    connected,
    exec_entry,
    exec_status,
    noting_server,
    write_context,
    write_plug_in,
)
from tests.support.loopback import Answer, serving


@pytest.fixture
def clock(monkeypatch):
    """Adding to `ahead` lets time pass for the credentials alone."""
    clock = SimpleNamespace(ahead=0)
    clock.time = lambda: time.time() + clock.ahead
    clock.monotonic = lambda: time.monotonic() + clock.ahead
    for module in (auth_plugins, auth, transport):
        monkeypatch.setattr(module, "time", clock)
    return clock


def with_user(site, user):
    return write_context(site.folder / "config", "dev", site.dev.entry, user)


def with_plug_in(site, *statuses):
    starts = write_plug_in(site.folder / "log-in", *statuses)
    return with_user(site, {"exec": exec_entry("./log-in")}), starts


def lasting(seconds):
    return {"expirationTimestamp": datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()}


async def crowd(kube, what="authorization"):
    return {each[what] for each in await asyncio.gather(*(kube.get("/who") for _ in range(32)))}


async def test_a_crowd_of_refusals_starts_the_plug_in_once(site):
    path, starts = with_plug_in(site, {"token": "old"}, {"token": "new"})
    async with connected(path) as kube:
        site.dev.refuses = lambda caller: caller["authorization"] == "Bearer old"
        assert await crowd(kube) == {"Bearer new"}
    assert starts() == 2


async def test_a_server_that_refuses_everybody_does_not_keep_the_plug_in_running(site, clock):
    path, starts = with_plug_in(site, *({"token": str(number)} for number in range(9)))
    site.dev.refuses = lambda _: True
    async with connected(path) as kube:
        for _ in range(8):
            with pytest.raises(ApiError):
                await kube.get("/who")
    assert starts() == 2


async def test_a_token_is_renewed_ahead_of_its_expiry_while_calls_go_on(site, clock):
    path, starts = with_plug_in(site, {"token": "old"} | lasting(900), {"token": "new"})
    async with connected(path) as kube:
        clock.ahead = 700
        assert (await crowd(kube), starts()) == ({"Bearer old"}, 1)
        clock.ahead = 800
        assert (await kube.get("/who"))["authorization"] == "Bearer old"
        async with asyncio.timeout(30):
            while await crowd(kube) != {"Bearer new"}:
                pass
    assert starts() == 2


async def test_a_plug_ins_certificate_is_renewed_for_open_sessions_too(site, clock):
    first, second = (exec_status(site.ca.issue(name)) for name in ("first", "second"))
    path, starts = with_plug_in(site, first | lasting(900), second)
    async with connected(path) as kube, kube.credentials.api_session() as of_the_watches:

        async def watcher():
            async with of_the_watches.get(f"{site.dev.url}/who") as response:
                return (await response.json())["certificate"]

        assert (await crowd(kube, "certificate"), await watcher()) == ({"first"}, "first")
        clock.ahead = 901
        assert (await crowd(kube, "certificate"), await watcher()) == ({"second"}, "second")
    assert starts() == 2


async def test_a_renewal_that_fails_is_tried_again_after_a_rest(site, clock, capfd):
    path, starts = with_plug_in(site, {"token": "old"} | lasting(900), "fail", {"token": "new"})
    async with connected(path) as kube:
        clock.ahead = 901
        for _ in range(3):
            with pytest.raises(TransientError, match="log-in exited with 1"):
                await kube.get("/who")
        assert starts() == 2
        clock.ahead += auth.RENEW_RETRY_SECONDS
        assert await crowd(kube) == {"Bearer new"}
    assert "Your session has ended" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("exec sleep 60", "did not end within"),
        ("exec yes", "printed more than 1 MiB"),
        ("echo secret-4711", "printed no ExecCredential"),
    ],
)
async def test_a_plug_in_that_misbehaves_is_named(site, monkeypatch, script, cause):
    monkeypatch.setattr(auth_plugins, "PLUG_IN_SECONDS", 0.2 if "sleep" in script else 30)
    with pytest.raises(TerminalError, match=cause) as raised:
        async with connected(with_user(site, {"exec": exec_entry("sh", args=["-c", script])})):
            pass
    assert "secret-4711" not in str(raised.value)


async def test_a_plug_in_can_ask_at_the_terminal(site):
    path, _ = with_plug_in(site, "ask")
    keyboard, terminal = pty.openpty()
    command = [sys.executable, "-m", "kubepace", "status", "dj", "--kubeconfig", path]
    options = {"stdin": terminal, "capture_output": True, "text": True, "timeout": 60}
    site.dev.refuses = lambda _: True
    os.write(keyboard, b"4711\n" * 2)  # It is asked once more after the refusal.
    ran = await asyncio.to_thread(subprocess.run, command, **options)
    os.close(keyboard)
    os.close(terminal)
    assert ran.stderr.startswith("Code?")
    assert {caller["authorization"] for caller in site.dev.callers} == {"Bearer 4711"}


@pytest.mark.parametrize("name", ["prod", "dev"], ids=["use-context", "the same names"])
async def test_another_clusters_token_is_never_taken_up(site, monkeypatch, name):
    later = write_context(site.folder / "later", "dev", site.dev.entry, {"token": "of-dev"})
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([with_user(site, {"token": "of-dev"}), later]))
    async with connected() as kube:
        write_context(site.folder / "config", name, site.prod.entry, {"token": "of-prod"})
        site.dev.refuses = lambda _: True
        with pytest.raises(ApiError):
            await kube.get("/who")
    assert {caller["authorization"] for caller in site.dev.callers} == {"Bearer of-dev"}
    assert site.prod.callers == []


@pytest.mark.parametrize("change", ["authority", "as", "as-groups"])
async def test_a_log_in_for_another_ca_or_with_fewer_rights_is_not_taken_up(site, change):
    """Tunnels give two clusters one address, and a new token must not be used without its `as`."""
    entry, user = site.dev.entry, {"token": "old", "as": "viewer"}
    async with connected(with_user(site, user)) as kube:
        if change == "authority":
            other = Authority(site.folder / "other").own.certificate
            entry = {"server": site.dev.url, "certificate-authority": str(other)}
        more = {"as": {"as": "guest"}, "as-groups": {"as-groups": ["guests"]}}.get(change, {})
        write_context(site.folder / "config", "dev", entry, user | {"token": "new"} | more)
        site.dev.refuses = lambda caller: caller["authorization"] == "Bearer old"
        with pytest.raises(ApiError):
            await kube.get("/who")
    assert {caller["authorization"] for caller in site.dev.callers} == {"Bearer old"}


async def test_a_new_log_in_of_the_same_context_is_taken_up(site):
    async with connected(with_user(site, {"token": "old", "as": "viewer"})) as kube:
        with_user(site, {"token": "new"})
        site.dev.refuses = lambda caller: caller["authorization"] == "Bearer old"
        caller = await kube.get("/who")
        assert str(kube.credentials) == (
            f"{site.dev.url} (context 'dev', user 'dev', acting as 'viewer')"
        )
    assert (caller["authorization"], caller["as"]) == (
        "Bearer new",
        [["impersonate-user", "viewer"]],
    )


async def test_a_redirect_takes_no_token_to_another_server(site):
    moved = Answer(status=307, headers={"Location": f"{site.prod.url}/who"})
    with serving(lambda _: moved, site.ca.issue("old", addresses=["127.0.0.1"])) as server:
        entry = site.dev.entry | {"server": server.url}
        path = write_context(site.folder / "config", "dev", entry, {"token": "t"})
        async with connected(path) as kube, kube.credentials.api_session() as session:
            with pytest.raises(Exception, match="redirects to another server"):
                await session.get(server.url)
    assert site.prod.callers == []


async def test_a_pod_uses_its_account_only_without_a_kubeconfig(site, monkeypatch, clock):
    account = site.folder / "pki"
    (account / "token").write_text("first")
    (account / "namespace").write_text("batch\n")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", account)
    for part, value in zip(("HOST", "PORT"), site.dev.address.split(":"), strict=True):
        monkeypatch.setenv(f"KUBERNETES_SERVICE_{part}", value)
    async with connected() as kube:
        assert kube.credentials.own_pod.startswith("batch/")
        assert await crowd(kube) == {"Bearer first"}
        (account / "token").write_text("second")
        clock.ahead = 2
        assert await crowd(kube) == {"Bearer second"}
    write_context(site.folder / ".kube" / "config", "prod", site.prod.entry, {})
    async with connected() as kube:
        assert (await crowd(kube, "server"), kube.credentials.own_pod) == ({"prod"}, None)
    with pytest.raises(TerminalError, match="it is missing"):
        async with connected(str(site.folder / "absent")):
            pass


async def test_an_expired_oidc_token_is_refreshed_and_saved_for_kubectl(site):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 900}).encode()).decode()
    fresh = f"e30.{claims.rstrip('=')}.e30"
    with serving(None) as provider:
        reply = {"token_endpoint": provider.url, "id_token": fresh, "refresh_token": "next"}
        provider.answer = lambda _: Answer(reply)
        config = {"idp-issuer-url": provider.url, "client-id": "c", "refresh-token": "r"}
        user = {"auth-provider": {"name": "oidc", "config": config | {"id-token": "old"}}}
        path = with_user(site, user)
        before = (site.folder / "config").read_text()
        for _ in range(2):
            async with connected(path) as kube:
                assert await crowd(kube) == {f"Bearer {fresh}"}
    after = before.replace("token: r\n", "token: next\n").replace("token: old", f"token: {fresh}")
    assert (site.folder / "config").read_text() == after
    _, refresh = provider.requests
    assert parse_qs(refresh.body.decode())["refresh_token"] == ["r"]


async def test_a_ca_without_key_identifiers_is_trusted_as_by_kubectl(site, monkeypatch):
    """Older EKS clusters have one, and Python's default refuses it from 3.13."""
    add = x509.CertificateBuilder.add_extension

    def without_identifiers(draft, extension, critical):
        is_identifier = isinstance(
            extension, x509.SubjectKeyIdentifier | x509.AuthorityKeyIdentifier
        )
        return draft if is_identifier else add(draft, extension, critical)

    monkeypatch.setattr(x509.CertificateBuilder, "add_extension", without_identifiers)
    # trustme looks up the CA's identifier, for an extension that is dropped above.
    absent = SimpleNamespace(value=x509.SubjectKeyIdentifier(b"absent"))
    monkeypatch.setattr(x509.Extensions, "get_extension_for_class", lambda *_: absent)
    old = Authority(site.folder / "old")
    async with noting_server("eks", old.issue("eks", addresses=["127.0.0.1"])) as server:
        strict = ssl.create_default_context(cafile=old.own.certificate)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        with pytest.raises(ssl.SSLCertVerificationError):
            await asyncio.open_connection(*server.address.split(":"), ssl=strict)
        entry = {"server": server.url, "certificate-authority": str(old.own.certificate)}
        async with connected(write_context(site.folder / "config", "eks", entry, {})) as kube:
            assert (await kube.get("/who"))["server"] == "eks"
