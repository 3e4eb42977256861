"""Observes what asks to be paced in one scope, and writes the DeadlineJobs for it."""

import logging
from collections.abc import Callable
from contextlib import suppress

from kubepace.adapters.adoption.views import adopter_view, cron_job_view, job_view, pod_view
from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.kube.client import JOBS, JSON_PATCH, PODS, ApiError, Kube, Resource
from kubepace.adapters.kube.events import Events
from kubepace.adapters.kube.informers import Source
from kubepace.adapters.kube.objects import VIEW, with_view
from kubepace.adapters.kube.rivals import DEADLINE_JOBS
from kubepace.adapters.kube.standing import StandingWatch
from kubepace.api.base import Json
from kubepace.api.names import ADOPTED_UID_LABEL, PACED_LABEL
from kubepace.policy.adoption.manifest import selector_keys
from kubepace.policy.adoption.snapshot import JOB, POD, Adopter, Candidate, CronJob, Ref, Snapshot

logger = logging.getLogger(__name__)

CRON_JOBS = Resource("batch/v1", "cronjobs")
_KINDS = {JOB: (JOBS, job_view), POD: (PODS, pod_view)}


def key_of(ref: Ref) -> str:
    """With the namespace, since the label of a DeadlineJob can name any UID."""
    return f"{ref.kind}/{ref.namespace}/{ref.name}/{ref.uid}"


def namespace_in(key: str) -> str:
    return key.split("/")[1]


class AdoptionScope:
    def __init__(
        self,
        kube: Kube,
        events: Events,
        namespace: str | None,
        selector: str | None,
        wake: Callable[[str], None],
    ) -> None:
        self._kube, self._namespace, self._selector = kube, namespace, selector

        def watch(resource: Resource, label: str, view: Callable[[Json], object]) -> StandingWatch:
            labels = ",".join(filter(None, (label, selector)))
            source = Source(resource, namespace, labels, lambda it: with_view(it, view(it)), _key)
            return StandingWatch(kube, source, wake, events)

        self._adopters = watch(DEADLINE_JOBS, ADOPTED_UID_LABEL, adopter_view)
        self._candidates = {
            kind: watch(resource, PACED_LABEL, view) for kind, (resource, view) in _KINDS.items()
        }

    async def warn_of_missing_rights(self) -> None:
        for watch in self._candidates.values():
            try:
                with suppress(OutsideError):
                    await watch.view("")
            except MistakeError as mistake:
                where = self._namespace or "all namespaces"
                logger.warning("Adoption in %s waits until this is mended: %s", where, mistake)

    def close(self) -> None:
        for watch in (self._adopters, *self._candidates.values()):
            watch.close()

    async def observe(self, key: str) -> Snapshot:
        adopter: Adopter | None = await self._adopters.view(key)
        candidate: Candidate | None = await self._candidates[key.partition("/")[0]].view(key)
        if candidate is None and adopter and not adopter.finished_at:
            # To a watch, losing the label looks the same as being deleted.
            candidate = await self._fresh(adopter.target)
        owner, parent = candidate.controller if candidate else None, None
        if candidate and not candidate.has_ended and owner and owner.kind == JOB:
            parent = await self._candidates[JOB].view(key_of(owner)) or await self._fresh(owner)
        return Snapshot(candidate, adopter, parent=parent)

    async def cron_job(self, ref: Ref) -> CronJob | None:
        found = await self._kube.find(CRON_JOBS.path(ref.namespace, ref.name))
        return cron_job_view(found) if found and found["metadata"]["uid"] == ref.uid else None

    async def create(self, manifest: Json) -> None:
        meta = manifest["metadata"]
        try:
            made = await self._kube.create(DEADLINE_JOBS.path(meta["namespace"]), manifest)
            self._adopters.put(made)
        except ApiError as error:
            if error.code != 409:
                raise
            # Our watch is behind, or it was another instance's until now.
            there = await self._kube.get(DEADLINE_JOBS.path(meta["namespace"], meta["name"]))
            adopter = adopter_view(there)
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
        resource, view = _KINDS[ref.kind]
        found = await self._kube.find(resource.path(ref.namespace, ref.name))
        return view(found) if found and found["metadata"]["uid"] == ref.uid else None


def _key(item: Json) -> str:
    view = item[VIEW]
    return key_of(view.target if isinstance(view, Adopter) else view.ref) if view else ""
