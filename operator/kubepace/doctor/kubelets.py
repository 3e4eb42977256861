"""Reads the kubelets' statistics, as the operator does."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
from msgspec import Struct
from msgspec.json import Decoder

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import NODES, PAGE_SIZE, PODS, ApiError, Kube
from kubepace.adapters.kube.kubelets import ClosedKubeletError, Kubelets
from kubepace.adapters.kube.objects import is_usable_node
from kubepace.adapters.usage.metrics_server import MetricsServerUsage
from kubepace.api.base import Json
from kubepace.api.settings import KubeletSettings, Settings
from kubepace.doctor.check import Check, Result, is_forbidden, listed
from kubepace.doctor.needs import Right
from kubepace.doctor.rights import is_allowed
from kubepace.doctor.subject import Subject

MOST_TRIED = 50
FIX = (
    "Let the operator reach each node's port 10250 and get nodes/stats, or set"
    " kubelet.addressType, kubelet.caFile or another usage.source."
    " See docs/install.md, Reaching the kubelets."
)


class _Summary(Struct):
    node: Json


async def check_kubelets(kube: Kube, subject: Subject, here: KubeletSettings) -> Check:
    """`here` says how this machine reaches them."""
    nodes = await _nodes(kube, subject.settings)
    if not (tried := nodes[:MOST_TRIED]):
        message = "no node is Ready, or this user sees none"
        return Check("kubelets", Result.UNCHECKED, message, "Run this again while a pod runs.")
    async with AsyncExitStack() as cleanup:
        settings = subject.settings.kubelet
        if subject.installed:
            settings = _from_outside(subject, here, cleanup)
        kubelets = Kubelets(kube, settings)
        cleanup.push_async_callback(kubelets.close)
        errors = await asyncio.gather(*(_try(kubelets, node) for node in tried))
    failures = {node: error for node, error in zip(tried, errors, strict=True) if error}
    count = f"{len(tried) - len(failures)} of {len(tried)} answered"
    count += " from here" if subject.installed else ""
    count += f", and the other {len(nodes) - len(tried)} were not tried" if nodes != tried else ""
    if not failures:
        if settings.insecure_skip_tls_verify:
            message = f"{count}, but whoever can pose as a kubelet gets the operator's token"
            fix = "Set kubelet.caFile in place of kubelet.insecureSkipTlsVerify."
            return Check("kubelets", Result.WARNING, message, fix)
        return Check("kubelets", Result.PASSED, count)
    certain = [error for error in failures.values() if _holds_for_the_operator(subject, error)]
    message = f"{count}; not {listed(failures)}: {(certain or list(failures.values()))[0]}"
    if subject.installed and not certain:
        fix = f"Try from the pod: {subject.installed.from_the_pod}"
        return Check("kubelets", Result.UNCHECKED, message, fix)
    if subject.settings.usage.source != "kubelet":
        message += ". Only BandwidthPools of pods need them"
        return Check("kubelets", Result.WARNING, message, FIX)
    closed = [error for error in certain if isinstance(error, ClosedKubeletError)]
    if closed == certain and await _has_metrics_server(kube, subject):
        message = (
            f"{count}; {closed[0].brief}. CPU time on {listed(failures)} comes from metrics-server"
            " instead, which is coarser, and has no traffic for BandwidthPools of pods"
        )
        return Check("kubelets", Result.WARNING, message, FIX)
    return Check("kubelets", Result.FAILED, message, FIX)


async def _has_metrics_server(kube: Kube, subject: Subject) -> bool:
    namespace = next(iter(subject.settings.namespaces), subject.namespace)
    try:
        await MetricsServerUsage(kube).fetch(namespace)
    except OutsideError:
        return False
    return await is_allowed(kube, subject, Right("list", "metrics.k8s.io", "pods", namespace))


def _from_outside(
    subject: Subject, here: KubeletSettings, cleanup: AsyncExitStack
) -> KubeletSettings:
    """The user's own token is sent, so no ConfigMap may redirect it or turn the check off."""
    ca_file = None
    if subject.kubelet_ca:
        ca_file = Path(cleanup.enter_context(TemporaryDirectory()), "kubelet-ca.crt")
        ca_file.write_text(subject.kubelet_ca, encoding="utf-8")
    kind = subject.settings.kubelet.address_type
    return KubeletSettings(ca_file=ca_file, address_type=kind, endpoints=here.endpoints)


def _holds_for_the_operator(subject: Subject, error: OutsideError) -> bool:
    """A pod has another network and account than this machine, but meets the same certificate."""
    if not subject.installed:
        return True
    its = subject.settings.kubelet
    trusts_more = its.insecure_skip_tls_verify or (its.ca_file and not subject.kubelet_ca)
    is_untrusted = isinstance(error.__cause__, aiohttp.ClientConnectorCertificateError)
    return is_untrusted and not trusts_more and not its.endpoints


async def _try(kubelets: Kubelets, node: str) -> OutsideError | None:
    try:
        await kubelets.summary(node, Decoder(_Summary), only_cpu_and_memory=True)
    except OutsideError as error:
        return error
    return None


async def _nodes(kube: Kube, settings: Settings) -> list[str]:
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
