"""Checks the systems that the operator reads: its connections, the kubelets and metrics-server.

No webhook is called and no command is run. For an installed operator, a server that cannot be
reached from this machine is reported as unchecked, since the pod has another network and account.

The first 50 Ready nodes are tried. From outside the pod, the doctor shows the user's own
credentials to the kubelets, so it always verifies their certificates.
"""

import asyncio
import os
import shutil
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from msgspec import Struct
from msgspec.json import Decoder
from requests.utils import DEFAULT_CA_BUNDLE_PATH, get_environ_proxies, select_proxy
from yarl import URL

from kubepace.api.base import Json
from kubepace.api.connections import MANAGER_TYPES, Connection
from kubepace.api.settings import KubeletSettings, Settings
from kubepace.clients.chronos import ChronosClient
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections, Server, reply_error
from kubepace.clients.login import Login
from kubepace.clients.mesos import MesosClient
from kubepace.clients.monasca import MonascaClient
from kubepace.clients.prometheus import query
from kubepace.clients.usage import POD_METRICS, MetricsServerUsage
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.subscriptions import Poller
from kubepace.common.text import plural
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.rbac import credential_sources, is_allowed
from kubepace.doctor.report import (
    Check,
    failed,
    first_few,
    is_forbidden,
    passed,
    unchecked,
    warning,
)
from kubepace.kube.access import Permission
from kubepace.kube.client import NODES, PAGE_SIZE, PODS, ApiError, KubeClient
from kubepace.kube.kubelet import KubeletClient, UntrustedKubeletError
from kubepace.kube.objects import is_usable_node
from kubepace.kube.transport import is_direct
from kubepace.powerpool.managers.cluster import Managers

TIMEOUT_SECONDS = 20.0
# The clients use these phrases for failures that the operator's pod might not have.
_LOCAL_FAILURES = (
    "cannot be reached",
    "timed out",
    "is not trusted",
    "lacks the right",
    "pip install",
)
MAX_NODES = 50
_FIX = (
    "Let the operator reach each node's port 10250 and get nodes/stats, or set"
    " kubelet.addressType, kubelet.caFile or another usage.source."
)


class _UntestableError(Exception):
    """The connection cannot be tried without side effects."""


async def check_connection(kube: KubeClient | None, operator: CheckedOperator, name: str) -> Check:
    settings, deployment = operator.settings.connections[name], operator.deployment
    # A path in the cluster's configuration must never make this machine's file be read and sent.
    has_files = any(isinstance(each, Path) for each in credential_sources(settings))
    if deployment and (has_files or settings.type in MANAGER_TYPES):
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
    if settings.type in MANAGER_TYPES:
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


async def _manager(server: Server) -> str:
    """List the machines and the waiting work, which changes nothing."""
    with closing(Connections({server.name: server.settings})) as connections:
        managers = Managers(connections, CommandRunner(connections), Poller(), None)
        try:
            view = await managers.named(server.name).read()
        except TerminalError as error:
            raise TransientError(error.why.message) from None
    return f"it lists {plural(len(view.nodes), 'machine')}; draining was not tried"


_PROBES: dict[str, Callable[[Server], Awaitable[str]]] = {
    "prometheus": _prometheus,
    "chronos": _chronos,
    "marathon": _marathon,
    "mesos": _mesos,
    "monasca": _monasca,
    "webhook": _webhook,
    "command": _command,
    "slurm": _manager,
    "plugin": _manager,
}


class _Summary(Struct):
    node: Json


async def check_kubelets(
    kube: KubeClient, operator: CheckedOperator, local: KubeletSettings
) -> Check:
    """Ask the kubelets for their statistics. `local` says how this machine reaches them."""
    source, stats = operator.settings.usage.source, Permission("get", "", "nodes/stats")
    if source != "kubelet" and not await is_allowed(kube, operator, stats):
        message = f"CPU usage comes from {source}, and the operator may not read kubelets"
        return unchecked(message, "For BandwidthPools of pods, grant get on nodes and nodes/stats.")
    nodes = await _nodes(kube, operator.settings)
    if not (tried := nodes[:MAX_NODES]):
        return unchecked("this user sees no Ready node", "Run this again while a pod is running.")
    async with AsyncExitStack() as cleanup:
        settings = operator.settings.kubelet
        if operator.deployment:
            settings = _from_outside(operator, local, cleanup)
        kubelets = KubeletClient(kube, settings)
        cleanup.push_async_callback(kubelets.close)
        errors = await asyncio.gather(*(_error_from(kubelets, node) for node in tried))
    failures = {node: error for node, error in zip(tried, errors, strict=True) if error}
    count = f"{len(tried) - len(failures)} of {len(tried)} answered"
    count += " from here" if operator.deployment else ""
    count += f", and the other {len(nodes) - len(tried)} were not tried" if nodes != tried else ""
    if not failures:
        if settings.insecure_skip_tls_verify:
            message = f"{count}, but anyone who poses as a kubelet gets the operator's token"
            fix = "Set kubelet.caFile in place of kubelet.insecureSkipTlsVerify."
            return warning(message, fix)
        return passed(count)
    certain = [error for error in failures.values() if _affects_operator(operator, error)]
    cause = (certain or list(failures.values()))[0]
    message = f"{count}; no answer from {first_few(failures)}: {cause}"
    if operator.deployment and not certain:
        return operator.deployment.unchecked_from_here(message)
    if source != "kubelet":
        return warning(f"{message}. Only BandwidthPools of pods need them", _FIX)
    untrusted = [error for error in certain if isinstance(error, UntrustedKubeletError)]
    if untrusted == certain and await _has_metrics_server(kube, operator):
        message = (
            f"{count}; {untrusted[0].brief}. CPU usage on {first_few(failures)} comes from"
            " metrics-server instead, which is coarser, and has no traffic for BandwidthPools"
        )
        return warning(message, _FIX)
    return failed(message, _FIX)


async def check_metrics_server(kube: KubeClient, operator: CheckedOperator) -> Check:
    namespace = next(iter(operator.settings.namespaces), operator.namespace)
    try:
        await kube.get(POD_METRICS.path(namespace))
    except ApiError as error:
        if is_forbidden(error):
            raise
        message = "it is not installed" if error.code == 404 else f"it does not answer: {error}"
        return failed(message, "Get `kubectl top pods` to work, or set another usage.source.")
    return passed("it serves the metrics of pods")


async def _has_metrics_server(kube: KubeClient, operator: CheckedOperator) -> bool:
    namespace = next(iter(operator.settings.namespaces), operator.namespace)
    try:
        await MetricsServerUsage(kube).fetch(namespace)
    except TransientError:
        return False
    return await is_allowed(kube, operator, Permission("list", "metrics.k8s.io", "pods", namespace))


def _from_outside(
    operator: CheckedOperator, local: KubeletSettings, cleanup: AsyncExitStack
) -> KubeletSettings:
    """Ignore the settings with which a ConfigMap could redirect the user's token."""
    ca_file = None
    if operator.kubelet_ca:
        ca_file = Path(cleanup.enter_context(TemporaryDirectory()), "kubelet-ca.crt")
        ca_file.write_text(operator.kubelet_ca, encoding="utf-8")
    kind = operator.settings.kubelet.address_type
    return KubeletSettings(ca_file=ca_file, address_type=kind, endpoints=local.endpoints)


def _affects_operator(operator: CheckedOperator, error: TransientError) -> bool:
    """Say whether the operator must meet this error too. A pod meets the same certificate."""
    if not operator.deployment:
        return True
    settings = operator.settings.kubelet
    has_unknown_ca = settings.ca_file and not operator.kubelet_ca
    trusts_more = settings.insecure_skip_tls_verify or has_unknown_ca
    is_untrusted = isinstance(error.__cause__, aiohttp.ClientConnectorCertificateError)
    return is_untrusted and not trusts_more and not settings.endpoints


async def _error_from(kubelets: KubeletClient, node: str) -> TransientError | None:
    try:
        await kubelets.summary(node, Decoder(_Summary), only_cpu_and_memory=True)
    except TransientError as error:
        return error
    return None


async def _nodes(kube: KubeClient, settings: Settings) -> list[str]:
    try:
        return [
            node["metadata"]["name"]
            async for page in kube.pages(NODES.path())
            for node in page["items"]
            if is_usable_node(node)  # The others may be powered off on purpose.
        ]
    except ApiError as error:
        if not is_forbidden(error):
            raise
    # An operator without PowerPools may not list nodes, and learns their names from pods.
    names = {settings.power.own_node, *settings.kubelet.endpoints}
    running = {"fieldSelector": "status.phase=Running", "limit": str(PAGE_SIZE)}
    for namespace in settings.namespaces or [""]:
        pods = (await kube.get(PODS.path(namespace), running))["items"]
        names |= {pod["spec"].get("nodeName") for pod in pods}
    return sorted(name for name in names if name)
