"""Finds the cluster, and keeps the credentials for it fresh."""

import os
import ssl
from pathlib import Path
from typing import Self

import aiohttp
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from kubepace.adapters.errors import MistakeError, describe

_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        self._in_cluster = not self._kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ
        self.configuration = Configuration()
        self.namespace = _OWN_NAMESPACE.read_text().strip() if self._in_cluster else "default"

    @classmethod
    async def load(cls, kubeconfig: str | None = None, context: str | None = None) -> Self:
        credentials = cls(kubeconfig, context)
        try:
            await credentials._reload()
        except Exception as error:  # The loader lets YAML, key and file errors through as they are.
            raise MistakeError(
                "NoCluster",
                f"Cannot load a kubeconfig: {describe(error)}. Set --kubeconfig or KUBECONFIG",
            ) from error
        return credentials

    async def _reload(self) -> None:
        if self._in_cluster:
            config.load_incluster_config(self.configuration)  # type: ignore[no-untyped-call]
            return
        loader = await config.load_kube_config(  # type: ignore[no-untyped-call]
            self._kubeconfig, self._context, self.configuration, persist_config=False
        )
        self.namespace = loader.current_context["context"].get("namespace", "default")

    def ssl_context(self) -> ssl.SSLContext:
        """A new one, which trusts the cluster's CA and holds any client certificate."""
        return RESTClientObject(self.configuration).ssl_context

    def api_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self.ssl_context()),
            middlewares=(self._name_the_server, self.authorize),
            headers={"User-Agent": "kubepace"},
            proxy=self.configuration.proxy,
            trust_env=True,
        )

    async def _name_the_server(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = self.configuration.tls_server_name
        return await send(request)

    async def authorize(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        token = await self.configuration.get_api_key_with_prefix("BearerToken")
        if not token:
            return await send(request)
        request.headers["Authorization"] = token
        response = await send(request)
        if response.status == 401:
            # Tokens from a kubeconfig's plug-in expire, and only loading it again renews them.
            await self._reload()
            renewed = await self.configuration.get_api_key_with_prefix("BearerToken")
            if renewed and renewed != token:
                response.release()
                request.headers["Authorization"] = renewed
                return await send(request)
        return response
