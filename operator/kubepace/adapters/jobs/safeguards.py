"""Narrows the bounds of a workload's runs to the sizes that do their pods no harm."""

from dataclasses import replace

from kubepace.adapters.jobs import probes
from kubepace.adapters.jobs.cpu_rules import CpuRules
from kubepace.adapters.jobs.floors import with_floors
from kubepace.adapters.jobs.init_work import init_notices, while_initializing
from kubepace.adapters.kube.informers import Informers
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.resource import Finding
from kubepace.policy.deadlinejob.originals import pod_of
from kubepace.policy.deadlinejob.workload import Run, Workload


async def with_safeguards(
    informers: Informers,
    subscriber: Subscriber,
    job: DeadlineJob,
    workload: Workload,
    pods: list[tuple[Json, CpuRules]],
    now: float,
) -> Workload:
    """The workload with its floors, its notices and the note of a failed probe."""
    active = {pod_of(run.id): run for run in workload.runs if run.active}
    resized_at = {record.id: record.requested_at for record in job.status.runs}
    has_failed = bool(job.status.target.get(probes.FAILED_NOTE))
    watched: list[tuple[Run, Json, CpuRules, bool]] = []
    for pod, rules in pods:
        if run := active.get(pod["metadata"]["uid"]):
            events: list[Json] | None = []
            if not (has_failed or run.bounds.why_fixed):
                events = await probes.read_failures(informers, subscriber, pod, rules.container)
                has_failed = probes.has_failed(events or [], run, resized_at.get(run.id))
            watched.append((run, pod, rules, events is not None))

    guarded: dict[str, Run] = {}
    notices: dict[Finding, None] = {}
    for run, pod, rules, is_watched in watched:
        risk = probes.why_unsafe_to_shrink(pod, rules.container, run, now, is_watched=is_watched)
        floored = with_floors(run, rules, probes.PROBE_FAILED if has_failed else risk)
        guarded[run.id] = while_initializing(floored, pod, rules, now)
        notices |= dict.fromkeys(init_notices(pod, now))
    return replace(
        workload,
        runs=tuple(guarded.get(run.id, run) for run in workload.runs),
        notices=(*workload.notices, *notices),
        notes=(workload.notes or {}) | ({probes.FAILED_NOTE: True} if has_failed else {}),
    )
