"""DeadlineJobs as the publisher is handed them."""

from kubepace.api.deadlinejob import DeadlineJob

UID = "0a1b2c3d-0000-4000-8000-123456789abc"


def published_job(framework, name, *, to="metrics", work=None, metadata=None, **status):
    target = {"connection": framework, "name" if framework == "chronos" else "id": name}
    if to:
        target["publish"] = {"connection": to}
    identity = {"name": "job", "namespace": "team", "uid": UID, "creationTimestamp": 0}
    spec = {"deadline": "1h", "cpu": {"max": "2"}, "work": work or {}, framework: target}
    return DeadlineJob.model_validate(
        {"metadata": identity | (metadata or {}), "spec": spec, "status": status}
    )
