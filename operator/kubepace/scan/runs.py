"""The grouping of past pods into the runs of CronJobs and workflows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kubepace.api.resource import Reason
from kubepace.deadlinejob.adoption.policy.deadline import SCHEDULED_JOB
from kubepace.deadlinejob.adoption.policy.engines import EngineStep
from kubepace.scan.cluster import LiveCluster
from kubepace.scan.model import History, PastPod, Recurring, Run, Template

# Where runs have no names, a pause of this many seconds parts two of them.
_PAUSE = 600.0
_NAMELESS = Reason(
    "UnnamedWorkflow",
    "its engine's labels do not name it, so it would never be slowed; add the annotation"
    " kubepace.io/workflow",
)
_Key = tuple[str, str]


def with_runs(live: LiveCluster, history: History | None) -> list[Recurring]:
    """Return every workload, with its runs in the history or else those that the cluster keeps."""
    cron_jobs = {(each.namespace, each.name): each for each in live.cron_jobs}
    scheduled: dict[_Key, list[PastPod]] = {}
    steps: dict[_Key, list[PastPod]] = {}
    for pods in (live.pods, history.pods if history else ()):
        of_cron_jobs, of_workflows = defaultdict(list), defaultdict(list)
        for pod in pods:
            named = SCHEDULED_JOB.fullmatch(pod.job or "")
            if named and (pod.namespace, named[1]) in cron_jobs:
                of_cron_jobs[pod.namespace, named[1]].append(pod)
            elif pod.step:
                of_workflows[pod.namespace, _name(pod.step)].append(pod)
        scheduled |= of_cron_jobs
        steps |= of_workflows
    templates: dict[_Key, list[Template]] = defaultdict(list)
    for namespace, template in live.steps:
        if template.step:
            refusal = template.refusal if template.step.workflow else _NAMELESS
            templates[namespace, _name(template.step)].append(replace(template, refusal=refusal))
    found = [_cron_job(each, scheduled.get(key, ())) for key, each in cron_jobs.items()]
    return found + [
        _workflow(key, templates[key], steps.get(key, ())) for key in sorted({*steps, *templates})
    ]


def _name(step: EngineStep) -> str:
    return step.workflow or f"({step.engine or 'unnamed'})"


def _cron_job(found: Recurring, pods: Iterable[PastPod]) -> Recurring:
    by_minute, (template,) = defaultdict(list), found.templates
    for pod in pods:
        # Future runs will have the present template, whatever the earlier ones had.
        as_now = replace(pod, requests=template.requests, refusal=template.refusal, step=None)
        by_minute[int((pod.job or "").rpartition("-")[2])].append(as_now)
    runs = (Run(minute * 60, tuple(each)) for minute, each in sorted(by_minute.items()))
    return replace(found, runs=tuple(runs))


def _workflow(key: _Key, templates: Sequence[Template], pods: Iterable[PastPod]) -> Recurring:
    # A live pod shows more than a series does. Without a step's name, its size tells it apart.
    by_step = {each.step.step: each for each in templates if each.step and each.step.step}
    by_size = {each.requests[:2]: each for each in templates}

    def judged(pod: PastPod) -> PastPod:
        assert pod.step
        if not pod.step.workflow:
            return replace(pod, refusal=_NAMELESS)
        like = by_step.get(pod.step.step) if pod.step.step else by_size.get(pod.requests[:2])
        if like is None:
            return pod
        # One large retry or mapped task says nothing of the step's other pods.
        is_smaller = 0 < pod.requests.cpu < like.requests.cpu
        return replace(
            pod, requests=pod.requests if is_smaller else like.requests, refusal=like.refusal
        )

    ordered = sorted(map(judged, pods), key=lambda pod: pod.started)
    runs = tuple(Run(each[0].started, tuple(each)) for each in _by_run(ordered))
    return Recurring(namespace=key[0], name=key[1], templates=tuple(templates), runs=runs)


def _by_run(ordered: Sequence[PastPod]) -> Iterator[list[PastPod]]:
    runs: dict[str | int, list[PastPod]] = defaultdict(list)
    pauses, busy_until = 0, 0.0
    for pod in ordered:
        pauses += pod.started > busy_until + _PAUSE
        busy_until = max(busy_until, pod.ended)
        runs[(pod.step and pod.step.run) or pauses].append(pod)
    return iter(runs.values())
