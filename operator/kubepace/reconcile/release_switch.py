"""The switch that `kubepace release --jobs` sets: an annotation on the operator's own Lease.

No tenant can write there, and the operator reads its Lease every few seconds anyway.
"""

from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.names import JOBS_RELEASED_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_time, parse_time
from kubepace.common.subscriptions import Subscriber, Topic

UNTIL_RESUMED = "true"


def release_on(lease: Json | None, now: float) -> Reason | None:
    """Describes the release that is in force on a Lease, if there is one."""
    annotations = (lease["metadata"].get("annotations") if lease else None) or {}
    if (value := annotations.get(JOBS_RELEASED_ANNOTATION)) is None:
        return None
    end = "until `kubepace resume --jobs`"
    with suppress(ValueError):
        if (until := parse_time(value)) <= now:
            return None
        end = f"by an uninstall, until {format_time(until)} or `kubepace resume --jobs`"
    return Reason("Released", f"Jobs run as written, since all were released {end}")


class ReleaseSwitch:
    """The operator's view of the switch, which wakes every job when it changes."""

    def __init__(self) -> None:
        self._released: Reason | None = None
        self._topic = Topic(on_unused=lambda: None)

    def read(self, subscriber: Subscriber) -> Reason | None:
        subscriber.read(self._topic)
        return self._released

    def update(self, lease: Json | None, now: float) -> None:
        if (released := release_on(lease, now)) != self._released:
            self._released = released
            self._topic.publish()
