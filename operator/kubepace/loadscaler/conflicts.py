"""Finds out whether an older LoadScaler has the same target, and so sets its count."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.loadscaler import LOAD_SCALER, LoadScaler
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import namespace_of, with_view

SCALERS = Resource(API_VERSION, LOAD_SCALER.plural)


@dataclass(frozen=True, slots=True, order=True)
class _Scaler:
    created_at: float
    namespace: str
    name: str
    target: tuple[str, ...]


class ScalerConflicts:
    """The index of LoadScalers by target. A Marathon app can be named from any namespace."""

    def __init__(
        self, informers: Informers, connections: Connections, namespaces: Sequence[str]
    ) -> None:
        self._informers, self._connections, self._namespaces = informers, connections, namespaces

    async def older_than(self, scaler: LoadScaler, subscriber: Subscriber) -> str | None:
        ours = _summary(scaler)
        older = [
            other
            for other in await self._candidates(scaler, subscriber)
            if other.target == ours.target and other < ours and self._may_scale(other, scaler)
        ]
        if not older:
            return None
        if min(older).namespace != ours.namespace:
            return "A LoadScaler of another namespace"
        return f"LoadScaler {min(older).name}"

    async def _candidates(self, scaler: LoadScaler, subscriber: Subscriber) -> list[_Scaler]:
        own = scaler.metadata.namespace
        if not scaler.spec.marathon:
            watch = _source(self._informers.widest(own), namespace_of)
            return await self._informers.views(subscriber, watch, own)
        found: list[_Scaler] = []
        for namespace in self._namespaces or [""]:
            # A served namespace may have been deleted with its Role.
            with suppress(TerminalError):
                watch = _source(namespace or None, _one_group)
                found += await self._informers.views(subscriber, watch, "")
        return found

    def _may_scale(self, other: _Scaler, scaler: LoadScaler) -> bool:
        """Check the grant, or a tenant could stop the scaling of another's app by naming it."""
        if app := scaler.spec.marathon:
            try:
                self._connections.for_job(
                    app.connection, "marathon", other.namespace, app.name, create=False
                )
            except TerminalError:
                return False
        return True


def _source(namespace: str | None, group: Callable[[Json], str]) -> WatchSpec:
    return WatchSpec(SCALERS, namespace, "", _trim, group, wakes=False)


def _summary(scaler: LoadScaler) -> _Scaler:
    spec, meta = scaler.spec, scaler.metadata
    target = (spec.target.group if spec.target else "", spec.target_name)
    return _Scaler(meta.creation_timestamp, meta.namespace, meta.name, target)


def _trim(item: Json) -> Json:
    try:
        scaler = LoadScaler.model_validate(item | {"status": {}})
    except ValidationError:
        return with_view(item, None)
    acts = scaler.spec.may_act and scaler.metadata.deletion_timestamp is None
    return with_view(item, _summary(scaler) if acts else None)


def _one_group(_: Json) -> str:
    return ""
