"""A client of the kubelets' summary API, `/stats/summary`.

It calls each kubelet directly, which needs the right to `nodes/stats` and not to `nodes/proxy`,
which would allow commands in any pod. A kubelet whose certificate cannot be verified is sent
nothing, since the request would carry the operator's token.
"""

from typing import TypeVar

import aiohttp
from msgspec import DecodeError
from msgspec.json import Decoder
from yarl import URL

from kubepace.api.settings import KubeletSettings
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.metrics import count_call
from kubepace.kube.client import NODES, ApiError, KubeClient
from kubepace.kube.transport import ReloadingFile, Tls

TIMEOUT = aiohttp.ClientTimeout(total=10, sock_connect=3)

T = TypeVar("T")


class UntrustedKubeletError(TransientError):
    """A kubelet cannot be asked safely, and trying again will not change that."""

    def __init__(self, brief: str, fix: str) -> None:
        super().__init__(f"{brief}. {fix}")
        self.brief = brief


class KubeletClient:
    """The calls to all kubelets of a cluster.

    With `by_proxy` they go through the API server, which is all that most laptops reach.
    """

    def __init__(self, kube: KubeClient, settings: KubeletSettings, by_proxy: bool = False) -> None:
        self._kube, self._settings, self._by_proxy = kube, settings, by_proxy
        self._addresses: dict[str, URL] = {}
        authorize = kube.credentials.authorizer(_tls(kube, settings))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), middlewares=(authorize,), timeout=TIMEOUT
        )

    async def summary(self, node: str, decoder: Decoder[T], *, only_cpu_and_memory: bool) -> T:
        """Get a node's summary. Only the fields that `decoder` names are built, to save CPU."""
        query = {"only_cpu_and_memory": str(only_cpu_and_memory).lower()}
        if self._by_proxy:
            return _decoded(node, decoder, await self._read_by_proxy(node, query))
        if self._kube.credentials.impersonated:
            return _decoded(node, decoder, await self._read_impersonating(node, query))
        # The address is looked up again after any failure, since the node may have moved.
        address = self._addresses.pop(node, None) or await self._look_up(node)
        with count_call("kubelet"):
            summary = _decoded(node, decoder, await self._read(node, address, query))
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
        raise TransientError(f"node {node} has no {wanted} address; set kubelet.addressType")

    async def _read_by_proxy(self, node: str, query: dict[str, str]) -> bytes:
        return await self._kube.read(NODES.path(None, node, "proxy", "stats", "summary"), query)

    async def _read_impersonating(self, node: str, query: dict[str, str]) -> bytes:
        """Go through the API server, since a kubelet ignores impersonation."""
        try:
            return await self._read_by_proxy(node, query)
        except ApiError as error:
            if error.code != 403:
                raise
            raise UntrustedKubeletError(
                f"the kubelet of {node} cannot be read by a context with `as`",
                "Grant that user get on nodes/proxy",
            ) from error

    async def _read(self, node: str, address: URL, query: dict[str, str]) -> bytes:
        kubelet = f"the kubelet of {node}"
        try:
            async with self._session.get(
                address / "stats/summary",
                params=query,
                server_hostname=node if node in self._settings.endpoints else None,
                allow_redirects=False,
            ) as response:
                if response.status in (401, 403):
                    advice = "the operator needs get on nodes/stats"
                    raise TransientError(f"{kubelet} refused; {advice}")
                if response.status != 200:
                    raise TransientError(f"{kubelet} answered {response.status}")
                return await response.read()
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", "verification failed")
            raise UntrustedKubeletError(
                f"the certificate of {kubelet} is not trusted ({cause})",
                "Set kubelet.caFile to its CA, or give the kubelet serverTLSBootstrap: true, or"
                " install metrics-server. kubelet.insecureSkipTlsVerify turns the check off",
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TransientError(f"{kubelet} did not answer: {describe(error)}") from error


def _decoded(node: str, decoder: Decoder[T], body: bytes) -> T:
    try:
        return decoder.decode(body)
    except DecodeError as error:
        raise TransientError(f"the kubelet of {node} sent no summary: {error}") from error


def _tls(kube: KubeClient, settings: KubeletSettings) -> Tls:
    # A kubeconfig that skips the check for the API server must not skip it here too.
    verify = not settings.insecure_skip_tls_verify
    try:
        return kube.credentials.tls(verify=verify, extra_cas=ReloadingFile(settings.ca_file))
    except (OSError, ValueError) as error:
        raise TerminalError("BadSetting", f"kubelet.caFile: {settings.ca_file}: {error}") from None
