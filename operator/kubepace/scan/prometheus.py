"""The past pods that Prometheus knows from kube-state-metrics and cAdvisor.

Each query reduces one day of all pods to a figure for each, so the number of queries does not
depend on the number of workloads, and no limit on points applies. A day that is too much for the
server is asked for in halves, down to 45 minutes.
"""

import asyncio
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from kubepace.api.base import Json
from kubepace.clients.connections import Server
from kubepace.clients.prometheus import query
from kubepace.common.errors import TransientError
from kubepace.deadlinejob.adoption.policy.engines import recognise
from kubepace.scan.model import GUARANTEED, NO_REQUEST, History, PastPod, Requests
from kubepace.simulate.report import OnProgress, rough_duration

_DAY, _SHORTEST_RANGE = 86_400, 2700
_QUERIES_AT_ONCE = 3
_TOO_MUCH = re.compile("too many samples|more than 32 MiB|query timed out|limit|exceed")
# A container that cAdvisor has not reported for this long has ended.
_GONE_AFTER = 600
_ARGO = "workflows.argoproj.io"
NAMING_LABELS = (
    "dag_id",
    *(f"{_ARGO}/{each}" for each in ("cron-workflow", "workflow-template")),
    f"{_ARGO}/cluster-workflow-template",
    *("tekton.dev/pipeline", "tekton.dev/task", "dagster/job", "dagster/code-location"),
    *("prefect.io/flow-name", "prefect.io/deployment-name"),
)
"""The labels of workflow engines that are the same in every run."""
_RUN_LABELS = (
    *("run_id", f"{_ARGO}/workflow", "tekton.dev/taskRun", "nextflow.io/runName"),
    *("dagster/run-id", "prefect.io/flow-run-id"),
)
_OTHER_LABELS = ("task_id", "tekton.dev/pipelineRun", "tekton.dev/pipelineTask", "dagster/op")


def exported_name(label: str) -> str:
    """Return the name under which kube-state-metrics exports a pod's label."""
    words = re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", label)
    return "label_" + re.sub(r"\W", "_", words).lower()


_LABELS = {exported_name(each): each for each in (*NAMING_LABELS, *_RUN_LABELS, *_OTHER_LABELS)}
_CONTAINERS = 'container!="",container!="POD"'
# The inner `max` counts a container once, however many jobs scrape it.
_QUERIES = {
    "owner": "max by (namespace,pod,owner_kind,owner_name)"
    ' (last_over_time(kube_pod_owner{owner_kind=~"Job|Workflow",$only}[$range]))',
    "labels": f"max by (namespace,pod,{','.join(_LABELS)}) ("
    + " or ".join(
        f'last_over_time(kube_pod_labels{{{exported_name(each)}!="",$only}}[$range])'
        for each in _RUN_LABELS
    )
    + ")",
    "started": "min by (namespace,pod)"
    " (min_over_time(kube_pod_container_state_started{$only}[$range]))",
    "scheduled": "min by (namespace,pod) (last_over_time(kube_pod_start_time{$only}[$range]))",
    "ended": "max by (namespace,pod) (max_over_time(kube_pod_completion_time{$only}[$range]))",
    "phase": "max by (namespace,pod,phase)"
    ' (last_over_time(kube_pod_status_phase{phase=~"Succeeded|Failed",$only}[$range])) == 1',
    "guaranteed": "max by (namespace,pod)"
    ' (last_over_time(kube_pod_status_qos_class{qos_class="Guaranteed",$only}[$range])) == 1',
    "requests": "max by (namespace,pod,container,resource) (max_over_time("
    'kube_pod_container_resource_requests{resource=~"cpu|memory",$only}[$range]))',
    "last_seen": "max by (namespace,pod)"
    f" (last_over_time(container_last_seen{{{_CONTAINERS},$only}}[$range]))",
    "cpu": "sum by (namespace,pod) (max by (namespace,pod,container,id,cpu)"
    f" (increase(container_cpu_usage_seconds_total{{{_CONTAINERS},$only}}[$range])))",
    "memory": "sum by (namespace,pod) (max by (namespace,pod,container)"
    f" (max_over_time(container_memory_working_set_bytes{{{_CONTAINERS},$only}}[$range])))",
}
_MERGE: dict[str, Callable[[float, float], float]] = {"cpu": float.__add__, "started": min}


@dataclass(slots=True)
class _Pod:
    """The answers about one pod, merged over all days."""

    figures: dict[str, float] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    requests: dict[tuple[str, str], float] = field(default_factory=dict)
    job: str | None = None
    phase: str | None = None

    def add(self, name: str, series: Mapping[str, str], value: float) -> None:
        if name == "owner" and series["owner_kind"] == "Job":
            self.job = series.get("owner_name")
        elif name == "owner":
            # Argo gives each pod this label, so its pods are known even with no allow-list.
            self.labels[f"{_ARGO}/workflow"] = series.get("owner_name", "")
        elif name == "labels":
            self.labels |= {_LABELS[key]: text for key, text in series.items() if key in _LABELS}
        elif name == "phase":
            self.phase = series["phase"]
        elif name == "requests":
            key = series["resource"], series.get("container", "")
            self.requests[key] = max(value, self.requests.get(key, 0.0))
        else:
            before = self.figures.get(name)
            self.figures[name] = value if before is None else _MERGE.get(name, max)(before, value)


async def read_prometheus(
    server: Server,
    namespaces: Sequence[str],
    labels: Mapping[str, str],
    since: int,
    until: int,
    on_progress: OnProgress,
) -> History:
    """Read the pods that ran between two times, from the series that have these labels."""
    only = [f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in labels.items()]
    only.append(f"namespace=~{json.dumps('|'.join(map(re.escape, namespaces)) or '.+')}")
    pods: dict[tuple[str, str], _Pod] = defaultdict(_Pod)
    answers: Counter[str] = Counter()
    sampled_days: list[int] = []
    asked = [(name, end) for end in range(until, since, -_DAY) for name in _QUERIES]
    room, done = asyncio.Semaphore(_QUERIES_AT_ONCE), 0

    async def read(name: str, end: int) -> None:
        nonlocal done
        async with room:
            rows = await _ask(server, name, ",".join(only), end, min(end - since, _DAY))
        for row in rows:
            series, value = row["metric"], float(row["value"][1])
            if "pod" in series and math.isfinite(value):
                pods[series["namespace"], series["pod"]].add(name, series, value)
                answers[name] += 1
        if name == "cpu" and rows:
            sampled_days.append(end)
        done += 1
        on_progress(done / len(asked))

    # A wrong address or login then costs one call.
    await read(*asked[0])
    await asyncio.gather(*(read(*each) for each in asked[1:]))
    past = {key: each for key, pod in pods.items() if (each := _past(key, pod, since, until))}
    notes = _notes(answers, sum(pods[key].phase is None for key in past))
    source = f"{rough_duration(until - since)} of Prometheus"
    return History(source, tuple(past.values()), until, notes, min(sampled_days, default=None))


async def _ask(server: Server, name: str, only: str, end: int, seconds: int) -> list[Json]:
    promql = _QUERIES[name].replace("$range", f"{seconds}s").replace("$only", only)
    try:
        return list((await query(server, promql, at=end))[1])
    except TransientError as error:
        if seconds <= _SHORTEST_RANGE or not _TOO_MUCH.search(str(error)):
            raise
    half = seconds // 2
    later = await _ask(server, name, only, end, half)
    return later + await _ask(server, name, only, end - half, seconds - half)


def _past(key: tuple[str, str], pod: _Pod, since: float, until: float) -> PastPod | None:
    figures, step = pod.figures, recognise(pod.labels, {}) if pod.labels else None
    started = figures.get("started") or figures.get("scheduled")
    ended = figures.get("ended") if pod.phase else None
    # An engine such as Airflow deletes a pod before kube-state-metrics can report its end.
    if not ended and figures.get("last_seen", until) < until - _GONE_AFTER:
        ended = figures["last_seen"]
    # Only a part of the CPU time of an earlier pod is in the window.
    if not (started and ended and started >= since and (pod.job or step)):
        return None
    cpu, memory = (
        [amount for (resource, _), amount in pod.requests.items() if resource == wanted]
        for wanted in ("cpu", "memory")
    )
    # Every pod with a request has a series for it, unless that series is not kept at all.
    no_request = NO_REQUEST if memory and not cpu else None
    return PastPod(
        namespace=key[0],
        name=key[1],
        started=started,
        ended=max(ended, started),
        requests=Requests(sum(cpu), sum(memory), sum(cpu) - max(cpu, default=0.0)),
        has_failed=pod.phase == "Failed",
        cpu_seconds=figures.get("cpu"),
        peak_memory=figures.get("memory"),
        job=pod.job,
        step=step,
        labels=pod.labels,
        refusal=GUARANTEED if "guaranteed" in figures else no_request,
    )


def _notes(answers: Counter[str], unseen_ends: int) -> tuple[str, ...]:
    notes = []
    if not answers["owner"]:
        notes.append(
            "Prometheus has no kube_pod_owner of a Job in this window. Check that it scrapes"
            " kube-state-metrics, and that --prometheus-label matches."
        )
    if not answers["cpu"]:
        notes.append(
            "Prometheus has no container_cpu_usage_seconds_total in this window, so real use is"
            " unknown. Check that it scrapes the kubelets' cAdvisor."
        )
    if not answers["labels"]:
        notes.append(
            "Prometheus has no labels of workflow pods, so only Argo's past runs can be recognised."
            " kube-state-metrics exports labels only with --metric-labels-allowlist=pods=[*]."
        )
    if unseen_ends:
        notes.append(
            "Pods that were deleted before their outcome was scraped, and are taken to have"
            f" succeeded when they were last seen: {unseen_ends:,}."
        )
    return tuple(notes)
