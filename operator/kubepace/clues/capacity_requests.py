"""MERGED: Makes CapacityRequests and follows them. One watch serves all who wait.

The CapacityRequest that a call becomes, and the line that reports it.

Holds the calls that wait for a request.
"""

import asyncio
import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Self

from kubepace.api.base import API_VERSION, Json
from kubepace.api.capacityrequest import CAPACITY_REQUEST, MAX_TASKS, CapacityRequest, Phase
from kubepace.api.names import CLUES_EXPRESSION_ANNOTATION, CLUES_ID_LABEL, GROUP
from kubepace.api.pod_resources import CPU, MEMORY, parse_resources
from kubepace.api.settings import CluesSettings
from kubepace.api.units import MAX_CORES, parse_amount
from kubepace.clues.arguments import DeclinedError, as_number, as_text, as_whole
from kubepace.clues.expressions import Keywords, keywords_of, matching, parse
from kubepace.clues.machines import Machines, format_amount
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import ApiError, KubeClient
from kubepace.kube.informer import DELETED, Informer, WatchSpec
from kubepace.powerpool.store import REQUESTS

JOB_ANNOTATION = f"{GROUP}/clues-job"

MAX_BYTES = 10**18
KEEP = "120s"

_PHASES = {phase: phase.lower() for phase in Phase} | {Phase.NOT_SERVED: "not-served"}


def memory_unit(settings: CluesSettings) -> int:
    """In bytes."""
    return int(parse_amount(f"1{settings.memory_unit.removesuffix('B')}"))


@dataclass(frozen=True)
class RequestArguments:
    millicores: int
    memory: int
    """In bytes."""
    tasks: int
    per_node: int | None
    expression: str
    job: int | None

    @classmethod
    def read(cls, unit: int, *given: object) -> Self:
        cpu, memory, tasks, per_node, expression, job = given
        cores, count = as_number("cpu", cpu), as_whole("tasks", tasks)
        # The wrappers pass a size that they could not read as a negative one.
        size = math.ceil(Decimal(str(max(as_number("memory", memory), 0))) * unit)
        cap, job_id = as_whole("per_node", per_node), as_whole("job_id", job)
        if not 0 <= cores <= MAX_CORES:
            raise DeclinedError(f"cpu must be from 0 to {MAX_CORES} cores")
        if size >= MAX_BYTES:
            raise DeclinedError(f"memory must be under {MAX_BYTES:.0e} bytes")
        if not 1 <= count <= MAX_TASKS:
            raise DeclinedError(f"tasks must be from 1 to {MAX_TASKS}")
        return cls(
            millicores=math.ceil(Decimal(str(cores)) * 1000),
            memory=size,
            tasks=count,
            per_node=cap if 0 < cap < count else None,
            expression=as_text("expression", expression).strip(),
            job=job_id if job_id >= 0 else None,
        )


def request_name(number: int) -> str:
    """Padded, so that those of one second sort in the order of their arrival."""
    return f"clues-{number:010}"


def selected_labels(selector: str, labels: dict[str, str]) -> dict[str, str]:
    """Those that it may test. Others could make a GitOps tool take a request for its own."""
    words = re.findall(r"[\w./-]+", selector)
    return {key: value for key, value in labels.items() if key in words}


def capacity_request(
    number: int,
    arguments: RequestArguments,
    node_names: list[str] | None,
    labels: dict[str, str],
    settings: CluesSettings,
) -> Json:
    resources = {CPU: f"{arguments.millicores}m"} if arguments.millicores else {}
    resources |= {MEMORY: str(arguments.memory)} if arguments.memory else {}
    spec = {
        "pool": settings.pool,
        "count": arguments.tasks,
        "resources": resources,
        "maxPerNode": arguments.per_node,
        "nodeNames": node_names,
        "tolerations": [each.to_json() for each in settings.tolerations],
        "deleteAfter": KEEP,
    }
    notes = {CLUES_EXPRESSION_ANNOTATION: arguments.expression, JOB_ANNOTATION: arguments.job}
    return {
        "apiVersion": API_VERSION,
        "kind": CAPACITY_REQUEST.name,
        "metadata": {
            "name": request_name(number),
            "labels": labels | {CLUES_ID_LABEL: str(number)},
            "annotations": {
                key: str(note) for key, note in notes.items() if note not in ("", None)
            },
        },
        "spec": {key: value for key, value in spec.items() if value is not None},
    }


def request_line(request: CapacityRequest, unit: int) -> str:
    about, spec, status = request.metadata, request.spec, request.status
    amounts = parse_resources(spec.resources)
    since = status.served_at or status.ends_at or about.creation_timestamp
    attended = about.creation_timestamp if status.bookings else 0
    return (
        f"[REQUEST {about.labels[CLUES_ID_LABEL]}] state: {_PHASES[status.phase]}@{since:.2f};"
        f" resources: {spec.count} tasks ({spec.max_per_node or spec.count} per node max.):"
        f" {format_amount(amounts.get(CPU, 0) / 1000)} slots, {format_amount(amounts.get(MEMORY, 0) / unit)}"
        f" memory, ({[about.annotations.get(CLUES_EXPRESSION_ANNOTATION, '')]}) ;"
        f" attended @{attended:.2f}; job id: {about.annotations.get(JOB_ANNOTATION)}; \n"
    )


logger = logging.getLogger(__name__)

MAX_ID = 2**31 - 1
IDS_PER_SECOND = 100
ATTEMPTS = 50
REUSE_POOL_SECONDS = 2.0


class RequestStore:
    def __init__(
        self, kube: KubeClient, machines: Machines, settings: CluesSettings, selector: str | None
    ) -> None:
        self._kube, self._machines = kube, machines
        self._settings, self._selector = settings, selector
        self.namespace = settings.namespace or kube.credentials.namespace
        self._subscriber = Subscriber(self._mark_changed)
        self._by_name: dict[str, Json] | None = None
        self._creating = asyncio.Lock()
        self._last_tick = 0
        self._pool_read_at = -math.inf
        self._keywords: dict[str, Keywords] = {}
        self._labels: dict[str, str] = {}

    @cached_property
    def _watch(self) -> Informer:
        source = WatchSpec(REQUESTS, self.namespace, CLUES_ID_LABEL, _trimmed, group=lambda _: "")
        return Informer(self._kube, source, on_unused=lambda: None)

    def close(self) -> None:
        self._subscriber.close()

    async def create(self, arguments: RequestArguments) -> int:
        steps = parse(arguments.expression)
        async with self._creating:
            most = self._settings.max_open_requests
            if sum(map(self._is_open, (await self._known()).values())) >= most:
                raise DeclinedError(f"{most} requests are open, which is clues.maxOpenRequests")
            await self._read_pool()
            names = await asyncio.to_thread(matching, steps, self._keywords) if steps else None
            return await self._store(arguments, names)

    async def is_pending(self, number: int) -> bool:
        """An answer is final, so a watch that lags can only make a wait longer."""
        name = request_name(number)
        request = (await self._known()).get(name)
        if request is None:
            # Another replica may have made it a moment ago.
            request = await self._kube.find(REQUESTS.path(self.namespace, name))
            if request is None or CLUES_ID_LABEL not in request["metadata"].get("labels", {}):
                return False
            self._watch.put(request)
        return self._is_open(request)

    async def all(self) -> list[CapacityRequest]:
        pages = self._kube.pages(REQUESTS.path(self.namespace), {"labelSelector": CLUES_ID_LABEL})
        found = [CapacityRequest.model_validate(it) async for page in pages for it in page["items"]]
        ours = [each for each in found if each.spec.pool == self._settings.pool]
        return sorted(ours, key=lambda each: each.metadata.creation_timestamp)

    async def _store(self, arguments: RequestArguments, node_names: list[str] | None) -> int:
        """Ids follow the clock, so a restart repeats none. Of two replicas, one gets a name."""
        for _ in range(ATTEMPTS):
            self._last_tick = max(self._last_tick + 1, int(time.time() * IDS_PER_SECOND))
            number = self._last_tick % MAX_ID + 1
            body = capacity_request(number, arguments, node_names, self._labels, self._settings)
            try:
                self._watch.put(await self._kube.create(REQUESTS.path(self.namespace), body))
            except ApiError as error:
                if error.code != 409:
                    raise
            else:
                logger.info("Created CapacityRequest %s/%s", self.namespace, request_name(number))
                return number
        raise DeclinedError("no id was free; try again")

    async def _read_pool(self) -> None:
        """An array of jobs makes many requests at once, and a large pool is slow to list."""
        if time.monotonic() - self._pool_read_at < REUSE_POOL_SECONDS:
            return
        machines = await self._machines.all()
        self._keywords = {each.metadata.name: keywords_of(each) for each in machines}
        if self._selector:
            # So that the operator that serves the pool serves its requests.
            labels = (await self._machines.pool())["metadata"].get("labels", {})
            self._labels = selected_labels(self._selector, labels)
        self._pool_read_at = time.monotonic()

    async def _known(self) -> dict[str, Json]:
        if self._by_name is None:
            items = await self._watch.read(self._subscriber, "")
            self._by_name = {it["metadata"]["name"]: it for it in items if DELETED not in it}
        return self._by_name

    def _mark_changed(self) -> None:
        self._by_name = None

    def _is_open(self, request: Json) -> bool:
        is_answered = request.get("status", {}).get("phase") in (Phase.SERVED, Phase.NOT_SERVED)
        return request["spec"]["pool"] == self._settings.pool and not is_answered


def _trimmed(request: Json) -> Json:
    return {
        "metadata": {key: request["metadata"][key] for key in ("name", "uid", "resourceVersion")},
        "spec": {"pool": request["spec"]["pool"]},
        "status": {"phase": request.get("status", {}).get("phase")},
    }


# Below the listener's connections for one client, so that waiters cannot shut out other calls.
MAX_WAITERS = 100
POLL_SECONDS = 0.2
RETRY_SECONDS = 5.0


class RequestWaiters:
    """The wrappers take any refusal for "served", so a wait with a time-out is never refused."""

    def __init__(self, is_pending: Callable[[int], Awaitable[bool]]) -> None:
        self._is_pending = is_pending
        self._waiters = 0
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True

    async def wait(self, number: int, seconds: float, keep_open: Callable[[], bool]) -> bool:
        """Says whether the request has left the queue. Without positive `seconds`, for ever."""
        give_up_at = time.monotonic() + seconds if seconds > 0 else math.inf
        has_room = self._waiters < MAX_WAITERS
        self._waiters += has_room
        try:
            while not (has_left := await self._has_left(number)):
                left = give_up_at - time.monotonic()
                if left <= 0 or not has_room or self._is_closed or not keep_open():
                    break
                await asyncio.sleep(min(RETRY_SECONDS if has_left is None else POLL_SECONDS, left))
            else:
                return True
        finally:
            self._waiters -= has_room
        if seconds > 0:
            return False
        full = f"the limit of {MAX_WAITERS} waiting calls is reached"
        raise DeclinedError("the operator is stopping; wait again" if has_room else full)

    async def _has_left(self, number: int) -> bool | None:
        """None if that cannot be told now."""
        with suppress(TransientError, TimeoutError):
            async with asyncio.timeout(RETRY_SECONDS):
                return not await self._is_pending(number)
        return None
