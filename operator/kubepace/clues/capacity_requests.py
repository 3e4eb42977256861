"""CLUES's requests, stored as CapacityRequests, and the calls that wait for them.

IDs follow the clock, so a restart repeats none, and they come round after 248 days. If two replicas
pick the same ID, the API server refuses one of them, which then takes the next.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

from kubepace.api.base import API_VERSION, Json
from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest, Phase
from kubepace.api.names import CLUES_EXPRESSION_ANNOTATION, CLUES_ID_LABEL, GROUP
from kubepace.api.pod_resources import CPU, MEMORY, parse_resources
from kubepace.api.settings import CluesSettings
from kubepace.clues import DeclinedError
from kubepace.clues.expressions import Keywords, keywords_of, matching, parse
from kubepace.clues.machines import Machines, format_amount
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import ApiError, KubeClient
from kubepace.kube.informer import DELETED, Informer, WatchSpec
from kubepace.powerpool.store import REQUESTS

logger = logging.getLogger(__name__)

JOB_ANNOTATION = f"{GROUP}/clues-job"
_PHASES = {phase: phase.lower() for phase in Phase} | {Phase.NOT_SERVED: "not-served"}
MAX_ID = 2**31 - 1
IDS_PER_SECOND = 100
ID_ATTEMPTS = 50
REUSE_POOL_SECONDS = 2.0
# This is below the listener's connections for one client, so waiters cannot shut out other calls.
MAX_WAITERS = 100
POLL_SECONDS = 0.2
RETRY_SECONDS = 5.0


class RequestStore:
    """Creates the pool's CapacityRequests, and follows them all through one watch."""

    def __init__(
        self, kube: KubeClient, machines: Machines, settings: CluesSettings, selector: str | None
    ) -> None:
        self._kube, self._machines = kube, machines
        self._settings, self._selector = settings, selector
        self._namespace = settings.namespace or kube.credentials.namespace
        self._subscriber = Subscriber(self._mark_changed)
        self._by_name: dict[str, Json] | None = None
        self._creating = asyncio.Lock()
        self._last_tick = 0
        self._pool_read_at = -math.inf
        self._keywords: dict[str, Keywords] = {}
        self._labels: dict[str, str] = {}

    @cached_property
    def _watch(self) -> Informer:
        source = WatchSpec(REQUESTS, self._namespace, CLUES_ID_LABEL, _trimmed, group=lambda _: "")
        return Informer(self._kube, source, on_unused=lambda: None)

    def close(self) -> None:
        self._subscriber.close()

    async def create(self, spec: Json, expression: str, job_id: int) -> int:
        """Create a request with this part of a spec, for the machines that match `expression`."""
        program, settings = parse(expression), self._settings
        tolerations = [each.to_json() for each in settings.tolerations]
        spec = spec | {"pool": settings.pool, "tolerations": tolerations, "deleteAfter": "120s"}
        annotations = {CLUES_EXPRESSION_ANNOTATION: expression} if expression else {}
        annotations |= {JOB_ANNOTATION: str(job_id)} if job_id >= 0 else {}
        async with self._creating:
            most = settings.max_open_requests
            if sum(map(self._is_open, (await self._known()).values())) >= most:
                raise DeclinedError(f"{most} requests are open, which is clues.maxOpenRequests")
            await self._read_pool()
            if program:
                spec["nodeNames"] = await asyncio.to_thread(matching, program, self._keywords)
            return await self._create_with_new_id(spec, annotations)

    async def is_pending(self, number: int) -> bool:
        """Say whether a request is unanswered. A watch that lags only makes a wait longer."""
        name = _request_name(number)
        request = (await self._known()).get(name)
        if request is None:
            # Another replica may have made it a moment ago.
            request = await self._kube.find(REQUESTS.path(self._namespace, name))
            if request is None or CLUES_ID_LABEL not in request["metadata"].get("labels", {}):
                return False
            self._watch.put(request)
        return self._is_open(request)

    async def all(self) -> list[CapacityRequest]:
        pages = self._kube.pages(REQUESTS.path(self._namespace), {"labelSelector": CLUES_ID_LABEL})
        found = [CapacityRequest.model_validate(r) async for page in pages for r in page["items"]]
        ours = [each for each in found if each.spec.pool == self._settings.pool]
        return sorted(ours, key=lambda each: each.metadata.creation_timestamp)

    async def _create_with_new_id(self, spec: Json, annotations: dict[str, str]) -> int:
        for _ in range(ID_ATTEMPTS):
            self._last_tick = max(self._last_tick + 1, int(time.time() * IDS_PER_SECOND))
            name = _request_name(number := self._last_tick % MAX_ID + 1)
            labels = self._labels | {CLUES_ID_LABEL: str(number)}
            metadata = {"name": name, "labels": labels, "annotations": annotations}
            body = {"apiVersion": API_VERSION, "kind": CAPACITY_REQUEST.name, "metadata": metadata}
            body |= {"spec": spec}
            try:
                created = await self._kube.create(REQUESTS.path(self._namespace), body)
            except ApiError as error:
                if error.code != 409:
                    raise
            else:
                self._watch.put(created)
                logger.info("Created CapacityRequest %s/%s", self._namespace, name)
                return number
        raise DeclinedError("no id was free; try again")

    async def _read_pool(self) -> None:
        """Read the pool, unless that was just done: a job array makes many requests at once."""
        if time.monotonic() - self._pool_read_at < REUSE_POOL_SECONDS:
            return
        machines = await self._machines.all()
        self._keywords = {each.metadata.name: keywords_of(each) for each in machines}
        if self._selector:
            # A request gets the pool's labels that the selector names, so that the same operator
            # serves both. Other labels could make a GitOps tool take the request for its own.
            labels = (await self._machines.pool())["metadata"].get("labels", {})
            named = re.findall(r"[\w./-]+", self._selector)
            self._labels = {key: value for key, value in labels.items() if key in named}
        self._pool_read_at = time.monotonic()

    async def _known(self) -> dict[str, Json]:
        if self._by_name is None:
            items = await self._watch.read(self._subscriber, "")
            self._by_name = {r["metadata"]["name"]: r for r in items if DELETED not in r}
        return self._by_name

    def _mark_changed(self) -> None:
        self._by_name = None

    def _is_open(self, request: Json) -> bool:
        is_answered = request.get("status", {}).get("phase") in (Phase.SERVED, Phase.NOT_SERVED)
        return request["spec"]["pool"] == self._settings.pool and not is_answered


class RequestWaiters:
    """The `request_wait` calls that are under way.

    One with a timeout is never refused, since the submit wrappers take a refusal to mean "served".
    """

    def __init__(self, is_pending: Callable[[int], Awaitable[bool]]) -> None:
        self._is_pending = is_pending
        self._waiters = 0
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    async def wait(self, number: int, seconds: float, keep_open: Callable[[], bool]) -> bool:
        """Say whether the request was answered within `seconds`. Zero or less means no limit."""
        give_up_at = time.monotonic() + seconds if seconds > 0 else math.inf
        has_room = self._waiters < MAX_WAITERS
        self._waiters += has_room
        try:
            while not (is_answered := await self._is_answered(number)):
                left = give_up_at - time.monotonic()
                if left <= 0 or not has_room or self._is_closed or not keep_open():
                    break
                pause = RETRY_SECONDS if is_answered is None else POLL_SECONDS
                await asyncio.sleep(min(pause, left))
            else:
                return True
        finally:
            self._waiters -= has_room
        if seconds > 0:
            return False
        full = f"the limit of {MAX_WAITERS} waiting calls is reached"
        raise DeclinedError("the operator is stopping; wait again" if has_room else full)

    async def _is_answered(self, number: int) -> bool | None:
        """Return None if the API server cannot tell at present."""
        with suppress(TransientError, TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS):
                return not await self._is_pending(number)
        return None


def _request_name(number: int) -> str:
    """Pad the ID, so that the requests of one second sort in the order of their arrival."""
    return f"clues-{number:010}"


def request_line(request: CapacityRequest, unit: int) -> str:
    """Format a request as CLUES's `get_requests` does."""
    meta, spec, status = request.metadata, request.spec, request.status
    amounts = parse_resources(spec.resources)
    cpu, memory = amounts.get(CPU, 0) / 1000, amounts.get(MEMORY, 0) / unit
    since = status.served_at or status.ends_at or meta.creation_timestamp
    attended = meta.creation_timestamp if status.bookings else 0
    return (
        f"[REQUEST {meta.labels[CLUES_ID_LABEL]}] state: {_PHASES[status.phase]}@{since:.2f};"
        f" resources: {spec.count} tasks ({spec.max_per_node or spec.count} per node max.):"
        f" {format_amount(cpu)} slots, {format_amount(memory)}"
        f" memory, ({[meta.annotations.get(CLUES_EXPRESSION_ANNOTATION, '')]}) ;"
        f" attended @{attended:.2f}; job id: {meta.annotations.get(JOB_ANNOTATION)}; \n"
    )


def _trimmed(request: Json) -> Json:
    return {
        "metadata": {key: request["metadata"][key] for key in ("name", "uid", "resourceVersion")},
        "spec": {"pool": request["spec"]["pool"]},
        "status": {"phase": request.get("status", {}).get("phase")},
    }
