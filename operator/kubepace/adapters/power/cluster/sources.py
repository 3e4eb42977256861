"""What is watched for the sake of node power. A pool looks by itself, so none of it wakes one."""

from collections.abc import Callable

from kubepace.adapters.kube import client
from kubepace.adapters.kube.client import Resource
from kubepace.adapters.kube.informers import Source
from kubepace.adapters.kube.objects import with_view
from kubepace.adapters.power.cluster.budgets import read_budget
from kubepace.adapters.power.cluster.daemons import read_daemon_set
from kubepace.adapters.power.cluster.nodes import read_node
from kubepace.adapters.power.cluster.pods import UNFINISHED, read_pod
from kubepace.adapters.power.cluster.storage import read_claim, read_volume
from kubepace.api.base import Json

ALL = ""


def _everywhere(resource: Resource, read: Callable[[Json], object], fields: str = "") -> Source:
    def trim(item: Json) -> Json:
        return with_view(item, read(item))

    return Source(resource, None, "", trim, lambda _item: ALL, fields, wakes=False, needs_all=True)


NODES = _everywhere(client.NODES, read_node)
PODS = _everywhere(client.PODS, read_pod, UNFINISHED)
DAEMON_SETS = _everywhere(Resource("apps/v1", "daemonsets"), read_daemon_set)
CLAIMS = _everywhere(Resource("v1", "persistentvolumeclaims"), read_claim)
VOLUMES = _everywhere(Resource("v1", "persistentvolumes"), read_volume)
BUDGETS = _everywhere(Resource("policy/v1", "poddisruptionbudgets"), read_budget)
