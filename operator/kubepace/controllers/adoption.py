"""The controller of labelled Jobs and pods: observe, decide, act, report."""

import time
from collections.abc import Iterable
from dataclasses import replace

from kubepace.adapters.adoption.cluster import AdoptionScope
from kubepace.adapters.kube.client import ApiError
from kubepace.adapters.kube.events import Events
from kubepace.api.settings import Settings
from kubepace.policy.adoption.deadline import cron_job_of
from kubepace.policy.adoption.decide import Verdict, decide, needs_cron_job
from kubepace.policy.adoption.notices import Notice, refused
from kubepace.policy.adoption.snapshot import JOB, Snapshot

# No watch tells when a right is granted, a quota freed or the ceiling raised.
REFUSED_RETRY_SECONDS = 60.0


class AdoptionController:
    def __init__(self, settings: Settings, events: Events, own_lease: str) -> None:
        self._settings, self._events, self._own_lease = settings, events, own_lease
        self._told: dict[str, set[str]] = {}

    async def reconcile(self, scope: AdoptionScope, key: str) -> float | None:
        seen = await scope.observe(key)
        # Instances with other settings would undo each other's edits without end.
        if seen.adopter and seen.adopter.served_by not in (None, self._own_lease):
            self._told.pop(key, None)
            return None
        try:
            verdict = decide(await _with_cron_job(scope, seen), self._settings, time.time())
            self._report(key, verdict.notices)
            await _act(scope, seen, verdict)
        except ApiError as error:
            if not error.is_refusal or seen.candidate is None:
                raise
            self._report(key, [refused(seen.candidate.ref, str(error), seen.adopter)])
            return REFUSED_RETRY_SECONDS
        if seen.candidate is None:
            self._told.pop(key, None)
        return verdict.wake_in

    def forget(self) -> None:
        self._told.clear()

    def _report(self, key: str, notices: Iterable[Notice]) -> None:
        for notice in notices:
            told, about = self._told.setdefault(key, set()), notice.about
            if notice.occasion not in told:
                told.add(notice.occasion)
                version = "batch/v1" if about.kind == JOB else "v1"
                subject = {"apiVersion": version, "kind": about.kind, "uid": about.uid}
                subject |= {"namespace": about.namespace, "name": about.name}
                self._events.post_once(
                    subject, notice.finding, notice.occasion, warning=notice.warning
                )


async def _with_cron_job(scope: AdoptionScope, seen: Snapshot) -> Snapshot:
    candidate = seen.candidate
    if candidate and needs_cron_job(candidate, seen.adopter) and (owner := cron_job_of(candidate)):
        return replace(seen, cron_job=await scope.cron_job(owner))
    return seen


async def _act(scope: AdoptionScope, seen: Snapshot, verdict: Verdict) -> None:
    if verdict.write and seen.adopter:
        await scope.update(seen.adopter, verdict.write)
    elif verdict.write:
        await scope.create(verdict.write)
    elif verdict.delete and seen.adopter:
        await scope.delete(seen.adopter)
