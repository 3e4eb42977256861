"""Gets short-lived credentials from a kubeconfig's exec plug-in or OpenID Connect provider.

A plug-in may prompt at the terminal, has 5 minutes to answer, and may print 1 MiB.
"""

import asyncio
import base64
import json
import logging
import math
import os
import re
import time
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from kubepace.api.base import Json
from kubepace.common.errors import TransientError, describe
from kubepace.kube.kubeconfig import AuthProvider, Cluster, Context, Exec
from kubepace.kube.transport import KeyPair, ReloadingFile, Tls, proxy_for

logger = logging.getLogger(__name__)

# Somebody may have to log in with a browser meanwhile.
PLUG_IN_SECONDS = 300
MAX_OUTPUT_BYTES = 2**20
PROVIDER_TIMEOUT = aiohttp.ClientTimeout(total=15)


@dataclass(frozen=True, slots=True)
class Identity:
    """The credentials of one request: an Authorization header, a certificate, or both."""

    authorization: str | None = field(default=None, repr=False)
    certificate: KeyPair | None = None
    expires_at: float = field(default=math.inf, compare=False)


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class ExecPlugIn:
    """A program that prints an ExecCredential, such as `aws eks get-token`."""

    def __init__(self, settings: Exec, cluster: Cluster, *, may_prompt: bool) -> None:
        self._settings, self._cluster, self._may_prompt = settings, cluster, may_prompt

    async def issue(self) -> Identity:
        settings = self._settings
        try:
            async with asyncio.timeout(PLUG_IN_SECONDS):
                return self._identity(await self._run())
        except FileNotFoundError:
            cause = " ".join(["is not installed.", *settings.install_hint.split()]).rstrip(".")
        except TimeoutError:
            cause = f"did not end within {PLUG_IN_SECONDS} s"
        except OSError as error:
            cause = f"cannot be run: {error.strerror}"
        except ValueError as error:
            cause = str(error)
        raise TransientError(f"a log-in program that failed: {settings.command} {cause}")

    async def _run(self) -> bytes:
        settings = self._settings
        is_interactive = self._may_prompt and settings.interactive_mode != "Never" and _has_tty()
        if settings.interactive_mode == "Always" and not is_interactive:
            raise ValueError("needs a terminal")
        env = os.environ | {each.name: each.value for each in settings.env}
        env["KUBERNETES_EXEC_INFO"] = json.dumps(self._request(is_interactive), default=str)
        process = await asyncio.create_subprocess_exec(
            settings.command,
            *settings.args,
            env=env,
            stdin=None if is_interactive else DEVNULL,
            stdout=PIPE,
            stderr=None if self._may_prompt else DEVNULL,
        )
        assert process.stdout
        try:
            output = b""
            while chunk := await process.stdout.read(MAX_OUTPUT_BYTES):
                if len(output := output + chunk) > MAX_OUTPUT_BYTES:
                    raise ValueError("printed more than 1 MiB")
            if code := await process.wait():
                raise ValueError(f"exited with {code}")
            return output
        finally:
            if process.returncode is None:
                # A child of the plug-in may hold the pipe open, so its end is not waited for.
                with suppress(ProcessLookupError, TimeoutError):
                    process.kill()
                    await asyncio.wait_for(process.communicate(), 0.2)

    def _request(self, is_interactive: bool) -> Json:
        spec: Json = {"interactive": is_interactive}
        if self._settings.provide_cluster_info:
            cluster = self._cluster
            ca = ReloadingFile(cluster.certificate_authority, cluster.certificate_authority_data)
            extensions = {each.name: each.extension for each in cluster.extensions}
            info = {
                "server": cluster.server,
                "tls-server-name": cluster.tls_server_name,
                "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
                "certificate-authority-data": base64.b64encode(ca.read()).decode(),
                "proxy-url": cluster.proxy_url,
            }
            spec["cluster"] = {name: value for name, value in info.items() if value}
            spec["cluster"]["config"] = extensions.get("client.authentication.k8s.io/exec")
        return {"kind": "ExecCredential", "apiVersion": self._settings.api_version, "spec": spec}

    def _identity(self, output: bytes) -> Identity:
        try:
            credential = msgspec.json.decode(output, type=_ExecCredential)
        except (msgspec.MsgspecError, RecursionError):
            raise ValueError("printed no ExecCredential") from None
        if credential.api_version != self._settings.api_version:
            raise ValueError(f"did not answer in {self._settings.api_version}")
        status = credential.status
        certificate, key = status.client_certificate_data, status.client_key_data
        pair = KeyPair(certificate.encode(), key.encode()) if certificate and key else None
        if not (status.token or pair):
            raise ValueError("gave neither a token nor a certificate with its key")
        expiry = status.expiration_timestamp
        token = f"Bearer {status.token.strip()}" if status.token else None
        return Identity(token, pair, expiry.timestamp() if expiry else math.inf)


def _has_tty() -> bool:
    """Tell whether stdin is our terminal. A background job that read from it would be stopped."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return os.isatty(0)


class OpenIdProvider:
    """kubectl's `oidc` auth-provider. It shares its tokens with kubectl through the file."""

    def __init__(self, provider: AuthProvider, context: Context) -> None:
        if provider.name != "oidc":
            raise ValueError(
                f"its auth-provider {provider.name!r} is no longer in kubectl; use an exec plug-in"
            )
        self._context, self._provider, self._config = context, provider, _texts(provider)

    async def issue(self) -> Identity:
        user = self._context.rewritten_user()
        if user and user.auth_provider and user.auth_provider != self._provider:
            self._provider, self._config = user.auth_provider, _texts(user.auth_provider)
        # A refresh token may be good for one use, so it is not spent early.
        if _expiry(self._config.get("id-token", "")) < time.time() + 10:
            try:
                await self._refresh()
            except (aiohttp.ClientError, OSError, ValueError, KeyError, TypeError) as error:
                cause = f"{error} is missing" if isinstance(error, KeyError) else describe(error)
                raise TransientError(f"an oidc token that cannot be renewed: {cause}") from None
        token = self._config["id-token"]
        return Identity(f"Bearer {token}", expires_at=_expiry(token))

    async def _refresh(self) -> None:
        config = self._config
        form = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
        form |= {"client_id": config["client-id"]}
        form |= {"client_secret": config["client-secret"]} if "client-secret" in config else {}
        file = config.get("idp-certificate-authority")
        data = base64.b64decode(config.get("idp-certificate-authority-data", ""))
        tls = Tls(ReloadingFile(Path(file) if file else None, data), verify=True).context(None)
        async with aiohttp.ClientSession(timeout=PROVIDER_TIMEOUT) as session:

            async def call(method: str, url: str, **options: Any) -> Any:
                options |= {"ssl": tls, "proxy": proxy_for(URL(url))}
                async with session.request(method, url, **options) as response:
                    if response.status != 200:
                        raise ValueError(f"the provider answered {response.status}")
                    return await response.json(content_type=None)

            issuer = config["idp-issuer-url"].rstrip("/")
            found = await call("GET", f"{issuer}/.well-known/openid-configuration")
            tokens = await call("POST", found["token_endpoint"], data=form, allow_redirects=False)
        self._keep("id-token", tokens["id_token"])
        self._keep("refresh-token", tokens.get("refresh_token") or config["refresh-token"])

    def _keep(self, key: str, token: str) -> None:
        """Save a token. A single-use refresh token that is not saved logs kubectl out."""
        old, self._config[key] = self._config.get(key), token
        try:
            # Any other character might mean something in YAML.
            if old and re.fullmatch(r"[\w.~+/=-][\w.~+/=*!$-]*", token):
                self._context.save_token(key, old, token)
        except OSError as error:
            logger.warning("The new %s cannot be saved in the kubeconfig: %s", key, error)


def _texts(provider: AuthProvider) -> dict[str, str]:
    return {name: str(value) for name, value in provider.config.items() if value}


def _expiry(token: str) -> float:
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (ValueError, LookupError, TypeError):
        return 0.0
