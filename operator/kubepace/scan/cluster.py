"""The reader of a cluster's CronJobs, workflow pods and nodes. It sends only lists.

Whether a workload could be paced is asked of the operator's own rules for adoption and resizing.
"""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

from kubepace.api.base import Json
from kubepace.api.pod_resources import CPU, MEMORY, parse_resources
from kubepace.api.resource import Reason
from kubepace.api.settings import Settings
from kubepace.api.units import QuantityError
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.adoption.policy import snapshot
from kubepace.deadlinejob.adoption.policy.annotations import read_spec
from kubepace.deadlinejob.adoption.policy.decide import decide
from kubepace.deadlinejob.adoption.policy.engines import EngineStep, recognise
from kubepace.deadlinejob.adoption.policy.opt_in import resolve
from kubepace.deadlinejob.adoption.policy.pacing_policies import read_policy
from kubepace.deadlinejob.adoption.views import cron_job_view, pod_view
from kubepace.deadlinejob.targets.kubernetes.containers import cpu_of, metadata_of, time_in
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import qos_class, why_unresizable
from kubepace.deadlinejob.targets.kubernetes.kueue_vpa import why_left_alone
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import (
    LimitRanges,
    OtherContainers,
    parse_limit_ranges,
)
from kubepace.kube import client
from kubepace.kube.objects import condition, controller_of
from kubepace.scan.model import GUARANTEED, NO_REQUEST, PastPod, Recurring, Requests, Template
from kubepace.scheduling.requirements import read_requirements
from kubepace.trace.input_files import InputError

_WITHOUT = {
    client.LIMIT_RANGES: "default requests are unknown",
    client.JOBS: "runs whose pods are gone are missed",
    client.PODS: "workflows and finished pods may be missed",
    client.NODES: "the size of a node is assumed",
}
_SUSPENDED = Reason("Suspended", "it is suspended, so it has no runs to pace")
_settings = cache(Settings)


@dataclass(slots=True)
class LiveCluster:
    """What a cluster holds now."""

    cron_jobs: list[Recurring] = field(default_factory=list)
    steps: list[tuple[str, Template]] = field(default_factory=list)
    """The pods of workflows, each with its namespace."""
    pods: list[PastPod] = field(default_factory=list)
    node: Requests | None = None
    """What the commonest kind of node offers."""
    notes: list[str] = field(default_factory=list)


async def read_cluster(
    kube: client.KubeClient, namespaces: Sequence[str], now: float
) -> LiveCluster:
    live = LiveCluster()

    def items(resource: client.Resource) -> AsyncIterator[Json]:
        scopes = [""] if resource == client.NODES else namespaces or [""]
        return _list(kube, resource, scopes, live.notes)

    ranges = defaultdict(list)
    async for item in items(client.LIMIT_RANGES):
        ranges[item["metadata"]["namespace"]].append(item)
    async for item in items(client.CRON_JOBS):
        limits = parse_limit_ranges(ranges[item["metadata"]["namespace"]])
        live.cron_jobs.append(read_cron_job(item, limits, now))
    jobs = {each["metadata"]["uid"]: each async for each in items(client.JOBS)}
    without_pods = dict(jobs)
    async for item in items(client.PODS):
        uid = controller_of(item).get("uid")
        without_pods.pop(uid, None)
        add_pod(live, item, jobs.get(uid), now)
    for job in without_pods.values():
        add_pod(live, _as_pod(job), job, now)
    sizes = Counter([_allocatable(each) async for each in items(client.NODES)])
    live.node = next((size for size, _ in sizes.most_common() if size.cpu and size.memory), None)
    return live


async def _list(
    kube: client.KubeClient, resource: client.Resource, scopes: Sequence[str], notes: list[str]
) -> AsyncIterator[Json]:
    for scope in scopes:
        try:
            async for page in kube.pages(resource.path(scope)):
                for item in page["items"]:
                    yield item
        except client.ApiError as error:
            if error.code != 403:
                raise InputError(f"{resource.plural} cannot be listed: {error}") from None
            denied = f"You may not list {resource.plural} in {scope or 'the whole cluster'}"
            if resource not in _WITHOUT:
                raise InputError(f"{denied}. Name your namespaces with --namespace.") from None
            notes.append(f"{denied}, so {_WITHOUT[resource]}.")


def _allocatable(node: Json) -> Requests:
    amounts = parse_resources(node.get("status", {}).get("allocatable", {}))
    return Requests(amounts.get(CPU, 0) / 1000, amounts.get(MEMORY, 0))


def read_cron_job(item: Json, limits: LimitRanges, now: float) -> Recurring:
    meta, job = item["metadata"], item["spec"]["jobTemplate"]
    pod = job["spec"]["template"]
    pod = pod | {"spec": limits.with_defaults(pod["spec"])}
    admitted = job | {"spec": job["spec"] | {"template": pod}}
    try:
        view = cron_job_view(item | {"spec": item["spec"] | {"jobTemplate": admitted}})
        template = _template(view.job_template, view, pod, job, now)
    except QuantityError as error:
        view = snapshot.CronJob(item["spec"]["schedule"])
        why, labels = Reason("Unreadable", str(error)), metadata_of(item, "labels")
        template = Template(labels=labels, requests=Requests(0, 0), spec={}, refusal=why)
    if view.is_suspended:
        template = replace(template, refusal=_SUSPENDED)
    return Recurring(
        namespace=meta["namespace"], name=meta["name"], cron_job=view, templates=(template,)
    )


def add_pod(live: LiveCluster, pod: Json, job: Json | None, now: float) -> None:
    """Note a pod if a Job or a workflow engine made it."""
    merged = {
        part: metadata_of(job or {}, part) | metadata_of(pod, part)
        for part in ("labels", "annotations")
    }
    meta, owner = pod["metadata"] | merged, controller_of(pod)
    step = _step_of(meta)
    if pod["spec"].get("restartPolicy") == "Always" or not (step or owner.get("kind") == "Job"):
        return
    # It is judged as a new pod with no owner, since adoption passes over any other.
    fresh = {key: meta[key] for key in ("name", "namespace", "uid", "creationTimestamp", *merged)}
    pod_now = {"metadata": fresh, "spec": pod["spec"], "status": {}}
    with suppress(QuantityError):
        if step:
            template = _template(pod_view(pod_now), None, pod_now, job, now)
            live.steps.append((meta["namespace"], replace(template, step=step)))
        if times := _times(pod["status"]):
            past = PastPod(
                namespace=meta["namespace"],
                name=meta["name"],
                started=times[0],
                ended=times[1],
                requests=template.requests if step else _requests(pod["spec"], ""),
                has_failed=pod["status"]["phase"] == "Failed",
                job=job["metadata"]["name"] if job else owner.get("name"),
                step=step,
                labels=meta["labels"],
            )
            live.pods.append(past)


def _step_of(meta: Json) -> EngineStep | None:
    step = recognise(meta["labels"], meta["annotations"])
    with suppress(TerminalError):
        if given := read_spec(meta["annotations"]).get("workflow"):
            parts = {"workflow" if key == "name" else key: text for key, text in given.items()}
            return replace(step or EngineStep(""), **parts)
    return step


def _times(status: Json) -> tuple[float, float] | None:
    states = (each["state"].get("terminated", {}) for each in status.get("containerStatuses", ()))
    times = [
        at for each in states for key in ("startedAt", "finishedAt") if (at := time_in(each, key))
    ]
    has_ended = status.get("phase") in ("Succeeded", "Failed")
    return (min(times), max(times)) if has_ended and times else None


def _as_pod(job: Json) -> Json:
    """Return one pod that stands for those of a Job, which are gone."""
    status, template = job.get("status", {}), job["spec"]["template"]
    failure = condition(job, "Failed").get("lastTransitionTime")
    ended = status.get("completionTime") or failure
    times = {"startedAt": status.get("startTime"), "finishedAt": ended}
    parts = {part: metadata_of(template, part) for part in ("labels", "annotations")}
    owner = {"kind": "Job", "controller": True}
    return {
        "metadata": job["metadata"] | parts | {"ownerReferences": [owner]},
        "spec": LimitRanges().with_defaults(template["spec"]),
        "status": {
            "phase": "Failed" if failure else "Succeeded" if ended else "Pending",
            "containerStatuses": [{"state": {"terminated": times}}],
        },
    }


def _template(
    candidate: snapshot.Candidate | None,
    cron_job: snapshot.CronJob | None,
    pod: Json,
    job: Json | None,
    now: float,
) -> Template:
    assert candidate
    namespace = snapshot.Namespace((_policy_for_all(is_for_cron_jobs=cron_job is not None),))
    seen = snapshot.Snapshot(candidate, cron_job=cron_job, namespace=namespace)
    match = decide(seen, _settings(), now).match
    # A workload that has opted in by its own label is paced, though not by a policy.
    skip = match.skip if match and match.skip and match.skip.reason != "OwnLabel" else None
    own = resolve(candidate, replace(seen, namespace=snapshot.Namespace())).candidate
    spec: Json = {}
    with suppress(TerminalError):
        spec = read_spec(own.annotations)
    paced = spec.get("container", "")
    paced = paced if paced in candidate.containers else next(iter(candidate.containers))
    timeouts = (each["spec"].get("activeDeadlineSeconds") for each in (pod, job or pod))
    return Template(
        labels=own.labels,
        requests=_requests(pod["spec"], paced),
        spec=spec,
        timeout=min(filter(None, timeouts), default=None),
        refusal=skip or _why_not_shrunk(pod, paced, spec),
    )


@cache
def _policy_for_all(*, is_for_cron_jobs: bool) -> snapshot.Policy:
    spec = {"minDuration": "0s", "defaults": {} if is_for_cron_jobs else {"deadline": "1h"}}
    return read_policy({"metadata": {"name": "scan", "uid": "", "generation": 1}, "spec": spec})


def _why_not_shrunk(pod: Json, paced: str, spec: Json) -> Reason | None:
    container = next(each for each in pod["spec"]["containers"] if each["name"] == paced)
    qos = qos_class(pod["spec"])
    if why := why_left_alone(pod, paced) or why_unresizable(pod["spec"], container, qos):
        return why
    if qos == "Guaranteed" and spec.get("cpu", {}).get("limit") != "Follow":
        return GUARANTEED
    return None if cpu_of(container, "requests") else NO_REQUEST


def _requests(pod_spec: Json, paced: str) -> Requests:
    amounts = dict(read_requirements({"metadata": {}, "spec": pod_spec}).requests)
    others = OtherContainers.of(pod_spec, paced, "requests") if paced else OtherContainers()
    cpu, memory = amounts.get(CPU, 0) / 1000, amounts.get(MEMORY, 0)
    return Requests(cpu, memory, others.beside / 1000, others.init / 1000)
