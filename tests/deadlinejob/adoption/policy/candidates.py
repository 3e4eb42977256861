"""Snapshots for adoption, read from objects as the API server shows them."""

from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.deadlinejob.adoption.policy.decide import decide
from kubepace.deadlinejob.adoption.policy.snapshot import Snapshot
from kubepace.deadlinejob.adoption.views import adopter_view, cron_job_view, job_view, pod_view
from tests.support.adoption import paced_job, paced_pod

CREATED = "2026-06-10T00:00:05Z"
NOW = parse_time(CREATED) + 60
UID = "0a1b2c3d-0000-4000-8000-000000000001"


def owned_by(kind, name, version="batch/v1"):
    owner = {"apiVersion": version, "kind": kind, "name": name, "uid": "owner", "controller": True}
    return {"ownerReferences": [owner]}


def _stored(body, meta, status):
    identity = {"namespace": "batch", "uid": UID, "creationTimestamp": CREATED}
    whole, meta = body["metadata"] | identity, dict(meta or {})
    whole["annotations"] |= meta.pop("annotations", {})
    return body | {"metadata": whole | meta, "status": status or {}}


def job(meta=None, status=None, spec=None, **annotations):
    return job_view(_stored(paced_job("encode", spec, **annotations), meta, status))


def pod(meta=None, status=None, spec=None, **annotations):
    return pod_view(_stored(paced_pod("task", spec, **annotations), meta, status))


def result_for(candidate, adopter=None, now=NOW, settings=None, **seen):
    return decide(Snapshot(candidate, adopter, **seen), Settings(**settings or {}), now)


def spec_of(candidate, **more):
    found = result_for(candidate, **more)
    assert found.write, found.notices
    return found.write["spec"]


def warning_of(candidate, **more):
    found = result_for(candidate, **more)
    [notice] = found.notices
    assert (found.write, found.delete, notice.warning) == (None, False, True)
    return notice.why


def adopted(candidate, status=None, **more):
    made = result_for(candidate, **more).write
    made["metadata"] |= {"uid": "adopter", "generation": 1, "creationTimestamp": CREATED}
    seen = {"observedGeneration": 1, "deadlineAt": made["spec"]["deadline"]}
    return adopter_view(made | {"status": seen | (status or {})})


def condition(kind, reason, message="", status="True", at=CREATED):
    said = {"reason": reason, "message": message, "lastTransitionTime": at}
    return {"type": kind, "status": status} | said


def cron_job(labels=None, annotations=None, job_template=None, **spec):
    """The one that `owned_by("CronJob", "report")` names."""
    meta = {"name": "report", "namespace": "batch", "uid": "owner", "creationTimestamp": CREATED}
    meta |= {"labels": labels or {}, "annotations": annotations or {}}
    runs = job_template or {"spec": paced_job("any")["spec"]}
    return cron_job_view(
        {"metadata": meta, "spec": {"schedule": "@hourly", "jobTemplate": runs} | spec}
    )
