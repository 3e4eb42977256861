"""Reads the parts that all objects of the API server have in common."""

from kubepace.api.base import Json


def pick(whole: Json, *keys: str) -> Json:
    return {key: whole[key] for key in keys if key in whole}


def namespace_of(item: Json) -> str:
    return str(item["metadata"]["namespace"])


def controller_of(item: Json) -> Json:
    """The reference to the owner that controls it, or an empty one."""
    owners = item["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), {})
