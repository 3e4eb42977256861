"""MERGED: Checks the sources of CPU time. Prometheus is checked as a connection.

Reads the kubelets' statistics, as the operator does.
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
from kubepace.doctor.report import Check, Result, is_forbidden, listed
from kubepace.kube.client import NODES, PAGE_SIZE, PODS, ApiError, KubeClient
from kubepace.kube.kubelet import KubeletClient, UntrustedKubeletError
from kubepace.kube.objects import is_usable_node

MOST_TRIED = 50
FIX = (
    "Let the operator reach each node's port 10250 and get nodes/stats, or set"
    " kubelet.addressType, kubelet.caFile or another usage.source."
    " See docs/install.md, Reaching the kubelets."
)


class _Summary(Struct):
    node: Json


async def check_kubelets(
    kube: KubeClient, operator: CheckedOperator, here: KubeletSettings
) -> Check:
    """`here` says how this machine reaches them."""
    nodes = await _nodes(kube, operator.settings)
    if not (tried := nodes[:MOST_TRIED]):
        message = "no node is Ready, or this user sees none"
        return Check("kubelets", Result.UNCHECKED, message, "Run this again while a pod runs.")
    async with AsyncExitStack() as cleanup:
        settings = operator.settings.kubelet
        if operator.installed:
            settings = _from_outside(operator, here, cleanup)
        kubelets = KubeletClient(kube, settings)
        cleanup.push_async_callback(kubelets.close)
        errors = await asyncio.gather(*(_try(kubelets, node) for node in tried))
    failures = {node: error for node, error in zip(tried, errors, strict=True) if error}
    count = f"{len(tried) - len(failures)} of {len(tried)} answered"
    count += " from here" if operator.installed else ""
    count += f", and the other {len(nodes) - len(tried)} were not tried" if nodes != tried else ""
    if not failures:
        if settings.insecure_skip_tls_verify:
            message = f"{count}, but whoever can pose as a kubelet gets the operator's token"
            fix = "Set kubelet.caFile in place of kubelet.insecureSkipTlsVerify."
            return Check("kubelets", Result.WARNING, message, fix)
        return Check("kubelets", Result.PASSED, count)
    certain = [error for error in failures.values() if _holds_for_the_operator(operator, error)]
    message = f"{count}; not {listed(failures)}: {(certain or list(failures.values()))[0]}"
    if operator.installed and not certain:
        fix = f"Try from the pod: {operator.installed.from_the_pod}"
        return Check("kubelets", Result.UNCHECKED, message, fix)
    if operator.settings.usage.source != "kubelet":
        message += ". Only BandwidthPools of pods need them"
        return Check("kubelets", Result.WARNING, message, FIX)
    closed = [error for error in certain if isinstance(error, UntrustedKubeletError)]
    if closed == certain and await _has_metrics_server(kube, operator):
        message = (
            f"{count}; {closed[0].brief}. CPU time on {listed(failures)} comes from metrics-server"
            " instead, which is coarser, and has no traffic for BandwidthPools of pods"
        )
        return Check("kubelets", Result.WARNING, message, FIX)
    return Check("kubelets", Result.FAILED, message, FIX)


async def _has_metrics_server(kube: KubeClient, operator: CheckedOperator) -> bool:
    namespace = next(iter(operator.settings.namespaces), operator.namespace)
    try:
        await MetricsServerUsage(kube).fetch(namespace)
    except TransientError:
        return False
    return await is_allowed(kube, operator, Permission("list", "metrics.k8s.io", "pods", namespace))


def _from_outside(
    operator: CheckedOperator, here: KubeletSettings, cleanup: AsyncExitStack
) -> KubeletSettings:
    """The user's own token is sent, so no ConfigMap may redirect it or turn the check off."""
    ca_file = None
    if operator.kubelet_ca:
        ca_file = Path(cleanup.enter_context(TemporaryDirectory()), "kubelet-ca.crt")
        ca_file.write_text(operator.kubelet_ca, encoding="utf-8")
    kind = operator.settings.kubelet.address_type
    return KubeletSettings(ca_file=ca_file, address_type=kind, endpoints=here.endpoints)


def _holds_for_the_operator(operator: CheckedOperator, error: TransientError) -> bool:
    """A pod has another network and account than this machine, but meets the same certificate."""
    if not operator.installed:
        return True
    its = operator.settings.kubelet
    trusts_more = its.insecure_skip_tls_verify or (its.ca_file and not operator.kubelet_ca)
    is_untrusted = isinstance(error.__cause__, aiohttp.ClientConnectorCertificateError)
    return is_untrusted and not trusts_more and not its.endpoints


async def _try(kubelets: KubeletClient, node: str) -> TransientError | None:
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
            if is_usable_node(node)  # The others may be asleep on purpose.
        ]
    except ApiError as error:
        if not is_forbidden(error):
            raise
    # Without power, the operator may not list nodes, and learns of them from pods.
    names = {settings.power.own_node, *settings.kubelet.endpoints}
    running = {"fieldSelector": "status.phase=Running", "limit": str(PAGE_SIZE)}
    for namespace in settings.namespaces or [""]:
        pods = (await kube.get(PODS.path(namespace), running))["items"]
        names |= {pod["spec"].get("nodeName") for pod in pods}
    return sorted(name for name in names if name)


async def check_metrics_server(kube: KubeClient, operator: CheckedOperator) -> Check:
    namespace = next(iter(operator.settings.namespaces), operator.namespace)
    try:
        await kube.get(POD_METRICS.path(namespace))
    except ApiError as error:
        if is_forbidden(error):
            raise
        message = "it is not installed" if error.code == 404 else f"it does not answer: {error}"
        fix = "Get `kubectl top pods` to work, or set another usage.source."
        return Check("metrics-server", Result.FAILED, message, fix)
    return Check("metrics-server", Result.PASSED, "it serves the metrics of pods")


async def check_kubelets_if_read(
    kube: KubeClient, operator: CheckedOperator, here: KubeletSettings
) -> Check:
    source = operator.settings.usage.source
    if source == "kubelet" or await is_allowed(
        kube, operator, Permission("get", "", "nodes/stats")
    ):
        return await check_kubelets(kube, operator, here)
    message = f"CPU time comes from {source}, and the operator has no right to read kubelets"
    fix = "Only for BandwidthPools of pods: grant get on nodes and nodes/stats."
    return Check("kubelets", Result.UNCHECKED, message, fix)
