"""The operator's Lease, which elects one replica as the leader and carries the release switch.

The leader renews the Lease every 2 seconds, and stops acting 10 seconds after it last asked to. A
standby takes over 15 seconds after it last saw a renewal, so clocks are never compared between
machines. Every write checks the leadership just before it is sent. kopf's peering is not used,
since it is not a lock.

The release switch is the annotation that `kubepace release --jobs` sets. It is on the Lease because
no tenant can write there, and the operator reads its Lease every few seconds anyway.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from kubepace.api.base import Json
from kubepace.api.names import JOBS_RELEASED_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import format_time, parse_time
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.kube.client import ApiError, KubeClient
from kubepace.reconcile import instances
from kubepace.reconcile.instances import LEASES, with_scope
from kubepace.reconcile.ownership import Scope

logger = logging.getLogger(__name__)

LEASE_SECONDS = 15
ACTING_SECONDS = 10.0
RENEW_SECONDS = 2.0
ATTEMPT_SECONDS = 5.0
UNTIL_RESUMED = "true"


def lease_name(settings: Settings) -> str:
    """Returns the Lease's name, which differs between instances that serve different scopes."""
    if settings.leader_election.name:
        return settings.leader_election.name
    if not settings.namespaces and not settings.selector:
        return "kubepace"
    scope = f"{sorted(set(settings.namespaces))} {settings.selector or ''}"
    return f"kubepace-{hashlib.sha256(scope.encode()).hexdigest()[:10]}"


def scope_of(settings: Settings, namespace: str) -> Scope:
    return Scope(
        lease=f"{namespace}/{lease_name(settings)}",
        namespaced=bool(settings.namespaces),
        namespaces=settings.namespaces,
        selector=settings.selector or None,
    )


def _elapsed() -> float:
    # Unlike the monotonic clock, this one also runs while the machine is suspended.
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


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


class Leadership:
    """This replica's part in the leader election."""

    def __init__(self, kube: KubeClient, settings: Settings, switch: ReleaseSwitch) -> None:
        self._kube, self._switch, self._enabled = kube, switch, settings.leader_election.enabled
        self._name, self._namespace = lease_name(settings), kube.credentials.namespace
        self._path = LEASES.path(self._namespace, self._name)
        self._identity = settings.leader_election.identity or instances.own_identity()
        self._acts_until = 0.0
        self._renewed = asyncio.Event()
        self._seen_version, self._seen_at = "", 0.0
        self._was_leading: bool | None = None
        self.scope = scope_of(settings, self._namespace)
        self._others: dict[str, tuple[str, float]] = {}
        """The version of each other instance's Lease, and since when it has been seen."""
        self._gives_way_to: str | None = None

    def is_leading(self) -> bool:
        return not self._enabled or _elapsed() < self._acts_until

    async def wait_until_leading(self) -> None:
        while not self.is_leading():
            self._renewed.clear()
            await self._renewed.wait()

    async def check_access(self) -> None:
        self.scope.account = await instances.own_account(self._kube)
        try:
            if self._enabled:
                await self._check_for_installed()
                await self._try_to_hold()
            else:
                await self._read_switch()
        except ApiError as error:
            if not self._enabled:
                logger.warning("`kubepace release --jobs` cannot reach this operator: %s", error)
            elif error.code in (403, 404):
                message = f"Cannot hold Lease {self.scope.lease}: {error}"
                advice = "Grant that right, or set leaderElection.enabled to false"
                raise TerminalError("NoLease", f"{message}. {advice}") from error

    async def run(self, on_replaced: Callable[[], None]) -> None:
        """Keeps trying to hold the Lease. A leader that loses it stands by, and does not exit."""
        while not self._enabled:
            await asyncio.sleep(RENEW_SECONDS)
            with suppress(TransientError):
                await self._read_switch()
        has_led = False
        while True:
            has_led = has_led or self._acts_until > 0
            self._log_change()
            await asyncio.gather(asyncio.sleep(RENEW_SECONDS), self._check_for_installed())
            try:
                async with asyncio.timeout(ATTEMPT_SECONDS):
                    is_ours = await self._try_to_hold()
            except (TransientError, TimeoutError) as error:
                logger.debug("The Lease was not renewed: %s", describe(error))
                continue
            if has_led and not is_ours:
                has_led = False
                on_replaced()

    async def release(self) -> None:
        """Gives the Lease up, so that a standby takes over at once."""
        was_leading, self._acts_until = self._enabled and self.is_leading(), 0.0
        with suppress(TransientError, TimeoutError):
            async with asyncio.timeout(RENEW_SECONDS):
                lease = await self._kube.find(self._path) if was_leading else None
                if lease and lease["spec"].pop("holderIdentity", None) == self._identity:
                    await self._kube.replace(self._path, lease)

    async def _read_switch(self) -> None:
        """Reads the release switch, which the Lease carries even without an election."""
        lease = await self._kube.find(self._path)
        self._switch.update(lease, time.time())
        if lease is None:
            body = {"metadata": {"name": self._name}, "spec": {"leaseTransitions": 0}}
            await self._kube.create(LEASES.path(self._namespace), body)

    async def _check_for_installed(self) -> None:
        """Gives way to an installed operator. `status.servedBy` covers for a failure here."""
        if self.scope.account:
            return
        found = None
        with suppress(TransientError, TimeoutError):
            async with asyncio.timeout(RENEW_SECONDS):
                found = await self._installed()
        if found and found != self._gives_way_to:
            logger.warning("The installed operator of Lease %s serves all that this would", found)
        self._gives_way_to = found

    async def _installed(self) -> str | None:
        leases, before, self._others = await instances.held_leases(self._kube), self._others, {}
        for other, lease in leases:
            version, known = lease["metadata"]["resourceVersion"], before.get(other.lease)
            is_same = known and known[0] == version
            self._others[other.lease] = known if known and is_same else (version, _elapsed())
        for other, _ in leases:
            is_renewed = _elapsed() - self._others[other.lease][1] <= LEASE_SECONDS
            if is_renewed and await instances.is_installed_over(self._kube, other, self.scope):
                return other.lease
        return None

    async def _try_to_hold(self) -> bool:
        if self._gives_way_to:
            await self.release()
            return False
        asked_at = _elapsed()
        lease = await self._kube.find(self._path)
        self._switch.update(lease, time.time())
        if lease is None and self._is_vacant(None):
            metadata = with_scope({"name": self._name}, self.scope)
            body = {"metadata": metadata, "spec": self._spec({})}
            await self._kube.create(LEASES.path(self._namespace), body)
        elif lease and self._is_vacant(lease):
            metadata, spec = with_scope(lease["metadata"], self.scope), self._spec(lease["spec"])
            await self._kube.replace(self._path, lease | {"metadata": metadata, "spec": spec})
        else:
            self._acts_until = 0.0
            return False
        self._acts_until, self._seen_version = asked_at + ACTING_SECONDS, ""
        self._renewed.set()
        return True

    def _is_vacant(self, lease: Json | None) -> bool:
        if lease is not None:
            holder = lease["spec"].get("holderIdentity")
            if not holder or holder == self._identity or instances.is_surely_dead(holder):
                return True
            if (version := lease["metadata"]["resourceVersion"]) != self._seen_version:
                self._seen_version, self._seen_at = version, _elapsed()
        # Deleting a Lease does not stop its holder, so one that was seen is waited out too.
        return not self._seen_version or _elapsed() - self._seen_at > LEASE_SECONDS

    def _spec(self, old: Json) -> Json:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }
        if old.get("holderIdentity") == self._identity:
            return old | spec
        return spec | {"acquireTime": now, "leaseTransitions": old.get("leaseTransitions", -1) + 1}

    def _log_change(self) -> None:
        if (leading := self.is_leading()) != self._was_leading:
            state = "Leading" if leading else "Standing by"
            logger.info("%s, as %s on Lease %s", state, self._identity, self.scope.lease)
        self._was_leading = leading
