"""Finds the cluster, and keeps the credentials for it fresh."""

import asyncio
import copy
import logging
import os
import re
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self
from urllib.request import getproxies, proxy_bypass

import aiohttp
import yaml
from kubernetes.aio import config
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from yarl import URL

from kubepace.adapters.errors import MistakeError, OutsideError, describe

_DEFAULT_KUBECONFIG = "~/.kube/config"
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class Credentials:
    def __init__(self, kubeconfig: str | None, context: str | None) -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG")
        self._context = context
        in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
        self._in_cluster = in_pod and not self._kubeconfig and not context
        self.configuration = Configuration()
        self._home = "default"
        self._chosen_namespace: str | None = None

    @classmethod
    async def load(cls, kubeconfig: str | None = None, context: str | None = None) -> Self:
        credentials = cls(kubeconfig, context)
        try:
            with _complaints() as complaints:
                await credentials._reload()
            credentials.ssl_context()
            _require_address(credentials.configuration.host)
        except Exception as error:  # The loader lets YAML, key and file errors through as they are.
            raise MistakeError(
                "NoCluster",
                f"{credentials._origin()} cannot be loaded: {_cause(error)}."
                " Set --kubeconfig or KUBECONFIG",
            ) from error
        loaded = credentials.configuration
        if complaints and not (loaded.api_key or loaded.cert_file):
            raise MistakeError(
                "NoLogin",
                f"{credentials._origin()} has a log-in program that failed: {complaints[0]}."
                " Install it, or log in again",
            )
        return credentials

    @property
    def server(self) -> str:
        return self.configuration.host.rstrip("/")

    @property
    def namespace(self) -> str:
        return self._chosen_namespace or self._home

    def within(self, namespace: str) -> Self:
        """The same user, as if the context named that namespace."""
        moved = copy.copy(self)
        moved._chosen_namespace = namespace
        return moved

    @property
    def own_pod(self) -> str | None:
        """As `namespace/name`, if the operator runs in the cluster."""
        return f"{self.namespace}/{socket.gethostname()}" if self._in_cluster else None

    def _origin(self) -> str:
        if self._in_cluster:
            return "The pod's service account"
        return f"The kubeconfig {self._kubeconfig or _DEFAULT_KUBECONFIG}"

    async def _reload(self) -> None:
        if self._in_cluster:
            config.load_incluster_config(self.configuration)  # type: ignore[no-untyped-call]
            self._home = (await asyncio.to_thread(_OWN_NAMESPACE.read_text)).strip()
            return
        # The loader would only warn, and then complain of a missing key.
        if not _any_exists(self._kubeconfig or _DEFAULT_KUBECONFIG):
            raise FileNotFoundError("it is missing")
        loader = await config.load_kube_config(  # type: ignore[no-untyped-call]
            self._kubeconfig, self._context, self.configuration, persist_config=False
        )
        self._home = loader.current_context["context"].get("namespace", "default")

    def ssl_context(self) -> ssl.SSLContext:
        """A new one, which trusts the cluster's CA and holds any client certificate."""
        return RESTClientObject(self.configuration).ssl_context

    def api_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self.ssl_context()),
            middlewares=(_refuse_web_pages, self._name_the_server, self.authorize),
            headers={"User-Agent": "kubepace"},
            proxy=self.configuration.proxy or _proxy_for(URL(self.configuration.host)),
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
            try:
                await self._reload()
            except Exception as error:
                response.release()
                raise OutsideError(f"the token cannot be renewed: {_cause(error)}") from None
            renewed = await self.configuration.get_api_key_with_prefix("BearerToken")
            if renewed and renewed != token:
                response.release()
                request.headers["Authorization"] = renewed
                return await send(request)
        return response


async def _refuse_web_pages(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A wrong address often leads to a dashboard or a log-in page, which answers 200 to all."""
    response = await send(request)
    if response.status == 200 and response.content_type == "text/html":
        response.close()
        raise aiohttp.ClientConnectionError("a web page came instead; check the server's address")
    return response


@contextmanager
def _complaints() -> Iterator[list[str]]:
    """The loader only logs that a log-in program failed, and goes on as nobody."""
    heard: list[str] = []

    def hear(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR:
            heard.append(record.getMessage().rstrip("."))
        return record.levelno < logging.ERROR

    loader_log = logging.getLogger(config.load_kube_config.__module__)
    loader_log.addFilter(hear)
    try:
        yield heard
    finally:
        loader_log.removeFilter(hear)


def _require_address(server: str) -> None:
    with suppress(ValueError):
        if (url := URL(server)).scheme in ("http", "https") and url.host:
            return
    raise ValueError("its server is not an address such as https://host:6443")


def _proxy_for(server: URL) -> str | None:
    """Looked up once, where aiohttp's `trust_env` would use two threads for every request."""
    return None if proxy_bypass(server.host or "") else getproxies().get(server.scheme)


def _any_exists(paths: str) -> bool:
    return any(Path(path).expanduser().exists() for path in paths.split(os.pathsep) if path)


def _cause(error: Exception) -> str:
    # The parser's own message may quote the line, and with it a token.
    if isinstance(error, yaml.YAMLError | UnicodeError):
        return "it is not valid YAML in UTF-8"
    if isinstance(error, TypeError | AttributeError):
        return "it is empty, or not laid out as a kubeconfig"
    if unknown := re.search(r"Expected object with name (.*) in .*/(\w+)s list", str(error)):
        return f"it has no {unknown[2]} {unknown[1]!r}"
    return describe(error).rstrip(".")
