"""The webhook's listener, which answers the API server's AdmissionReviews.

It admits every pod. One that it cannot decide about within a second is admitted unchanged. It
writes nothing to the cluster, so a dry run needs no care.
"""

import asyncio
import logging
import time
from base64 import b64encode
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager

import msgspec
from aiohttp import web
from prometheus_client import Counter

from kubepace.api.base import Json
from kubepace.api.settings import Settings, WebhookSettings
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.listener import HttpError, RateLimiter, listening
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.admission.observer import AdmissionObserver
from kubepace.deadlinejob.admission.policy.decide import may_resize, pacing_of, pod_patch
from kubepace.deadlinejob.admission.registration import CertificateKeeper
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import qos_class
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers, cause_of
from kubepace.planner.index import PlanIndex
from kubepace.planner.policy.gate import is_placed_by_others
from kubepace.reconcile.lease import ReleaseSwitch

logger = logging.getLogger(__name__)

PATH = "/pods"
# The API server gives up after 2 seconds.
DECISION_SECONDS = 1.0
ADMISSIONS = Counter(
    "kubepace_admissions",
    "New pods that the webhook has `gated`, left `unchanged`, or left `undecided` and unchanged.",
    ["result"],
)
for _result in ("gated", "unchanged", "undecided"):
    ADMISSIONS.labels(_result)


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str = ""
    namespace: str = ""
    object: Json | None = None


class _Review(msgspec.Struct):
    request: _Request


class Webhook:
    """The reviewer of new pods."""

    def __init__(
        self,
        informers: Informers,
        plans: PlanIndex,
        switch: ReleaseSwitch,
        settings: Settings,
        own_lease: str,
    ) -> None:
        self.observer = AdmissionObserver(informers, settings)
        self._plans, self._switch = plans, switch
        self._settings, self._own_lease = settings, own_lease
        self._subscriber = Subscriber(lambda: None)
        self._log_rate = RateLimiter(per_second=1 / 60, burst=5)

    async def review(self, call: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await call.read(), type=_Review).request
        except (ValueError, RecursionError):
            raise HttpError(400, "the body must be an AdmissionReview") from None
        response: Json = {"uid": request.uid, "allowed": True}
        try:
            async with asyncio.timeout(DECISION_SECONDS):
                patch = await self._patch(request)
        except Exception as error:
            # Whatever is wrong, the pod must be created as it would be without kubepace.
            self._report(error)
        else:
            ADMISSIONS.labels("gated" if patch else "unchanged").inc()
            if patch:
                encoded = b64encode(msgspec.json.encode(patch)).decode()
                response |= {"patchType": "JSONPatch", "patch": encoded}
        head = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"}
        body = msgspec.json.encode(head | {"response": response})
        return web.Response(body=body, content_type="application/json")

    async def _patch(self, request: _Request) -> list[Json]:
        pod, served, now = request.object, self._settings.namespaces, time.time()
        if request.operation != "CREATE" or not pod or pod["kind"] != "Pod":
            return []
        is_off = self._plans.why_off or self._switch.read(self._subscriber)
        is_elsewhere = not request.namespace or (served and request.namespace not in served)
        if is_off or is_elsewhere or is_placed_by_others(pod["spec"]):
            return []
        pod["metadata"]["namespace"] = request.namespace
        target, pacers = await self.observer.target_of(pod, now)
        if not (pacing := pacing_of(target, pacers, self._settings, self._own_lease, now)):
            return []
        needs_sizes = may_resize(pacing.cpu, qos_class(pod["spec"]))
        sizes = await self.observer.sizes_of(pod, target, pacing) if needs_sizes else None
        return pod_patch(pod, target, pacing.cpu, sizes, now)

    def _report(self, error: Exception) -> None:
        ADMISSIONS.labels("undecided").inc()
        if not self._log_rate.take(None, time.monotonic()):
            is_expected = isinstance(error, TransientError | TerminalError | TimeoutError)
            cause = describe(error) if is_expected else cause_of(error)
            logger.warning("A pod is admitted unchanged, and so is not planned: %s", cause)


@asynccontextmanager
async def serve_webhook(
    settings: WebhookSettings | None, kube: KubeClient, webhook: Webhook
) -> AsyncIterator[None]:
    """Serve the webhook, if there is one. Its certificate is in place before a replica is ready."""
    if settings is None:
        yield
        return
    keeper = CertificateKeeper(kube, settings)
    with ExitStack() as cleanup:
        cleanup.callback(webhook.observer.close)
        webhook.observer.start()
        await keeper.refresh()
        cleanup.callback(asyncio.create_task(keeper.run()).cancel)
        async with listening(settings, [web.post(PATH, webhook.review)], keeper.context):
            yield
