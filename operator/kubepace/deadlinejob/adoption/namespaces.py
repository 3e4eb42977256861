"""The observer of what a namespace's workloads share: policies, LimitRanges and WorkHistories.

Adoption and the webhook both complete their snapshots here, from caches that they share, so no
workload costs the API server a call.
"""

import logging
import time
from contextlib import closing
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.api.units import millicores
from kubepace.api.workhistory import history_name
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.adoption.policy.manifest import history_key_of
from kubepace.deadlinejob.adoption.policy.opt_in import resolve
from kubepace.deadlinejob.adoption.policy.pacing_policies import policies_for, read_policy
from kubepace.deadlinejob.adoption.policy.snapshot import (
    Cpu,
    LastRun,
    LimitDefaults,
    Namespace,
    Policy,
    Snapshot,
)
from kubepace.deadlinejob.history.controller import HISTORIES
from kubepace.deadlinejob.history.policy.records import records_in
from kubepace.deadlinejob.targets.kubernetes import watches
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import parse_limit_ranges
from kubepace.kube.client import NAMESPACES, PACING_POLICIES
from kubepace.kube.informer import DELETED, Informers, WatchSpec
from kubepace.kube.objects import VIEW, full_name, name_of, pick, with_view

logger = logging.getLogger(__name__)


class NamespaceObserver:
    """The reader of those caches. WorkHistories are watched only while there is a policy."""

    def __init__(self, informers: Informers, settings: Settings) -> None:
        self._informers, self._settings = informers, settings
        self._scopes = [informers.widest(each) for each in settings.namespaces or [""]]
        self._policies = WatchSpec(
            PACING_POLICIES, None, settings.selector or "", _trim_policy, _one_group
        )
        self._subscriber = Subscriber(self.start)
        self.has_policies = False
        """Whether there was any policy when the cache was last current."""

    def start(self) -> None:
        """Start the watches that are needed, and stop the others. A policy's change repeats it."""
        wanted = list(map(watches.limit_ranges, self._scopes))
        if self._settings.serves_policies:
            found = self._informers.peek(self._subscriber, self._policies, "")
            self.has_policies = any(DELETED not in each for each in found)
            wanted += [_NAMESPACES, *map(_histories, self._scopes if self.has_policies else ())]
        for watch in wanted:
            self._informers.peek(self._subscriber, watch, "")
        self._subscriber.drop_unread()

    def close(self) -> None:
        self._subscriber.close()

    async def wait_for_lists(self) -> None:
        """Wait for the first answers, so that no workload is judged without its defaults."""
        failure: Exception | None = None
        for_policies = [self._policies, _NAMESPACES] if self._settings.serves_policies else []
        for watch in (*map(watches.limit_ranges, self._scopes), *for_policies):
            try:
                with closing(Subscriber(lambda: None)) as reader:
                    await self._informers.read(reader, watch, "")
            except (TerminalError, TransientError) as error:
                failure = failure or (error if watch in for_policies else None)
        if failure:
            logger.warning("PacingPolicies are not served until this is fixed: %s", failure)

    def policies(self) -> list[Json] | None:
        """Return each policy's view and status, or None if they are not served or not known."""
        found = self.cached(self._policies, "")
        return None if found is None else [each for each in found if each[VIEW]]

    def trouble(self) -> str | None:
        """Say why it is not known which namespaces the policies select."""
        needs_labels = any(each[VIEW].namespace_selector for each in self.policies() or ())
        return self._informers.stale_reason(_NAMESPACES) if needs_labels else None

    def of(self, namespace: str) -> Namespace:
        policies: tuple[Policy, ...] | None = None if self._settings.serves_policies else ()
        if (found := self.policies()) is not None:
            labels = next((each[VIEW] for each in self.cached(_NAMESPACES, namespace) or ()), None)
            policies = policies_for([each[VIEW] for each in found], labels)
        ranges = self.cached(watches.limit_ranges(self._informers.widest(namespace)), namespace)
        return Namespace(policies, None if ranges is None else _limit_defaults(ranges))

    def completed(self, seen: Snapshot) -> Snapshot:
        """Add the candidate's namespace, and the last run of its work if a policy needs that."""
        if (candidate := seen.candidate) is None or candidate.has_ended:
            return seen
        namespace = candidate.ref.namespace
        seen = replace(seen, namespace=self.of(namespace))
        if seen.adopter or not seen.namespace.policies:
            return seen
        opt_in = resolve(candidate, seen)
        if not (opt_in.opting_policy and (key := history_key_of(opt_in))):
            return seen
        watch = _histories(self._informers.widest(namespace))
        found = self.cached(watch, f"{namespace}/{history_name(key)}") or ()
        return replace(seen, last_run=next((each[VIEW] for each in found), None))

    def cached(self, watch: WatchSpec, group: str) -> list[Json] | None:
        """Return a group of a running watch, or None if its cache is not current."""
        if self._informers.stale_reason(watch):
            return None
        with closing(Subscriber(lambda: None)) as reader:
            found = self._informers.peek(reader, watch, group)
        return [each for each in found if DELETED not in each]


def _limit_defaults(limit_ranges: list[Json]) -> LimitDefaults:
    parsed = parse_limit_ranges(limit_ranges)
    sides = parsed.default_requests, parsed.default_limits
    return LimitDefaults(Cpu(*(millicores(each.get("cpu", 0)) for each in sides)), any(sides))


def _histories(scope: str | None) -> WatchSpec:
    return WatchSpec(HISTORIES, scope, "", _trim_history, full_name, wakes=False)


def _one_group(_: Json) -> str:
    return ""


def _trim_policy(item: Json) -> Json:
    policy = None if "deletionTimestamp" in item["metadata"] else read_policy(item)
    return with_view(item, policy) | pick(item, "status")


def _trim_namespace(item: Json) -> Json:
    return with_view(item, item["metadata"].get("labels", {}))


def _trim_history(item: Json) -> Json:
    for newest in records_in(item, time.time())[:1]:
        if newest.wall_seconds is not None:
            return with_view(item, LastRun(newest.wall_seconds, newest.finished_at))
    return with_view(item, None)


_NAMESPACES = WatchSpec(NAMESPACES, None, "", _trim_namespace, name_of, wakes=False)
