"""Chooses how to stop a Job without writing a field that its manifest sets."""

import json
from contextlib import suppress

from kubepace.api.base import Json
from kubepace.api.names import UID_LABEL
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import fields_kueue_sets

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def way_to_stop(job: Json) -> Json:
    """The first field that the user's manifest does not set, since a sync would undo it."""
    is_ours = UID_LABEL in job["metadata"].get("labels", ())
    if is_ours or "activeDeadlineSeconds" not in job["spec"]:
        return {"activeDeadlineSeconds": 1}
    applied = _applied_server_side(job["metadata"]) | _applied_client_side(job["metadata"])
    # Every manifest has a template. Without one, a default cannot be told from the user's value.
    if "template" not in applied:
        raise TerminalError(
            "CannotStop",
            "onMiss is Stop, but the Job sets activeDeadlineSeconds and has no record of which"
            " other fields its manifest sets. Leave that field out, or use kubectl apply",
        )
    kueues = fields_kueue_sets(job)
    for field, value in (("suspend", True), ("parallelism", 0)):
        if field not in applied and field not in kueues:
            return {field: value}
    if kueues:
        raise TerminalError(
            "CannotStop",
            "onMiss is Stop, but the Job's manifest sets activeDeadlineSeconds, and Kueue or the"
            " manifest sets suspend and parallelism. Leave activeDeadlineSeconds out",
        )
    raise TerminalError(
        "CannotStop",
        "onMiss is Stop, but the Job's manifest sets activeDeadlineSeconds, suspend and"
        " parallelism. Leave one of them out",
    )


def _applied_server_side(meta: Json) -> set[str]:
    """Any operation but Apply also owns the defaults that the API server filled in."""
    return {
        field.removeprefix("f:")
        for manager in meta.get("managedFields", ())
        if manager.get("operation") == "Apply"
        for field in manager.get("fieldsV1", {}).get("f:spec", ())
    }


def _applied_client_side(meta: Json) -> set[str]:
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        return set(json.loads(meta["annotations"][LAST_APPLIED])["spec"])
    return set()
