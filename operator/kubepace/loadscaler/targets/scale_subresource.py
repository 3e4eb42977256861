"""Finds the workload that a LoadScaler names, and polls its `/scale` subresource."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet, WeakValueDictionary

from kubepace.api.base import Json
from kubepace.api.loadscaler import LoadScaler, TargetReference
from kubepace.api.names import FIELD_MANAGER
from kubepace.api.resource import Reason
from kubepace.api.settings import ScalableKind
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Feed, Poller, Subscriber
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.loadscaler.policy.snapshot import TARGET_NOT_FOUND
from kubepace.reconcile.polled_targets import current_view

DEPLOYMENT, REPLICA_SET, STATEFUL_SET = "Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps"


@dataclass(frozen=True, slots=True)
class Workload:
    """A Kubernetes object with a `/scale` subresource, such as a Deployment."""

    namespace: str
    reference: TargetReference
    resource: Resource

    def __str__(self) -> str:
        return f"{self.reference.kind} {self.reference.name}"

    @property
    def kind(self) -> str:
        return qualified_kind(self.reference.api_version, self.reference.kind)

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.reference.name)

    @property
    def scale_path(self) -> str:
        return f"{self.path}/scale"

    @property
    def heeds_deletion_cost(self) -> bool:
        return self.kind in (DEPLOYMENT, REPLICA_SET)


def qualified_kind(api_version: str, kind: str) -> str:
    """Name a kind with its group and without its version, as in `Deployment.apps`."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group else kind


def workload_of(scaler: LoadScaler, kinds: list[ScalableKind]) -> Workload:
    target = scaler.spec.target
    if target is None:
        raise TerminalError(TARGET_NOT_FOUND, "spec.target is not set")
    for listed in kinds:
        if (listed.group, listed.kind) == (target.group, target.kind):
            resource = Resource(target.api_version, listed.resource)
            return Workload(scaler.metadata.namespace, target, resource)
    raise TerminalError(
        "KindNotListed",
        f"The operator is not set to scale {qualified_kind(target.api_version, target.kind)}."
        " An administrator can add it to scalableKinds, in the chart's values or the configuration",
    )


@dataclass(frozen=True, slots=True)
class Scale:
    """What a `/scale` subresource says."""

    uid: str
    count: int
    selector: str


@dataclass(frozen=True, slots=True)
class Details:
    """What only the whole object says: who else set the count, and its first ordinal."""

    writer: str | None = None
    first_ordinal: int = 0


_Answer = tuple[Scale, Details] | Reason


class ScalePoller:
    """The polls of all targets. The whole object is read only when its scale has changed."""

    def __init__(self, kube: KubeClient, poller: Poller, period: float) -> None:
        self._kube, self._poller, self._period = kube, poller, period
        self._feeds: WeakValueDictionary[str, Feed[_Answer]] = WeakValueDictionary()
        self._rescaled: WeakSet[Feed[_Answer]] = WeakSet()

    def read(
        self, subscriber: Subscriber, workload: Workload, now: float
    ) -> tuple[Scale, Details, float]:
        """Return the last poll's answer, with the time at which that poll began."""
        key, fetch = ("scale", workload.path), partial(self._fetch, workload)
        feed: Feed[_Answer] = self._poller.follow(subscriber, key, fetch, self._period)
        self._feeds[workload.path] = feed
        answer, read_at = current_view(feed, now)
        if isinstance(answer, Reason):
            raise TerminalError(answer.reason, answer.message)
        return *answer, read_at

    def read_again_soon(self, workload: Workload) -> None:
        if feed := self._feeds.get(workload.path):
            # Somebody may put the old count back before a poll has seen the new one.
            self._rescaled.add(feed)
            feed.poll_soon()

    async def _fetch(self, workload: Workload, last: _Answer | None) -> _Answer:
        feed = self._feeds.get(workload.path)
        was_rescaled = feed in self._rescaled
        try:
            scale = read_scale(await self._kube.get(workload.scale_path))
        except ApiError as error:
            if error.code == 404:
                version = workload.reference.api_version
                message = f"There is no {workload} of {version}, or it has no /scale subresource"
                return Reason(TARGET_NOT_FOUND, message)
            if error.code == 403:
                return Reason("Forbidden", str(error))
            raise
        if not scale.selector:
            message = f"The /scale of {workload} has no status.selector to find its pods by"
            return Reason("NoSelector", message)
        if feed and was_rescaled:
            self._rescaled.discard(feed)
        elif isinstance(last, tuple) and last[0] == scale:
            return last
        with suppress(TransientError):
            return scale, _read_details(await self._kube.get(workload.path))
        return scale, Details()


def read_scale(scale: Json) -> Scale:
    # The API server leaves out a count of zero.
    count = scale.get("spec", {}).get("replicas", 0)
    return Scale(scale["metadata"]["uid"], count, scale.get("status", {}).get("selector", ""))


def _read_details(whole: Json) -> Details:
    others = [
        entry
        for entry in whole["metadata"].get("managedFields", ())
        if entry.get("manager") != FIELD_MANAGER and _sets_count(entry)
    ]
    # A write through /scale may be recorded without a time.
    newest: Json = max(others, key=lambda entry: entry.get("time", ""), default={})
    match whole:
        case {"spec": {"ordinals": {"start": int(start)}}}:
            return Details(newest.get("manager"), start)
    return Details(newest.get("manager"))


def _sets_count(entry: Json) -> bool:
    fields = entry.get("fieldsV1", {}).get("f:spec", {})
    return entry.get("subresource") == "scale" or "f:replicas" in fields
