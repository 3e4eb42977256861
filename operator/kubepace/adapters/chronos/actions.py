"""Changes a Chronos job. Each change is made from a fresh look, since Chronos has no versions."""

import asyncio

from kubepace.adapters.chronos.client import Chronos, ChronosJob
from kubepace.adapters.chronos.tally import Tally
from kubepace.adapters.chronos.workloads import why_not_startable
from kubepace.adapters.errors import NotSentError, OutsideError
from kubepace.adapters.frameworks.access import OWNER
from kubepace.api.base import Json
from kubepace.api.deadlinejob.mesos import ChronosSpec
from kubepace.policy.deadlinejob.workload import Cause, Obstacle

# A job with no schedule runs once by itself and never by hand. This one runs only by hand.
MANUAL_ONLY = "R/2100-01-01T00:00:00Z/P1D"
# Chronos 3 takes a moment to show a new job.
VISIBILITY_WAITS = (0.0, 0.3, 0.7)


def is_owned(found: ChronosJob, owner: str) -> bool:
    return found.variable(OWNER) == owner


async def launch(
    chronos: Chronos, spec: ChronosSpec, tally: Tally, owner: str, cpu: float | None
) -> Obstacle | None:
    try:
        prepared = await _prepare(chronos, spec, tally, owner, cpu)
    except OutsideError as error:
        # Whatever became of storing the job, no start has been asked for.
        raise NotSentError(str(error)) from error
    if isinstance(prepared, Obstacle):
        return prepared
    # Storing a job whose schedule has no start makes it due at once.
    if not prepared.is_alive and (await chronos.start(tally.name)).status == 400:
        raise NotSentError(f"Chronos does not know job {tally.name} yet")
    return None


async def _prepare(
    chronos: Chronos, spec: ChronosSpec, tally: Tally, owner: str, cpu: float | None
) -> ChronosJob | Obstacle:
    listing = await chronos.listing()
    found = listing.find(tally.name)
    if found is None and spec.definition is not None and tally.written_cpu is None:
        body = _new_job(spec.definition, tally.name, owner)
    elif found is None or not _is_as_seen(found, tally) or found.is_alive:
        raise OutsideError(f"job {tally.name} has changed since it was last seen")
    elif cpu in (None, found.cpus):
        return found
    else:
        body = listing.whole[tally.name]
    reply = await chronos.store(body | ({"cpus": cpu} if cpu else {}))
    if reply.status == 400:
        return Obstacle("JobRefused", f"Chronos refuses job {tally.name}: {reply.message}")
    for wait in VISIBILITY_WAITS:
        await asyncio.sleep(wait)
        stored = (await chronos.listing()).find(tally.name)
        if stored and cpu in (None, stored.cpus) and not why_not_startable(stored):
            return stored
    raise OutsideError(f"Chronos does not show job {tally.name} as it was stored")


def _is_as_seen(found: ChronosJob, tally: Tally) -> bool:
    counted = (found.success_count, found.error_count) == (tally.success_count, tally.error_count)
    return counted and tally.written_cpu is not None and not why_not_startable(found)


def _new_job(definition: Json, name: str, owner: str) -> Json:
    variables = [*(definition.get("environmentVariables") or ()), {"name": OWNER, "value": owner}]
    fresh = {"successCount": 0, "errorCount": 0, "lastSuccess": "", "lastError": ""}
    return (
        {"schedule": MANUAL_ONLY}
        | definition
        | fresh
        | {"name": name, "environmentVariables": variables}
    )


async def resize_queued(chronos: Chronos, name: str, cpu: float) -> Obstacle | None:
    listing = await chronos.listing()
    found = listing.find(name)
    if found is None or found.activity != "queued":
        raise NotSentError(f"job {name} is no longer queued")
    reply = await chronos.store(listing.whole[name] | {"cpus": cpu})
    return Obstacle(Cause.RESIZE_REFUSED, reply.message) if reply.status == 400 else None


async def stop(chronos: Chronos, name: str) -> None:
    listing = await chronos.listing()
    # A kill does not reach a run that is still queued, but a disabled job is never launched.
    if (found := listing.find(name)) and found.activity == "queued":
        await chronos.store(listing.whole[name] | {"disabled": True})
    await chronos.kill(name)


async def release(
    chronos: Chronos, spec: ChronosSpec, name: str, owner: str, *, abandoned: bool
) -> None:
    listing = await chronos.listing()
    found = listing.find(name)
    if found is None or (spec.definition is not None and not is_owned(found, owner)):
        return
    if spec.on_finish == "Delete" or (abandoned and spec.definition is not None):
        await chronos.delete(name)
    elif spec.on_finish == "Disable" and not found.disabled:
        reply = await chronos.store(listing.whole[name] | {"disabled": True})
        if reply.status == 400:
            raise OutsideError(f"Chronos refuses to disable job {name}: {reply.message}")
