"""Finds out that an app has done its work, which Marathon itself has no word for."""

import time
from contextlib import suppress

from kubepace.adapters.errors import UnobservedError
from kubepace.adapters.marathon.client import Marathon
from kubepace.adapters.marathon.history import History
from kubepace.adapters.mesos import Mesos
from kubepace.adapters.poller import Feed, Poller
from kubepace.adapters.topics import Subscriber
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.units import parse_time

FINISHED = "TASK_FINISHED"
RECONNECT_SECONDS = 1.0
KEPT_ENDINGS = 1000
STATE_SECONDS = 10.0

Endings = dict[str, tuple[str, float]]
"""For each task that was heard to finish, its app and the time."""


def announced(job: DeadlineJob, annotation: str, now: float) -> float | None:
    with suppress(KeyError, ValueError):
        return min(parse_time(job.metadata.annotations[annotation]), now)
    return None


def heard_to_finish(
    poller: Poller, subscriber: Subscriber, marathon: Marathon, history: History, since: float
) -> float | None:
    """A finished task leaves no trace in its app, so only the event stream tells of it."""

    async def listen(_: Endings | None) -> Endings:
        async for update in marathon.task_updates():
            if update.get("taskStatus") == FINISHED:
                ending = str(update.get("taskId")), (str(update.get("appId")), time.time())
                feed.push(dict([*(feed.value or {}).items(), ending][-KEPT_ENDINGS:]))
        return feed.value or {}

    feed: Feed[Endings] = poller.follow(subscriber, (marathon, "events"), listen, RECONNECT_SECONDS)
    for task, (app, at) in (feed.value or {}).items():
        if app == f"/{history.name}" and at >= since and task not in history.replaced:
            return at
    return None


def known_to_have_finished(
    poller: Poller, subscriber: Subscriber, master: Mesos, task: str
) -> bool:
    """Mesos remembers what the stream said while nobody was listening."""
    feed: Feed[str | None] = poller.follow(
        subscriber, (master, task), lambda _: master.task_state(task), STATE_SECONDS
    )
    if feed.is_waiting:
        raise UnobservedError
    return feed.value == FINISHED
