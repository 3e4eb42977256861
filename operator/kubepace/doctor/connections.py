"""Checks each configured connection in a way that starts nothing and writes nothing.

No webhook is called and no command is run. For an installed operator, a server that cannot be
reached from this machine is reported as unchecked, since the pod has another network and account.
"""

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
from kubepace.clients.monasca import MonascaClient
from kubepace.clients.prometheus import query
from kubepace.common.errors import TransientError, describe
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.rbac import credential_sources
from kubepace.doctor.report import Check, failed, passed, unchecked
from kubepace.kube.client import KubeClient
from kubepace.kube.transport import is_direct

TIMEOUT_SECONDS = 20.0
# The clients use these phrases for failures that the operator's pod might not have.
_LOCAL_FAILURES = (
    "cannot be reached",
    "timed out",
    "is not trusted",
    "lacks the right",
    "pip install",
)


class _UntestableError(Exception):
    """The connection cannot be tried without side effects."""


async def check_connection(kube: KubeClient | None, operator: CheckedOperator, name: str) -> Check:
    settings, deployment = operator.settings.connections[name], operator.deployment
    # A path in the cluster's configuration must never make this machine's file be read and sent.
    has_files = any(isinstance(each, Path) for each in credential_sources(settings))
    if deployment and (has_files or settings.command):
        return deployment.unchecked_from_here("it needs files that only the pod has")
    usage = operator.settings.usage
    is_usage_source = usage.source == "prometheus" and usage.connection == name
    with closing(Server(name, settings, kube)) as server:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                if settings.type == "webhook":
                    await Login(f"connection {name}", settings, kube).header()
                found = await (_cpu_counters if is_usage_source else _PROBES[settings.type])(server)
        except _UntestableError as error:
            return unchecked(str(error), "Call the receiver by hand.")
        except (TransientError, TimeoutError) as error:
            cause = server.scrub(describe(error))
            if deployment and any(words in cause for words in _LOCAL_FAILURES):
                return deployment.unchecked_from_here(f"from here, {cause}")
            return failed(cause, _fix(name, settings))
    return passed(f"from here, {found}" if deployment else found)


def _fix(name: str, settings: Connection) -> str:
    if settings.command:
        setting = f"connections.{name}.command"
        return f"Install the program where the operator runs, or correct {setting}."
    # The path and query of a webhook's URL may hold a secret, so they are not shown.
    server = f"{settings.url.host}:{settings.url.port}"
    return f"Check that {server} is up, and the url, login and caFile of connections.{name}."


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
    return "Keystone accepts the login and Monasca answers a query; writing was not tried"


async def _webhook(server: Server) -> str:
    """Connect and close again, since any request might trigger the webhook."""
    url, label = server.settings.url, f"connection {server.name}"
    if select_proxy(str(url), get_environ_proxies(str(url))) and not is_direct(URL(str(url))):
        raise _UntestableError("it is behind a proxy, and only a request would reach it")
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
    return "its server accepts connections; no request was sent, so the path and login are untested"


async def _command(server: Server) -> str:
    # The arguments may hold a secret, so they are not shown.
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
