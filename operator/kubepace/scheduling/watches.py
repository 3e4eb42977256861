"""The watches of the whole cluster's pods and volumes, of which a process has one each."""

from collections.abc import Callable

from kubepace.api.base import Json
from kubepace.kube import client
from kubepace.kube.client import Resource
from kubepace.kube.informer import WatchSpec
from kubepace.kube.objects import with_view
from kubepace.scheduling.pods import UNFINISHED, read_claim, read_pod, read_volume

ALL = ""
"""The one group of a `watch_all`."""


def watch_all(
    kind: Resource, read: Callable[[Json], object], fields: str = "", *, needs_all: bool = True
) -> WatchSpec:
    """Describes a watch in all namespaces. It triggers no reconcile, since its readers poll."""

    def trim(item: Json) -> Json:
        return with_view(item, read(item))

    return WatchSpec(kind, None, "", trim, lambda _: ALL, fields, wakes=False, needs_all=needs_all)


PODS = watch_all(client.PODS, read_pod, UNFINISHED)
CLAIMS = watch_all(Resource("v1", "persistentvolumeclaims"), read_claim)
VOLUMES = watch_all(Resource("v1", "persistentvolumes"), read_volume)
