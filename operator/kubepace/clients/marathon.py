"""A client of Marathon's REST interface and its event stream."""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from pydantic import FiniteFloat, TypeAdapter

from kubepace.api.base import Json, Model
from kubepace.api.units import Time
from kubepace.clients.connections import Server, parse_reply, reply_error
from kubepace.clients.http import Reply
from kubepace.common.errors import TransientError

REFUSALS = (400, 403, 409, 422)
# A stream that lasted this long ended from silence, not from a fault.
HEALTHY_STREAM_SECONDS = 30.0


class _Health(Model):
    alive: bool = False


class _Readiness(Model):
    task_id: str
    ready: bool


class Task(Model):
    """One instance of an app."""

    id: str
    state: str = "TASK_RUNNING"
    slave_id: str | None = None
    started_at: Time | None = None
    version: Time | None = None
    host: str | None = None
    health_check_results: list[_Health | None] = []

    @property
    def is_running(self) -> bool:
        return self.state == "TASK_RUNNING" and self.started_at is not None


class Deployment(Model):
    """A change of an app that Marathon is carrying out."""

    id: str


class _VersionInfo(Model):
    last_config_change_at: Time | None = None


class _Failure(Model):
    message: str = ""


class App(Model):
    """The fields of an app that are read. Marathon adds new ones freely, so others are ignored."""

    id: str
    cpus: FiniteFloat
    instances: int
    tasks: list[Task]
    deployments: list[Deployment]
    labels: dict[str, str] = {}
    version_info: _VersionInfo = _VersionInfo()
    last_task_failure: _Failure | None = None
    mem: FiniteFloat | None = None
    """The memory of each task, in MiB."""
    version: Time | None = None
    health_checks: list[Json] = []
    readiness_checks: list[Json] = []
    readiness_check_results: list[_Readiness] = []


class _AppReply(Model):
    app: App


class _Accepted(Model):
    version: str


_APP_REPLY = TypeAdapter(_AppReply)
_ACCEPTED = TypeAdapter(_Accepted)


@dataclass(frozen=True, eq=False)
class AppLookup:
    """The answer to one look-up. Its `app` is None if Marathon has no such app."""

    app: App | None


class MarathonClient:
    """The calls to one Marathon. A change that it refuses is returned as a reply."""

    def __init__(self, server: Server) -> None:
        self.server = server

    async def find(self, name: str, *, with_readiness: bool = False) -> AppLookup:
        params = {"embed": "app.readiness"} if with_readiness else {}
        reply = await self.server.call("GET", _path(name), params=params)
        # A proxy's 404 is not Marathon's, which names the app.
        if reply.status == 404 and name[:100] in reply.message:
            return AppLookup(None)
        if reply.status != 200:
            raise reply_error(self.server, reply)
        return AppLookup(parse_reply(self.server, _APP_REPLY, reply.json()).app)

    async def create(self, app: Json) -> Reply:
        return await self._change("POST", "/v2/apps", json=app)

    async def patch(self, name: str, fields: Json) -> Reply:
        """Change some fields, without force. Marathon would not take the whole app back."""
        return await self._change("PATCH", _path(name), json=fields)

    async def kill_and_scale(self, task_ids: Sequence[str]) -> Reply:
        """Kill tasks, and lower `instances` for each that is active and not yet being killed."""
        body = {"ids": list(task_ids)}
        return await self._change("POST", "/v2/tasks/delete", params={"scale": "true"}, json=body)

    async def delete(self, name: str) -> Reply:
        return await self._change("DELETE", _path(name), params={"force": "false"})

    async def undo(self, deployment: Deployment, *, roll_back: bool) -> None:
        path = f"/v2/deployments/{quote(deployment.id, safe='')}"
        reply = await self.server.call("DELETE", path, params={"force": str(not roll_back).lower()})
        if reply.status not in (200, 202, 404):
            raise reply_error(self.server, reply)

    async def why_waiting(self, name: str) -> str:
        """Return the reasons for which Marathon declines offers for the app, if it gives any."""
        reply = await self.server.call("GET", "/v2/queue")
        with suppress(KeyError, TypeError):
            for entry in reply.json()["queue"]:
                if entry["app"]["id"] == f"/{name}":
                    summary = entry["processedOffersSummary"]["rejectSummaryLastOffers"]
                    return ", ".join(str(each["reason"]) for each in summary if each["declined"])
        return ""

    async def task_updates(self) -> AsyncIterator[Json]:
        options: dict[str, Any] = {
            "headers": {"Accept": "text/event-stream"},
            "params": {"event_type": "status_update_event"},
        }
        while True:
            opened_at = time.monotonic()
            try:
                async for line in self.server.lines("/v2/events", **options):
                    if event := _event(line):
                        yield event
                raise TransientError(f"connection {self.server.name} ended its event stream")
            except TransientError:
                if time.monotonic() - opened_at < HEALTHY_STREAM_SECONDS:
                    raise

    async def _change(self, method: str, path: str, **options: Any) -> Reply:
        reply = await self.server.call(method, path, **options)
        if reply.status in (200, 201):
            # A change is accepted only if the reply is Marathon's, and not some proxy's page.
            parse_reply(self.server, _ACCEPTED, reply.json())
        elif reply.status not in REFUSALS:
            raise reply_error(self.server, reply)
        return reply


def _path(name: str) -> str:
    return f"/v2/apps/{quote(name)}"


def _event(line: str) -> Json | None:
    with suppress(ValueError, RecursionError):
        if line.startswith("data:") and isinstance(event := json.loads(line[5:]), dict):
            return event
    return None
