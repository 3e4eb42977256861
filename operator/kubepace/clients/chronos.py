"""A client of Chronos's REST interface, in its 2.x and 3.x forms."""

import re
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BeforeValidator, Field, FiniteFloat, TypeAdapter

from kubepace.api.base import Json, Model
from kubepace.api.units import Time
from kubepace.clients.connections import Server, parse_reply, reply_error
from kubepace.clients.http import Reply
from kubepace.common.errors import TransientError

_PREFIXES = ("/v1/scheduler", "/scheduler")
_ACTIVITY = re.compile(r"idle|queued|(\d+ )?running")

_EmptyIsNone = BeforeValidator(lambda text: text or None)


class _Variable(Model):
    name: str
    value: str


class ChronosJob(Model):
    """The fields of a job that are read. The counters are required, since missing is not zero."""

    name: str
    cpus: FiniteFloat
    success_count: int
    error_count: int
    last_success: Annotated[Time | None, _EmptyIsNone] = None
    last_error: Annotated[Time | None, _EmptyIsNone] = None
    schedule: str | None = None
    disabled: bool = False
    retries: int = 2
    environment_variables: list[_Variable] = []
    activity: str = Field("", exclude=True)

    @property
    def is_alive(self) -> bool:
        return self.activity != "idle"

    def variable(self, name: str) -> str | None:
        return next((each.value for each in self.environment_variables if each.name == name), None)


_JOB = TypeAdapter(ChronosJob)
_LISTING = TypeAdapter(list[Json])


@dataclass(frozen=True, eq=False)
class JobListing:
    """All jobs of one Chronos: the full JSON of each, and whether it is running."""

    server: Server
    whole: dict[str, Json]
    activities: dict[str, str]

    def find(self, name: str) -> ChronosJob | None:
        """Return a job, or None only if both of Chronos's lists lack it."""
        if name not in self.whole and name not in self.activities:
            return None
        if name not in self.whole or name not in self.activities:
            raise TransientError(f"connection {self.server.name} lists job {name} only in part")
        job = self.whole[name] | {"activity": self.activities[name]}
        return parse_reply(self.server, _JOB, job)


class ChronosClient:
    """The calls to one Chronos."""

    def __init__(self, server: Server) -> None:
        self.server = server
        self._prefix = _PREFIXES[0]

    async def listing(self) -> JobListing:
        """List every job, since a search matches parts of names and may leave the exact one out.

        Activity is read first. The counters of a job seen idle then hold the result of its run.
        """
        graph = (await self._get("/graph/csv")).body.decode(errors="replace")
        rows = [line.split(",") for line in graph.splitlines() if line]
        if any(row[0] not in ("node", "link") for row in rows):
            raise TransientError(
                f"connection {self.server.name} sent a malformed graph of its jobs"
            )
        activities = {
            row[1]: row[3]
            for row in rows
            if len(row) >= 4 and row[0] == "node" and _ACTIVITY.fullmatch(row[3])
        }
        jobs = parse_reply(self.server, _LISTING, (await self._get("/jobs")).json())
        return JobListing(self.server, {str(job.get("name")): job for job in jobs}, activities)

    async def store(self, job: Json) -> Reply:
        """Replace the whole job, its counters included."""
        return await self._change("POST", "/iso8601", json=job)

    async def start(self, name: str) -> Reply:
        return await self._change("PUT", f"/job/{quote(name, safe='')}")

    async def kill(self, name: str) -> Reply:
        return await self._change("DELETE", f"/task/kill/{quote(name, safe='')}")

    async def delete(self, name: str) -> Reply:
        return await self._change("DELETE", f"/job/{quote(name, safe='')}")

    async def _get(self, path: str) -> Reply:
        for prefix in sorted(_PREFIXES, key=lambda each: each != self._prefix):
            reply = await self.server.call("GET", prefix + path)
            if reply.status == 200:
                self._prefix = prefix
                return reply
            if reply.status != 404:
                break
        raise reply_error(self.server, reply)

    async def _change(self, method: str, path: str, **options: Any) -> Reply:
        """Return a 400 too, since that is how Chronos refuses a job, or says that it knows none."""
        reply = await self.server.call(method, self._prefix + path, **options)
        if reply.status not in (204, 400):
            raise reply_error(self.server, reply)
        return reply
