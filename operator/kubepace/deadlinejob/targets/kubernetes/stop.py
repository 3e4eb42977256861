"""The way that `onMiss: Stop` ends a Kubernetes Job. `deadlinejob.policy.on_miss` decides when.

The Job is never deleted, since a GitOps tool would start it again. For the same reason the patch
sets only a field that the user's manifest leaves out: the first of `activeDeadlineSeconds: 1`,
`suspend: true` and `parallelism: 0`. It also annotates the Job, which from then on is read as
stopped. A bare pod cannot be stopped, since the operator has no right to end one.
"""

import json
from contextlib import suppress
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.names import STOPPED_ANNOTATION, UID_LABEL
from kubepace.api.units import format_time, parse_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.workload import RunState, Workload
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import fields_kueue_sets

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def stop_patch(job: Json, now: float) -> Json | None:
    """Return the patch that stops a Job, or None if it has completed or is stopped already."""
    # After a lost reply, our own activeDeadlineSeconds would be taken for the user's.
    is_stopped = STOPPED_ANNOTATION in job["metadata"].get("annotations", ())
    if is_stopped or "completionTime" in job["status"]:
        return None
    annotations = {STOPPED_ANNOTATION: format_time(now)}
    return {"metadata": {"annotations": annotations}, "spec": way_to_stop(job)}


def way_to_stop(job: Json) -> Json:
    """Choose the field of the Job's spec to set, or raise `CannotStop` if none is free."""
    meta = job["metadata"]
    if UID_LABEL in meta.get("labels", ()) or "activeDeadlineSeconds" not in job["spec"]:
        return {"activeDeadlineSeconds": 1}
    applied, kueue_fields = _applied_fields(meta), fields_kueue_sets(job)
    # Every manifest has a template. Without one, a default cannot be told from the user's value.
    if "template" not in applied:
        cause = " and the Job has no record of which other fields it sets"
        cause += ". Leave that field out, or use kubectl apply"
    else:
        for field, value in (("suspend", True), ("parallelism", 0)):
            if field not in applied and field not in kueue_fields:
                return {field: value}
        cause = " suspend and parallelism. Leave one of them out"
        if kueue_fields:
            cause = " and Kueue or the manifest sets suspend and parallelism"
            cause += ". Leave activeDeadlineSeconds out"
    message = f"spec.onMiss is Stop, but the Job's manifest sets activeDeadlineSeconds,{cause}"
    raise TerminalError("CannotStop", message)


def as_stopped(workload: Workload, job: Json) -> Workload | None:
    """Return the workload as stopped, if the operator has stopped its Job."""
    meta = job["metadata"]
    if not (at := meta.get("annotations", {}).get(STOPPED_ANNOTATION)):
        return None
    message = f"The deadline passed and spec.onMiss is Stop, so Job {meta['name']} was ended"
    return replace(workload, state=RunState.STOPPED, ended_at=parse_time(at), message=message)


def _applied_fields(meta: Json) -> set[str]:
    """Name the fields of the spec that a server-side or client-side apply has recorded."""
    # Any operation but Apply also owns the defaults that the API server filled in.
    fields = {
        field.removeprefix("f:")
        for manager in meta.get("managedFields", ())
        if manager.get("operation") == "Apply"
        for field in manager.get("fieldsV1", {}).get("f:spec", ())
    }
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        fields |= set(json.loads(meta["annotations"][LAST_APPLIED])["spec"])
    return fields
