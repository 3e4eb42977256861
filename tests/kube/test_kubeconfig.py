"""For each kubeconfig, the real kubectl and kubepace reach the same server as the same user."""

import asyncio
import base64
import json
import os
from asyncio.subprocess import DEVNULL, PIPE
from dataclasses import dataclass, field

import pytest

from kubepace.common.errors import TerminalError, TransientError
from kubepace.sandbox import tools
from tests.support.kubeconfigs import (
    connected,
    exec_entry,
    exec_status,
    inline,
    noting_server,
    write_context,
    write_plug_in,
)

ID_TOKEN = "e30.{}.e30".format(base64.urlsafe_b64encode(b'{"exp":9999999999}').decode())
CERTIFICATE = {"client-certificate": "../pki/ann.crt", "client-key": "../pki/ann.key"}
ACTING = {"as": "viewer", "as-uid": "7", "as-groups": ["read", "audit"]}


@dataclass
class Case:
    """It changes the file `dev`. Values in braces are filled in once the servers run."""

    reaches: str | None = "dev"
    listed: str = "dev"
    flags: dict = field(default_factory=dict)
    cluster: dict = field(default_factory=dict)
    user: dict = field(default_factory=lambda: {"token": "of-dev"})
    file: dict = field(default_factory=dict)
    env: dict = field(default_factory=dict)


def context(name, cluster, user):
    return {"contexts": [{"name": name, "context": {"cluster": cluster, "user": user}}]}


BEHIND_A_PROXY = {"server": "http://api.invalid"}
CASES = {
    "the first file's context": Case(listed="dev:prod"),
    "the other order": Case("prod", listed="prod:dev"),
    "a first file without one": Case("prod", "dev:prod", file={"current-context": ""}),
    "missing, empty and repeated files": Case(listed=":absent:empty:dev:prod:dev"),
    "the first entry of a name": Case(
        "dev",
        "dev:prod",
        file={"current-context": "prod", "clusters": [{"name": "prod", "cluster": "{dev}"}]},
    ),
    "entries from two files": Case("prod", "dev:prod", file=context("dev", "prod", "dev")),
    "--context": Case("prod", "dev:prod", {"context": "prod"}),
    "--kubeconfig": Case("prod", "dev", {"kubeconfig": "prod/config"}),
    "--kubeconfig is not merged": Case(
        None, "dev", {"kubeconfig": "prod/config", "context": "dev"}
    ),
    "the default file": Case("prod", listed=""),
    "an unknown context": Case(None, "dev:prod", file={"current-context": "gone"}),
    "a name twice": Case(None, file={"users": [{"name": "dev", "user": {}}] * 2}),
    "a path in the server": Case(cluster={"server": "{url}/k8s/clusters/one/"}),
    "a relative CA": Case(cluster={"certificate-authority": "../pki/ca.crt"}),
    "an inline CA": Case(
        cluster={"certificate-authority": None, "certificate-authority-data": "{ca}"}
    ),
    "no CA": Case(None, cluster={"certificate-authority": None}),
    "no check": Case(cluster={"certificate-authority": None, "insecure-skip-tls-verify": True}),
    "a CA and no check": Case(None, cluster={"insecure-skip-tls-verify": True}),
    "tls-server-name": Case(cluster={"tls-server-name": "api.invalid"}),
    "a wrong tls-server-name": Case(None, cluster={"tls-server-name": "other.invalid"}),
    "a relative tokenFile": Case(user={"tokenFile": "token"}),
    "a token and a tokenFile": Case(user={"token": "written", "tokenFile": "token"}),
    "a missing tokenFile": Case(None, user={"tokenFile": "absent"}),
    "a password": Case(user={"username": "ann", "password": "s3:cret"}),
    "a password and a token": Case(None, user={"username": "ann", "token": "t"}),
    "a relative certificate": Case(user=CERTIFICATE),
    "a certificate and a token": Case(user=CERTIFICATE | {"token": "t"}),
    "a token without TLS": Case(
        "plain", cluster={"server": "{plain}"}, user={"token": "t"} | ACTING
    ),
    "as": Case(user={"token": "t", "as": "viewer"}),
    "as, in full": Case(
        user=CERTIFICATE | ACTING | {"as-user-extra": {"acme.io/team": ["a", "b"], "why": ["c"]}}
    ),
    "groups without as": Case(None, user={"token": "t", "as-groups": ["read"]}),
    "a relative plug-in": Case(
        user={"exec": exec_entry("./echo", args=["a b"], env=[{"name": "REALM", "value": "x"}])}
    ),
    "a plug-in that is told the cluster": Case(
        cluster={
            "tls-server-name": "api.invalid",
            "extensions": [{"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}}],
        },
        user={"exec": exec_entry("./echo", provideClusterInfo=True)},
    ),
    "a plug-in's certificate": Case(user={"exec": exec_entry("../dev/certify")}),
    "a plug-in and a token": Case(user={"exec": exec_entry("./echo"), "token": "written"}),
    "a plug-in and a certificate": Case(user={"exec": exec_entry("./echo")} | CERTIFICATE),
    "a plug-in that is not in PATH": Case(None, user={"exec": exec_entry("certify")}),
    "a plug-in that needs a terminal": Case(
        None, user={"exec": exec_entry("./echo", interactiveMode="Always")}
    ),
    "oidc": Case(
        user={
            "auth-provider": {
                "name": "oidc",
                "config": {"idp-issuer-url": "{url}", "client-id": "c", "id-token": ID_TOKEN},
            }
        }
    ),
    "proxy-url": Case("plain", cluster=BEHIND_A_PROXY | {"proxy-url": "{plain}"}),
    "proxy-url, whatever NO_PROXY says": Case(
        "plain", cluster=BEHIND_A_PROXY | {"proxy-url": "{plain}"}, env={"NO_PROXY": "*"}
    ),
    "proxy-url for TLS": Case(cluster={"server": "https://api.invalid", "proxy-url": "{tunnel}"}),
    "HTTPS_PROXY": Case(cluster={"server": "https://api.invalid"}, env={"HTTPS_PROXY": "{tunnel}"}),
    "loopback is not proxied": Case(env={"HTTPS_PROXY": "{plain}"}),
}


@pytest.fixture(scope="module")
def kubectl():
    return tools.install(tools.KUBECTL) / "bin" / "kubectl"


@pytest.fixture
async def tunnel(site):
    """A proxy that leads every CONNECT to the server `dev`."""

    async def copy(reader, writer):
        try:
            while chunk := await reader.read(2**16):
                writer.write(chunk)
        finally:
            writer.close()

    async def connect(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection(*site.dev.address.split(":"))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        both = copy(reader, far_writer), copy(far_reader, writer)
        await asyncio.gather(*both, return_exceptions=True)

    async with await asyncio.start_server(connect, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def arrange(case, site, monkeypatch, **values):
    def filled(tree):
        text = json.dumps(tree).replace('"{dev}"', json.dumps(site.dev.entry))
        for name, value in values.items():
            text = text.replace(f"{{{name}}}", value)
        return json.loads(text)

    dev = site.folder / "dev"
    cluster = filled(site.dev.entry | case.cluster)
    write_context(dev / "config", "dev", cluster, filled(case.user), **filled(case.file))
    for folder in ("prod", ".kube"):
        write_context(
            site.folder / folder / "config", "prod", site.prod.entry, {"token": "of-prod"}
        )
    (dev / "token").write_text("from-the-file\n")
    write_plug_in(dev / "echo", "echo")
    write_plug_in(dev / "certify", exec_status(site.ca.issue("ann")))
    (site.folder / "empty").mkdir()
    (site.folder / "empty" / "config").touch()
    monkeypatch.chdir(site.folder)
    # Where kubectl finds no server, it would otherwise try a port that is not this test's.
    monkeypatch.setenv("KUBERNETES_MASTER", f"{values['plain']}/unconfigured")
    listed = os.pathsep.join(name and f"{name}/config" for name in case.listed.split(":"))
    for name, value in (filled(case.env) | {"KUBECONFIG": listed}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
async def test_both_reach_the_same_server_as_the_same_user(
    kubectl, site, tunnel, monkeypatch, case
):
    async with noting_server("plain") as plain:
        values = {"url": site.dev.url, "ca": inline(site.ca.own.certificate)}
        arrange(case, site, monkeypatch, plain=plain.url, tunnel=tunnel, **values)
        flags = [f"--{name}={value}" for name, value in case.flags.items()]
        process = await asyncio.create_subprocess_exec(
            kubectl, "get", "--raw=/who", *flags, stdin=DEVNULL, stdout=PIPE, stderr=PIPE
        )
        out, err = await asyncio.wait_for(process.communicate(), 60)
        theirs = None if process.returncode else json.loads(out)
        try:
            async with connected(**case.flags) as kube:
                ours = await kube.get("/who")
        except (TerminalError, TransientError):
            ours = None
    assert (theirs and theirs["server"]) == case.reaches, err
    if ours and case.cluster.get("server", "").endswith("/one/"):
        # kubectl drops the server's path from a raw call, and from no other.
        assert ours["path"] == "/k8s/clusters/one/who"
        ours["path"] = theirs["path"]
    assert ours == theirs
