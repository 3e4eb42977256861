"""The webhook's two objects in the cluster: its configuration, and the Secret with its keys.

The installer creates both without certificates, and the operator fills in only those. So a GitOps
tool sees no drift, and the operator needs no right to create either. Every replica takes the same
steps, and each write fails if another replica was first, so no leader is needed.
"""

import asyncio
import logging
import ssl
import time
from base64 import b64decode, b64encode

from yarl import URL

from kubepace.api.base import Json
from kubepace.api.settings import Settings, WebhookSettings
from kubepace.api.units import format_time
from kubepace.common.errors import TransientError, describe
from kubepace.deadlinejob.admission import certificates
from kubepace.deadlinejob.admission.policy import rotation
from kubepace.deadlinejob.admission.policy.rotation import Certificate
from kubepace.kube.client import STRATEGIC_PATCH, ApiError, KubeClient, Resource
from kubepace.kube.secrets import SECRETS

logger = logging.getLogger(__name__)

WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
FIRST_PERIOD, LONGEST_PERIOD = 2.0, 10.0
CONFLICT_RETRIES = 3
_SLOTS = ("tls", "previous")
"""The Secret has `.crt` and `.key` for each of these, with the newest first."""


def webhook_of(configuration: Json) -> Json:
    if len(webhooks := configuration.get("webhooks") or []) != 1:
        raise TransientError(f"{configuration['metadata']['name']} must have exactly one webhook")
    return dict(webhooks[0])


def host_of(webhook: Json) -> str:
    """Return the name that the API server expects in the certificate."""
    if service := webhook["clientConfig"].get("service"):
        return f"{service['name']}.{service['namespace']}.svc"
    return URL(webhook["clientConfig"]["url"]).host or ""


def trusted_by(webhook: Json) -> list[Certificate]:
    return certificates.read_bundle(b64decode(webhook["clientConfig"].get("caBundle", "")))


async def remove_webhook(kube: KubeClient, settings: Settings) -> str | None:
    """Delete the configuration, so that no more pods are gated. Return a line that says so."""
    if not (webhook := settings.planner.webhook):
        return None
    path = WEBHOOKS.path(None, webhook.configuration)
    try:
        if not (found := await kube.find(path)):
            return None
        await kube.delete(path, found["metadata"]["uid"])
    except ApiError as error:
        if not error.is_refusal:
            raise
        # The installer deletes it soon in any case, and held pods must be released before that.
        return f"The webhook {webhook.configuration} is left for the installer to remove: {error}"
    return f"The webhook {webhook.configuration} is removed, so no more pods are gated."


class CertificateKeeper:
    """One replica's serving certificate, which it keeps valid, shared and trusted."""

    def __init__(self, kube: KubeClient, settings: WebhookSettings) -> None:
        self._kube, self._settings = kube, settings
        self._served: tuple[bytes, ssl.SSLContext] | None = None
        self._failure: str | None = None

    def context(self) -> ssl.SSLContext | None:
        return self._served[1] if self._served else None

    async def run(self) -> None:
        while True:
            period = min(LONGEST_PERIOD, self._settings.certificate_lifetime / 20)
            # An installer may create the configuration a moment after the replicas have started.
            await asyncio.sleep(period if self._served else min(period, FIRST_PERIOD))
            await self.refresh()

    async def refresh(self) -> None:
        """Take the next step. After a failure, the last certificate goes on being served."""
        failure = None
        for _ in range(CONFLICT_RETRIES):
            try:
                await self._step(time.time())
                failure = None
                break
            except Exception as error:
                # Whatever is wrong with either object, the next step may find it mended.
                failure = describe(error)
                if not (isinstance(error, ApiError) and error.code == 409):
                    break
        if failure and failure != self._failure:
            logger.warning("The webhook's certificate cannot be kept up to date: %s", failure)
        self._failure = failure

    async def _step(self, now: float) -> None:
        # The configuration is read first, so that a stale Secret can never undo a newer bundle.
        path = WEBHOOKS.path(None, self._settings.configuration)
        configuration = await self._kube.get(path)
        webhook = webhook_of(configuration)
        current = await self._stored(host_of(webhook), now)
        trusted = [each.pem for each in trusted_by(webhook)]
        chosen = rotation.to_serve(current, trusted, now)
        if not self._served or self._served[0] != chosen.pem:
            self._served = chosen.pem, certificates.server_context(chosen)
        if trusted != (wanted := [each.pem for each in current]):
            client = {"caBundle": b64encode(b"".join(wanted)).decode()}
            patch = {
                "metadata": {"resourceVersion": configuration["metadata"]["resourceVersion"]},
                "webhooks": [{"name": webhook["name"], "clientConfig": client}],
            }
            await self._kube.patch(path, patch, STRATEGIC_PATCH)

    async def _stored(self, host: str, now: float) -> list[Certificate]:
        """Return the Secret's valid certificates, with a new one among them if that is due."""
        path = SECRETS.path(self._kube.credentials.namespace, self._settings.secret)
        secret = await self._kube.get(path)
        data = {name: b64decode(text) for name, text in (secret.get("data") or {}).items()}
        pairs = ((data.get(f"{slot}.crt", b""), data.get(f"{slot}.key", b"")) for slot in _SLOTS)
        stored = [each for pair in pairs if (each := certificates.read_pair(*pair))]
        current = rotation.usable(stored, host, now)
        if not rotation.needs_successor(current, now):
            return current
        current = [certificates.issue(host, now, self._settings.certificate_lifetime), *current[:1]]
        written: Json = {f"{slot}.{part}": None for slot in _SLOTS for part in ("crt", "key")}
        for slot, each in zip(_SLOTS, current, strict=False):
            written[f"{slot}.crt"] = b64encode(each.pem).decode()
            written[f"{slot}.key"] = b64encode(each.key).decode()
        metadata = {"resourceVersion": secret["metadata"]["resourceVersion"]}
        await self._kube.patch(path, {"metadata": metadata, "data": written})
        logger.info(
            "The webhook has a new certificate until %s", format_time(current[0].expires_at)
        )
        return current
