"""Tries each connection in a way that starts nothing: no hook is called, and no command run."""

import asyncio
import os
import shutil
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path

from requests.utils import DEFAULT_CA_BUNDLE_PATH, get_environ_proxies, select_proxy
from yarl import URL

from kubepace.api.connections import Connection
from kubepace.clients.chronos import ChronosClient
from kubepace.clients.connections import Server, reply_error
from kubepace.clients.login import Login
from kubepace.clients.mesos import MesosClient
from kubepace.clients.monasca.client import MonascaClient
from kubepace.clients.prometheus import query
from kubepace.common.errors import TransientError, describe
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.rbac import sources
from kubepace.doctor.report import Check, Result
from kubepace.kube.client import KubeClient
from kubepace.kube.proxies import is_direct

TIMEOUT_SECONDS = 20.0
# How the adapters word the failures that a pod, with its own network and account, may not meet.
_OF_THIS_MACHINE = (
    "cannot be reached",
    "timed out",
    "is not trusted",
    "lacks the right",
    "pip install",
)


class _UnknownError(Exception):
    """There is no harmless way to find out."""


async def check_connection(kube: KubeClient | None, operator: CheckedOperator, name: str) -> Check:
    settings, title = operator.settings.connections[name], f"connection/{name}"
    installed = operator.installed
    from_the_pod = f"Try from the pod: {installed.from_the_pod}" if installed else None
    # A path in the cluster's configuration must never make this machine's file be read and sent.
    has_files = any(isinstance(each, Path) for each in sources(settings))
    if installed and (has_files or settings.command):
        return Check(title, Result.UNCHECKED, "it needs files that only the pod has", from_the_pod)
    is_the_source = operator.settings.usage.source == "prometheus"
    is_the_source &= operator.settings.usage.connection == name
    with closing(Server(name, settings, kube)) as server:
        probe = _cpu_counters if is_the_source else _PROBES[settings.type]
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if settings.type == "webhook":
                    await Login(f"connection {name}", settings, kube).header()
                found = await probe(server)
        except _UnknownError as error:
            return Check(title, Result.UNCHECKED, str(error), "Call the receiver by hand.")
        except (TransientError, TimeoutError) as error:
            cause = server.scrub(describe(error))
            if installed and any(words in cause for words in _OF_THIS_MACHINE):
                return Check(title, Result.UNCHECKED, f"from here, {cause}", from_the_pod)
            return Check(title, Result.FAILED, cause, _fix(name, settings))
    return Check(title, Result.PASSED, f"from here, {found}" if installed else found)


def _fix(name: str, settings: Connection) -> str:
    if settings.command:
        return f"Install the program where the operator runs, or mend connections.{name}.command."
    # The rest of a web hook's URL may be its key.
    server = f"{settings.url.host}:{settings.url.port}"
    return f"See that {server} is up, and check the url, log-in and caFile of connections.{name}."


async def _prometheus(server: Server) -> str:
    await query(server, "1")
    return "Prometheus answers a query"


async def _cpu_counters(server: Server) -> str:
    metric = "container_cpu_usage_seconds_total"
    _, series = await query(server, f'count({metric}{{namespace!="",pod!="",container!=""}})')
    if not series:
        raise TransientError(f"Prometheus has no {metric}; have it scrape the kubelets' cAdvisor")
    return "Prometheus has the CPU time of containers"


async def _chronos(server: Server) -> str:
    await ChronosClient(server).listing()
    return "Chronos lists its jobs"


async def _marathon(server: Server) -> str:
    reply = await server.call("GET", "/v2/deployments")
    if reply.status != 200:
        raise reply_error(server, reply)
    if not isinstance(reply.json(), list):
        raise TransientError(f"connection {server.name} does not answer as Marathon does")
    return "Marathon lists its deployments"


async def _mesos(server: Server) -> str:
    await MesosClient(server).figures(None)
    return "the Mesos master lists its agents, and if any is active, at least one answers"


async def _monasca(server: Server) -> str:
    await MonascaClient(server).history("kubepace.doctor", {}, time.time())
    return "Keystone accepts the log-in and Monasca answers a query; writing was not tried"


async def _webhook(server: Server) -> str:
    """Any request might set a hook off, so the connection is closed before one."""
    url, label = server.settings.url, f"connection {server.name}"
    if select_proxy(str(url), get_environ_proxies(str(url))) and not is_direct(URL(str(url))):
        raise _UnknownError("it is behind a proxy, and only a request would reach it")
    ca_file = server.settings.ca_file or os.environ.get("REQUESTS_CA_BUNDLE")
    try:
        roots = ca_file or DEFAULT_CA_BUNDLE_PATH
        tls = ssl.create_default_context(cafile=roots) if url.scheme == "https" else None
    except OSError:
        raise TransientError(f"{label} cannot read certificates from {ca_file}") from None
    try:
        async with asyncio.timeout(server.settings.timeout):
            _, writer = await asyncio.open_connection(str(url.host).strip("[]"), url.port, ssl=tls)
    except ssl.SSLCertVerificationError:
        raise TransientError(f"{label} has a certificate that is not trusted") from None
    except (OSError, UnicodeError):
        raise TransientError(f"{label} cannot be reached") from None
    writer.transport.abort()
    return "its server takes connections; no request was sent, so path and log-in are untried"


async def _command(server: Server) -> str:
    # Its arguments may hold a secret.
    program = (server.settings.command or ("",))[0]
    if not shutil.which(program):
        raise TransientError(f"{program} is missing or not executable")
    return f"{program} is executable; it was not run"


_PROBES: dict[str, Callable[[Server], Awaitable[str]]] = {
    "prometheus": _prometheus,
    "chronos": _chronos,
    "marathon": _marathon,
    "mesos": _mesos,
    "monasca": _monasca,
    "webhook": _webhook,
    "command": _command,
}
