"""Reads the parts that all objects of the API server have in common."""

from kubepace.api.base import Json
from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.resource import condition_of

VIEW = "seen"
MISREAD = "misread"
"""Where a reader that puts a stand-in in an object's place leaves the error, to be reported."""


def pick(whole: Json, *keys: str) -> Json:
    return {key: whole[key] for key in keys if key in whole}


def with_view(item: Json, view: object) -> Json:
    """What an informer keeps of an object that is read once, as it arrives."""
    metadata = pick(item["metadata"], "name", "namespace", "uid", "resourceVersion")
    return {"metadata": metadata, VIEW: view}


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Json) -> str:
    return str(item["metadata"]["namespace"])


def controller_of(item: Json) -> Json:
    """The reference to the owner that controls it, or an empty one."""
    owners = item["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), {})


def condition(item: Json, kind: str) -> Json:
    return condition_of(item.get("status", {}), kind)


def is_usable_node(node: Json) -> bool:
    """The taint counts, since a node stays Ready for a while without power."""
    is_fenced = any(each["key"] == POWER_OFF_TAINT for each in node["spec"].get("taints", ()))
    return condition(node, "Ready").get("status") == "True" and not is_fenced
