"""Loopback servers that note who calls them, and kubeconfigs and plug-ins to reach them with."""

import base64
import json
import ssl
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import yaml
from aiohttp import web

from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient

EXEC_VERSION = "client.authentication.k8s.io/v1"
# It notes each start, and answers with the next of the statuses, or else the last.
PLUG_IN = """#!{python} -S
import json, os, sys
with open(sys.argv[0] + ".calls", "a+") as calls:
    calls.write(os.environ["KUBERNETES_EXEC_INFO"] + "\\n")
    calls.seek(0)
    statuses = {statuses!r}
    status = statuses[min(len(calls.readlines()), len(statuses)) - 1]
if status == "ask":
    print("Code?", file=sys.stderr, flush=True)
    status = dict(token=input())
elif status == "echo":
    spec = json.loads(os.environ["KUBERNETES_EXEC_INFO"])["spec"]
    told = json.dumps([sys.argv[1:], os.environ.get("REALM"), spec], sort_keys=True)
    status = dict(token=told.encode().hex())
elif status == "fail":
    sys.exit("Your session has ended")
print(json.dumps(dict(apiVersion={version!r}, kind="ExecCredential", status=status)))
"""


def write_plug_in(path, *statuses):
    """Returns a function that counts its starts."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(PLUG_IN.format(python=sys.executable, statuses=statuses, version=EXEC_VERSION))
    path.chmod(0o755)
    calls = path.with_name(f"{path.name}.calls")
    calls.touch()
    return lambda: len(calls.read_text().splitlines())


def exec_entry(command, **more):
    entry = {"apiVersion": EXEC_VERSION, "command": str(command), "interactiveMode": "IfAvailable"}
    return entry | more


def exec_status(pair):
    return {
        "clientCertificateData": pair.certificate.read_text(),
        "clientKeyData": pair.key.read_text(),
    }


def inline(file):
    return base64.b64encode(file.read_bytes()).decode()


def write_context(path, name, cluster, user, **overrides):
    """A kubeconfig whose one context, cluster and user all have that name."""
    config = {
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "current-context": name,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config | overrides))
    return str(path)


@asynccontextmanager
async def noting_server(name, identity=None, clients=None):
    """Answers with its name and the caller's identity, unless `refuses` picks that caller out."""
    server = SimpleNamespace(callers=[], refuses=lambda caller: False)

    async def answer(request):
        certificate = request.get_extra_info("peercert") or {}
        headers = [[key.lower(), value] for key, value in request.headers.items()]
        caller = {
            "server": name,
            "path": request.path,
            "authorization": request.headers.get("Authorization"),
            "certificate": dict(each[0] for each in certificate.get("subject", ())).get(
                "commonName"
            ),
            "as": sorted(each for each in headers if each[0].startswith("impersonate-")),
        }
        server.callers.append(caller)
        if server.refuses(caller):
            return web.json_response({"message": "Unauthorized"}, status=401)
        return web.Response(text=json.dumps(caller), content_type="application/json")

    tls = None
    if identity:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(identity.certificate, identity.key)
    if clients:
        tls.verify_mode = ssl.CERT_OPTIONAL
        tls.load_verify_locations(clients.own.certificate)
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    server.address = f"127.0.0.1:{runner.addresses[0][1]}"
    server.url = f"{'https' if identity else 'http'}://{server.address}"
    try:
        yield server
    finally:
        await runner.cleanup()


@asynccontextmanager
async def connected(kubeconfig=None, context=None):
    kube = KubeClient(await Credentials.load(kubeconfig, context))
    try:
        yield kube
    finally:
        await kube.close()
