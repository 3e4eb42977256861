"""Small readers for the JSON of any Kubernetes object: its name, owner and conditions."""

from kubepace.api.base import Json
from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.resource import condition_of

VIEW = "seen"
"""The key under which `with_view` keeps the parsed view."""
MISREAD = "misread"
"""The key for the error of a parser that fell back on a placeholder. The informer reports it."""


def pick(whole: Json, *keys: str) -> Json:
    return {key: whole[key] for key in keys if key in whole}


def with_view(item: Json, view: object) -> Json:
    """Trim an object for an informer: keep its identity, and a view that is parsed once."""
    metadata = pick(item["metadata"], "name", "namespace", "uid", "resourceVersion")
    return {"metadata": metadata, VIEW: view}


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Json) -> str:
    return str(item["metadata"]["namespace"])


def controller_of(item: Json) -> Json:
    """Return the reference to the owner that controls the object, or an empty one."""
    owners = item["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), {})


def condition(item: Json, kind: str) -> Json:
    return condition_of(item.get("status", {}), kind)


def is_usable_node(node: Json) -> bool:
    """Tell whether a node is Ready and not being powered off. It stays Ready a while after."""
    is_stopping = any(each["key"] == POWER_OFF_TAINT for each in node["spec"].get("taints", ()))
    return condition(node, "Ready").get("status") == "True" and not is_stopping
