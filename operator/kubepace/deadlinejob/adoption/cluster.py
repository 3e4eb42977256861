"""The reads and writes of adoption: its watches, their snapshots, and its DeadlineJobs."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob.status import pack_definitions
from kubepace.api.names import ADOPTED_UID_LABEL, PACED_LABEL, STOPPED_ANNOTATION
from kubepace.api.resource import Condition, Decision
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.deadlinejob.adoption.policy import deadline, snapshot
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, PREFIX, parse_name
from kubepace.deadlinejob.adoption.policy.decide import HISTORY_KEYS, adopter_name, selector_keys
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, POD, Adopter, Candidate, Ref
from kubepace.deadlinejob.restorer import resized_by
from kubepace.deadlinejob.targets.kubernetes.containers import main_container, tekton_steps
from kubepace.kube import client
from kubepace.kube.client import (
    CRON_JOBS,
    DEADLINE_JOBS,
    JSON_PATCH,
    ApiError,
    KubeClient,
    Resource,
)
from kubepace.kube.events import EventRecorder
from kubepace.kube.informer import CallbackInformer, WatchSpec
from kubepace.kube.objects import VIEW, controller_of, with_view

logger = logging.getLogger(__name__)

_FOREIGN_KEYS = {deadline.SCHEDULED_ANNOTATION, deadline.BY_HAND_ANNOTATION, *HISTORY_KEYS}
_JOB_ENDINGS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class AdoptionScope:
    """The labelled objects of one namespace, or of all, and the DeadlineJobs made for them."""

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        namespace: str | None,
        selector: str | None,
        wake: Callable[[str], None],
    ) -> None:
        self._kube, self._namespace, self._selector = kube, namespace, selector

        def watch(of: Resource, label: str, view: Callable[[Json], object]) -> CallbackInformer:
            labels = ",".join(filter(None, (label, selector)))
            spec = WatchSpec(of, namespace, labels, lambda item: with_view(item, view(item)), _key)
            return CallbackInformer(kube, spec, wake, events)

        self._adopters = watch(DEADLINE_JOBS, ADOPTED_UID_LABEL, adopter_view)
        self._candidates = {
            JOB: watch(client.JOBS, PACED_LABEL, job_view),
            POD: watch(client.PODS, PACED_LABEL, pod_view),
        }

    async def warn_of_missing_rights(self) -> None:
        for watch in self._candidates.values():
            try:
                with suppress(TransientError):
                    await watch.view("")
            except TerminalError as error:
                where = self._namespace or "all namespaces"
                logger.warning("Adoption in %s waits until this is fixed: %s", where, error)

    def close(self) -> None:
        for watch in (self._adopters, *self._candidates.values()):
            watch.close()

    async def observe(self, key: str) -> snapshot.Snapshot:
        adopter: Adopter | None = await self._adopters.view(key)
        candidate: Candidate | None = await self._candidates[key.partition("/")[0]].view(key)
        if candidate is None and adopter and not adopter.finished_at:
            # To a watch, losing the label looks the same as being deleted.
            candidate = await self._fresh(adopter.target)
        owner, parent = candidate.controller if candidate else None, None
        if candidate and not candidate.has_ended and owner and owner.kind == JOB:
            parent = await self._candidates[JOB].view(key_of(owner)) or await self._fresh(owner)
        return snapshot.Snapshot(candidate, adopter, parent=parent)

    async def cron_job(self, ref: Ref) -> snapshot.CronJob | None:
        if not (found := await self._kube.find(CRON_JOBS.path(ref.namespace, ref.name), ref.uid)):
            return None
        spec, created = found["spec"], found["metadata"]["creationTimestamp"]
        return snapshot.CronJob(
            schedule=spec["schedule"],
            time_zone=spec.get("timeZone"),
            is_suspended=bool(spec.get("suspend")),
            last_run=parse_time(found.get("status", {}).get("lastScheduleTime", created)),
            concurrency_policy=spec.get("concurrencyPolicy", "Allow"),
        )

    async def create(self, manifest: Json) -> None:
        meta = manifest["metadata"]
        try:
            made = await self._kube.create(DEADLINE_JOBS.path(meta["namespace"]), manifest)
            self._adopters.put(made)
        except ApiError as error:
            if error.code != 409:
                raise
            # Our watch is behind, or it was another instance's until now.
            existing = await self._kube.get(DEADLINE_JOBS.path(meta["namespace"], meta["name"]))
            adopter = adopter_view(existing)
            if adopter is None or adopter.target.uid != meta["labels"][ADOPTED_UID_LABEL]:
                raise ApiError(403, f"{error}, and was not made for it") from error
            await self.update(adopter, manifest)

    async def update(self, adopter: Adopter, manifest: Json) -> None:
        meta, copied = manifest["metadata"], selector_keys(self._selector)
        labels = {key: value for key, value in adopter.labels.items() if key not in copied}
        parts = {
            "/metadata/labels": labels | meta["labels"],
            "/metadata/annotations": {**adopter.annotations, **meta["annotations"]},
            "/spec": manifest["spec"],
        }
        patch = [{"op": "add", "path": path, "value": value} for path, value in parts.items()]
        path = DEADLINE_JOBS.path(meta["namespace"], adopter.name)
        await self._kube.patch(path, patch, JSON_PATCH)

    async def delete(self, adopter: Adopter) -> None:
        path = DEADLINE_JOBS.path(adopter.target.namespace, adopter.name)
        await self._kube.delete(path, adopter.uid)

    async def _fresh(self, ref: Ref) -> Candidate | None:
        resource, view = (client.JOBS, job_view) if ref.kind == JOB else (client.PODS, pod_view)
        found = await self._kube.find(resource.path(ref.namespace, ref.name), ref.uid)
        return view(found) if found else None


def key_of(ref: Ref) -> str:
    # It has the namespace, since the label of a DeadlineJob can name any UID.
    return f"{ref.kind}/{ref.namespace}/{ref.name}/{ref.uid}"


def namespace_in(key: str) -> str:
    return key.split("/")[1]


def _key(item: Json) -> str:
    view = item[VIEW]
    return key_of(view.target if isinstance(view, Adopter) else view.ref) if view else ""


def job_view(job: Json) -> Candidate:
    conditions, template = job["status"].get("conditions", ()), job["spec"]["template"]
    has_ended = any(c["type"] in _JOB_ENDINGS and c["status"] == "True" for c in conditions)
    misplaced = frozenset(_annotations(template.get("metadata") or {}))
    return replace(_candidate(JOB, job, template["spec"], has_ended), misplaced=misplaced)


def pod_view(pod: Json) -> Candidate:
    return replace(
        _candidate(POD, pod, pod["spec"], _is_over(pod)),
        is_best_effort=pod["status"].get("qosClass") == "BestEffort",
        always_restarts=pod["spec"].get("restartPolicy") == "Always",
    )


def adopter_view(job: Json) -> Adopter | None:
    """Read a DeadlineJob, unless it merely bears the label, as a copy of one of ours does."""
    meta, spec, status = job["metadata"], job["spec"], job.get("status", {})
    kind, named = (JOB, spec["jobRef"]) if "jobRef" in spec else (POD, spec.get("podRef", {}))
    uid = meta.get("labels", {}).get(ADOPTED_UID_LABEL, "")
    target = Ref(kind, meta["namespace"], named.get("name", ""), uid)
    if meta["name"] != adopter_name(target):
        return None
    is_current = status.get("observedGeneration") == meta["generation"]
    conditions = tuple(Condition(**each) for each in status.get("conditions", ()))
    return Adopter(
        name=meta["name"],
        uid=meta["uid"],
        target=target,
        spec=pack_definitions(spec),
        generation=meta["generation"],
        labels=meta["labels"],
        annotations=meta.get("annotations", {}),
        conditions=conditions if is_current else (),
        decisions=tuple(Decision(**each) for each in status.get("decisions", ())),
        has_pods=bool(status.get("runs")),
        has_resized=any(resized_by(job)),
        created_at=parse_time(meta["creationTimestamp"]),
        served_by=status.get("servedBy", {}).get("lease"),
        workload_uid=status.get("workload", {}).get("uid"),
        finished_at=parse_time(status["finishedAt"]) if "finishedAt" in status else None,
    )


def _is_over(pod: Json) -> bool:
    """Tell whether the pod's work has ended. A sidecar may run on after its DeadlineJob is gone."""
    status, named = pod["status"], _annotations(pod["metadata"]).get(f"{PREFIX}container", "")
    paced, steps = parse_name(named) or main_container(pod), tekton_steps(pod)
    if paced in steps:
        # A resize may have made another step the largest. The last ends even if one has failed.
        paced = steps[-1]
    states = {each["name"]: each["state"] for each in status.get("containerStatuses", ())}
    code = states.get(paced, {}).get("terminated", {}).get("exitCode")
    is_final = code == 0 or (code is not None and pod["spec"].get("restartPolicy") == "Never")
    return is_final or status.get("phase") in ("Succeeded", "Failed")


def _candidate(kind: str, item: Json, pod_spec: Json, has_ended: bool) -> Candidate:
    meta, owner = item["metadata"], controller_of(item)
    namespace, annotations = meta["namespace"], _annotations(meta)
    return Candidate(
        ref=Ref(kind, namespace, meta["name"], meta["uid"]),
        created_at=parse_time(meta["creationTimestamp"]),
        labels=meta.get("labels", {}),
        annotations=annotations,
        containers=tuple(each["name"] for each in pod_spec["containers"]),
        controller=Ref(_kind(owner), namespace, owner["name"], owner["uid"]) if owner else None,
        has_ended=has_ended or "deletionTimestamp" in meta or STOPPED_ANNOTATION in annotations,
        deadline_written_at=_deadline_written_at(meta),
    )


def _kind(owner: Json) -> str:
    # Other projects have kinds named Job and CronJob too.
    group = owner["apiVersion"].rpartition("/")[0]
    return str(owner["kind"] if group in ("", "apps", "batch") else f"{owner['kind']}.{group}")


def _annotations(meta: Json) -> dict[str, str]:
    entries = (meta.get("annotations") or {}).items()
    return {k: v for k, v in entries if k in _FOREIGN_KEYS or k.lower().startswith(PREFIX)}


def _deadline_written_at(meta: Json) -> float | None:
    """Return when those who set the deadline's annotation last changed the object."""
    times = []
    for entry in meta.get("managedFields", ()):
        owned = entry.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", ())
        if "time" in entry and f"f:{DEADLINE}" in owned:
            times.append(parse_time(entry["time"]))
    return min(times, default=None)
