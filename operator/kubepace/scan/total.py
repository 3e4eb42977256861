"""The replay of all workloads together through the planner, on an autoscaled cluster.

It takes the last whole days that fit a budget of pods. If even one day has too many, it takes an
even sample of the workloads, and its figures are those of the sample alone.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from kubepace.api.prices import Prices
from kubepace.common.text import plural
from kubepace.scan.estimate import LEARNT, Estimate, Verdict, is_paced
from kubepace.scan.model import GIB, MONTH, PastPod, Requests
from kubepace.simulate.jobs.model import DAY, KIB, MILLI, Host, Job, JobKind, Size, Workload
from kubepace.simulate.jobs.simulation import simulate_workload
from kubepace.simulate.report import Comparison, OnProgress, rough_duration

USUAL_NODE = Requests(16, 64 * GIB)
_Pods = list[tuple[Estimate, PastPod]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Total:
    """The result of the replay."""

    comparison: Comparison
    seconds: float
    pods: int
    workloads: int
    is_sample: bool
    node: Requests
    saving: float
    """The price of the node-hours that are saved in a month."""

    def figure(self, rule: str, measure: str) -> float:
        return next(row.values[measure] for row in self.comparison.rows if row.key == rule) or 0.0

    def scope(self) -> str:
        which = "a sample of " if self.is_sample else ""
        return (
            f"{plural(self.pods, 'pod')} of {which}{plural(self.workloads, 'workload')}"
            f" over the last {rough_duration(self.seconds)}"
        )


def replay_total(
    estimates: Sequence[Estimate],
    node: Requests,
    prices: Prices,
    most_pods: int,
    on_progress: OnProgress,
) -> Total | None:
    """Replay the ranked workloads, with the good candidates paced. Without one, return None."""
    every = [(each, pod) for each in estimates for run in each.found.runs for pod in run.pods]
    if not (ends := [pod.ended for each, pod in every if _is_paced(each, pod)]):
        return None
    recent, seconds = _last_days([pair for pair in every if pair[1].seconds], max(ends), most_pods)
    chosen = _sample(recent, most_pods)
    cores = max(node.cpu, *(math.ceil(pod.requests.cpu) for _, pod in chosen))
    node = Requests(cores, max(node.memory, *(pod.requests.memory for _, pod in chosen)))
    jobs = sorted((_job(*pair) for pair in chosen), key=lambda job: job.released)
    workload = Workload("the cluster", tuple(jobs), (Host(_size(node)),))
    comparison = simulate_workload(workload, LEARNT, on_progress).comparisons[0]
    hours = {row.key: row.values["node_hours"] or 0.0 for row in comparison.rows}
    saved = (hours["as_ran"] - hours["kubepace"]) * _times_a_month(chosen, seconds)
    return Total(
        comparison=comparison,
        seconds=seconds,
        pods=len(chosen),
        workloads=len({each.found.full_name for each, _ in chosen}),
        is_sample=len(chosen) < len(recent),
        node=node,
        saving=prices.of(saved * node.cpu, saved * node.memory / GIB),
    )


def _is_paced(each: Estimate, pod: PastPod) -> bool:
    return each.verdict is Verdict.WORTH_IT and is_paced(pod) and pod.cpu_seconds is not None


def _times_a_month(chosen: _Pods, seconds: float) -> float:
    """Return how often the replay recurs. A monthly job in a replay of one day must count once."""
    sizes: dict[str, list[float]] = defaultdict(list)
    for each, pod in chosen:
        if _is_paced(each, pod):
            sizes[each.found.full_name].append(pod.requests.cpu * pod.seconds)
    a_month = 0.0
    for name, each in {each.found.full_name: each for each, _ in chosen}.items():
        if name in sizes:
            a_run = fmean(sum(_is_paced(each, pod) for pod in run.pods) for run in each.found.runs)
            a_month += fmean(sizes[name]) * a_run * (each.timing.runs_a_month or 0.0)
    replayed = sum(map(sum, sizes.values()))
    return min(MONTH / seconds, a_month / replayed if replayed else math.inf)


def _last_days(every: _Pods, until: float, most_pods: int) -> tuple[_Pods, float]:
    """Return the pods that ended in the last days that fit, and the length of those days."""
    # Pods with no CPU time may be old ones that the cluster has kept, and so mark no period.
    first = min(pod.ended for _, pod in every if pod.cpu_seconds is not None)
    ages = sorted(until - pod.ended for _, pod in every if pod.ended <= until)
    fitting = ages[most_pods] // DAY if len(ages) > most_pods else math.inf
    seconds = max(min((until - first) // DAY, fitting), 1) * DAY
    pods = [pair for pair in every if until - seconds < pair[1].ended <= until]
    if until - first < DAY:
        seconds = min(seconds, until - min(pod.started for _, pod in pods))
    return pods, seconds


def _sample(pods: _Pods, most_pods: int) -> _Pods:
    """Keep every nth workload by rank, with the least n that fits, and always a paced one."""
    pods = sorted(pods, key=lambda pair: not _is_paced(*pair))
    names = list(dict.fromkeys(each.found.full_name for each, _ in pods))
    for stride in range(1, len(names) + 1):
        kept = set(names[::stride])
        if len(chosen := [pair for pair in pods if pair[0].found.full_name in kept]) <= most_pods:
            break
    return chosen[:most_pods]


def _size(requests: Requests) -> Size:
    return Size(max(round(requests.cpu * MILLI), 1), math.ceil(requests.memory / KIB) or None)


def _job(each: Estimate, pod: PastPod) -> Job:
    size = _size(pod.requests)
    use = size.cpu / MILLI if pod.cpu_seconds is None else pod.cpu_seconds / pod.seconds
    return Job(
        submitted=pod.started,
        run_time=pod.seconds,
        size=size,
        use=max(min(use, size.cpu / MILLI), 1 / MILLI),
        # The simulator lets a job that did not finish hold its room as it did.
        kind=JobKind.FINISHED if _is_paced(each, pod) else JobKind.FAILED,
        is_measured=pod.cpu_seconds is not None,
        name=pod.name,
        due=pod.started + pod.seconds * each.timing.stretch,
    )
