"""Asks each kubelet directly, which needs `nodes/stats` and not `nodes/proxy`."""

import ssl
from datetime import datetime
from typing import TypeVar

import aiohttp
from msgspec import DecodeError, Struct
from msgspec.json import Decoder
from yarl import URL

from kubepace.adapters.errors import MistakeError, OutsideError, describe
from kubepace.adapters.kube.client import NODES, Kube
from kubepace.adapters.metrics import counted
from kubepace.api.settings import KubeletSettings

TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)

T = TypeVar("T")
SampleTime = datetime | None


class PodReference(Struct, gc=False):
    name: str
    namespace: str
    uid: str = ""


class Kubelets:
    def __init__(self, kube: Kube, settings: KubeletSettings) -> None:
        self._kube, self._settings = kube, settings
        self._addresses: dict[str, URL] = {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=_tls(kube, settings)),
            middlewares=(kube.credentials.authorize,),
            timeout=TIMEOUT,
        )

    async def summary(self, node: str, decoder: Decoder[T], *, only_cpu_and_memory: bool) -> T:
        """`decoder` names the fields to keep. Building the rest would be most of the work."""
        # The address is looked up again after any failure, since the node may have moved.
        address = self._addresses.pop(node, None) or await self._look_up(node)
        with counted("kubelet"):
            body = await self._read(node, address, only_cpu_and_memory)
            try:
                summary = decoder.decode(body)
            except DecodeError as error:
                raise OutsideError(f"the kubelet of {node} sent no summary: {error}") from error
        self._addresses[node] = address
        return summary

    async def close(self) -> None:
        await self._session.close()

    async def _look_up(self, node: str) -> URL:
        if endpoint := self._settings.endpoints.get(node):
            return URL(f"https://{endpoint}")
        status = (await self._kube.get(NODES.path(None, node)))["status"]
        wanted = self._settings.address_type
        for address in status.get("addresses", ()):
            if address["type"] == wanted:
                port = status["daemonEndpoints"]["kubeletEndpoint"]["Port"]
                return URL.build(scheme="https", host=address["address"], port=port or 10250)
        raise OutsideError(f"node {node} has no {wanted} address; set kubelet.addressType")

    async def _read(self, node: str, address: URL, only_cpu_and_memory: bool) -> bytes:
        kubelet = f"the kubelet of {node}"
        try:
            async with self._session.get(
                address / "stats/summary",
                params={"only_cpu_and_memory": str(only_cpu_and_memory).lower()},
                server_hostname=node if node in self._settings.endpoints else None,
                allow_redirects=False,
            ) as response:
                if response.status in (401, 403):
                    raise OutsideError(f"{kubelet} refused; the operator needs get on nodes/stats")
                if response.status != 200:
                    raise OutsideError(f"{kubelet} answered {response.status}")
                return await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "verification failed")
            raise OutsideError(
                f"the certificate of {kubelet} is not trusted ({cause}). Set kubelet.caFile to its"
                " CA, or give the kubelet serverTLSBootstrap: true, or set usage.source to"
                " metrics-server. kubelet.insecureSkipTlsVerify turns the check off"
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise OutsideError(f"{kubelet} did not answer: {describe(error)}") from error


def _tls(kube: Kube, settings: KubeletSettings) -> ssl.SSLContext:
    context = kube.credentials.ssl_context()
    # A kubeconfig that skips the check for the API server must not skip it here too.
    context.check_hostname = not settings.insecure_skip_tls_verify
    context.verify_mode = ssl.CERT_REQUIRED if context.check_hostname else ssl.CERT_NONE
    if settings.ca_file:
        try:
            context.load_verify_locations(settings.ca_file)
        except OSError as error:
            raise MistakeError(
                "BadSetting", f"kubelet.caFile: {settings.ca_file}: {error}"
            ) from None
    return context
