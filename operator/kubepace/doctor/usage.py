"""Checks the sources of CPU usage: kubelets and metrics-server. Prometheus is a connection.

The first 50 Ready nodes are tried. From outside the pod, the doctor shows the user's own
credentials to the kubelets, so it always verifies their certificates.
"""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from msgspec import Struct
from msgspec.json import Decoder

from kubepace.api.base import Json
from kubepace.api.settings import KubeletSettings, Settings
from kubepace.clients.usage import POD_METRICS, MetricsServerUsage
from kubepace.common.errors import TransientError
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.rbac import Permission, is_allowed
from kubepace.doctor.report import Check, failed, is_forbidden, listed, passed, unchecked, warning
from kubepace.kube.client import NODES, PAGE_SIZE, PODS, ApiError, KubeClient
from kubepace.kube.kubelet import KubeletClient, UntrustedKubeletError
from kubepace.kube.objects import is_usable_node

MAX_NODES = 50
_FIX = (
    "Let the operator reach each node's port 10250 and get nodes/stats, or set"
    " kubelet.addressType, kubelet.caFile or another usage.source."
)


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
    message = f"{count}; no answer from {listed(failures)}: {cause}"
    if operator.deployment and not certain:
        return operator.deployment.unchecked_from_here(message)
    if source != "kubelet":
        return warning(f"{message}. Only BandwidthPools of pods need them", _FIX)
    untrusted = [error for error in certain if isinstance(error, UntrustedKubeletError)]
    if untrusted == certain and await _has_metrics_server(kube, operator):
        message = (
            f"{count}; {untrusted[0].brief}. CPU usage on {listed(failures)} comes from"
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
