"""The monthly saving and the verdict of one workload.

The mean pod of each step is replayed through the operator's pacing policy. What it frees is its
request less what it would hold, but never CPU that it uses: on a busy node, the planner gives
that back to it. So the pod runs no longer, and its memory costs what it did. Pods that failed,
that cannot be resized, or that are too short for a policy save nothing.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from statistics import fmean

from kubepace.api.base import Json
from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.api.pacingpolicy import PacingPolicySpec
from kubepace.api.prices import Prices
from kubepace.api.resource import Reason
from kubepace.api.units import format_duration, parse_cpu
from kubepace.scan.model import GIB, PastPod, Recurring, Requests
from kubepace.scan.timing import Timing, timing_of
from kubepace.simulate.jobs.deadlines import deadline_specs
from kubepace.simulate.jobs.model import (
    AUTOSCALED,
    HOUR,
    MILLI,
    Host,
    Job,
    JobOptions,
    Size,
    Workload,
)
from kubepace.simulate.jobs.replay import replay
from kubepace.simulate.jobs.simulation import rules_for, timings_for

MIN_DURATION = PacingPolicySpec().min_duration
LEARNT = JobOptions(table=(AUTOSCALED,), earlier_runs=5, estimate_error=0.1)
"""The options for recurring work, which the operator has seen a few times."""
# A smaller share of the CPU request is within the error of sampled use.
LEAST_SHARE = 0.1


class Verdict(StrEnum):
    """Whether a workload is worth pacing, in the order of the report."""

    WORTH_IT = "worth it"
    LITTLE = "little to gain"
    UNKNOWN = "unknown"
    UNSUITABLE = "unsuitable"


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    """What is known of one workload. Sizes are those of a mean pod, and money is for a month."""

    found: Recurring
    timing: Timing
    verdict: Verdict = Verdict.UNKNOWN
    why: Reason = Reason("", "")
    cpu_request: float | None = None
    cpu_used: float | None = None
    memory_request: float | None = None
    peak_memory: float | None = None
    cost: float | None = None
    saving: float | None = None


def is_paced(pod: PastPod) -> bool:
    has_request = pod.requests.cpu > pod.requests.sidecar_cpu
    return has_request and pod.seconds >= MIN_DURATION and not (pod.has_failed or pod.refusal)


def rank(each: Estimate) -> tuple[float, int, float, str]:
    order = list(Verdict).index(each.verdict)
    return -(each.saving or 0.0), order, -(each.cost or 0.0), each.found.full_name


def estimate(
    found: Recurring, until: float, covered: float, prices: Prices, min_saving: float
) -> Estimate:
    pods = [pod for run in found.runs for pod in run.pods]
    try:
        timing = timing_of(found, until, covered)
    except ValueError as error:
        why = Reason("Unreadable", f"its schedule or deadline cannot be read: {error}")
        return Estimate(found=found, timing=Timing(), verdict=Verdict.UNSUITABLE, why=why)
    known = _measured(found, timing, pods, prices)
    if unsuitable := _why_unsuitable(found, timing, pods):
        return replace(known, verdict=Verdict.UNSUITABLE, why=unsuitable)
    if unknown := _why_unknown(timing, pods):
        return replace(known, why=unknown)
    steps = defaultdict(list)
    for pod in filter(is_paced, pods):
        steps[pod.step and pod.step.step, pod.requests].append(pod)
    spec = found.templates[0].spec if found.templates else {}
    each_step = [_freed(each, timing.stretch, spec) for each in steps.values()]
    freed = sum(each for each in each_step if each is not None)
    share = freed / sum(pod.requests.cpu * pod.seconds for pod in pods)
    saving = prices.of(freed / HOUR, 0) * (timing.runs_a_month or 0.0) / len(found.runs)
    verdict, why = _verdict(known, share, saving, min_saving)
    if None in each_step:
        why = replace(why, message=f"{why.message}; steps with no CPU samples are not counted")
    return replace(known, verdict=verdict, why=why, saving=saving)


def _measured(
    found: Recurring, timing: Timing, pods: Sequence[PastPod], prices: Prices
) -> Estimate:
    sizes = [pod.requests for pod in pods] or [each.requests for each in found.templates]
    weights = [max(pod.seconds, 1.0) for pod in pods] or None
    cpu, memory = (fmean([size[part] for size in sizes], weights) for part in (0, 1))
    cost = None
    if pods and timing.runs_a_month is not None and (cpu or memory):
        hours = sum(pod.seconds for pod in pods) / HOUR * timing.runs_a_month / len(found.runs)
        cost = prices.of(cpu * hours, memory / GIB * hours)
    # A template shows that there is no request, where a history may only lack it.
    is_written = any(not t.refusal or t.refusal.reason != "Unreadable" for t in found.templates)
    return Estimate(
        found=found,
        timing=timing,
        cpu_request=cpu if cpu or is_written else None,
        cpu_used=mean_use(pods),
        memory_request=memory if memory or is_written else None,
        peak_memory=max((pod.peak_memory for pod in pods if pod.peak_memory), default=None),
        cost=cost,
    )


def mean_use(pods: Sequence[PastPod]) -> float | None:
    sampled = [pod for pod in pods if pod.cpu_seconds is not None]
    seconds = sum(pod.seconds for pod in sampled)
    return sum(pod.cpu_seconds or 0.0 for pod in sampled) / seconds if seconds else None


def _why_unsuitable(found: Recurring, timing: Timing, pods: Sequence[PastPod]) -> Reason | None:
    refusals = Counter([pod.refusal for pod in pods] or [each.refusal for each in found.templates])
    if None not in refusals:
        return refusals.most_common(1)[0][0]
    allowed = [pod for pod in pods if not pod.refusal]
    if allowed and all(pod.has_failed for pod in allowed):
        return Reason("AlwaysFails", "every pod that was seen has failed")
    if allowed and all(pod.seconds < MIN_DURATION for pod in allowed if not pod.has_failed):
        least = format_duration(MIN_DURATION)
        return Reason("TooShort", f"its pods end within {least}, before a policy paces them")
    if timing.slack is not None and timing.slack <= 0:
        return Reason("NoSlack", "a run is usually still going when the next is due")
    return None


def _why_unknown(timing: Timing, pods: Sequence[PastPod]) -> Reason | None:
    if not pods:
        return Reason("NoRuns", "no finished run was found")
    if not (paced := list(filter(is_paced, pods))):
        return Reason("RequestUnknown", "no CPU request of its pods is known")
    if mean_use(paced) is None:
        return Reason("UseUnknown", "the CPU that its runs use is not known")
    if timing.runs_a_month is None or timing.allowed is None:
        return Reason("PeriodUnknown", "the history does not show how often it runs")
    return None


def _freed(pods: Sequence[PastPod], stretch: float, spec: Json) -> float | None:
    """Return the core-seconds that pacing would free from the like pods of one step."""
    if (use := mean_use(pods)) is None:
        return None
    size, seconds = pods[0].requests, fmean(pod.seconds for pod in pods)
    # A pod's use is not known by container, so all of it is taken to be the paced one's.
    paced = size.cpu - size.sidecar_cpu
    use = max(min(use, paced), 1 / MILLI)
    held = max(_mean_request(Requests(paced, 0), use, seconds, stretch, spec), use)
    return (size.cpu - max(held + size.sidecar_cpu, size.init_cpu)) * seconds * len(pods)


def _mean_request(size: Requests, use: float, seconds: float, stretch: float, spec: Json) -> float:
    """Replay one pod alone, and return the cores that it requests over its unpaced run time."""
    task = Size(max(round(size.cpu * MILLI), 1))
    job = Job(submitted=0.0, run_time=seconds, size=task, use=use, is_measured=True)
    workload = Workload("", (job,), (Host(task),))
    options = replace(
        LEARNT,
        slack=stretch,
        no_planner=True,
        boot=0.0,
        reserve=spec.get("reserve", DEFAULT_RESERVE),
        cpu_min=parse_cpu(spec.get("cpu", {}).get("min", LEARNT.cpu_min)),
    )
    specs = deadline_specs(workload, options)
    rule, pacing = rules_for(AUTOSCALED, workload, specs, options)["kubepace"]
    outcome = replay(workload, rule, timings_for(AUTOSCALED, options), pacing)
    return outcome.cpu.total(outcome.ended) / MILLI / seconds


def _verdict(
    known: Estimate, share: float, saving: float, min_saving: float
) -> tuple[Verdict, Reason]:
    frees = f"pacing would free {share:.0%} of its CPU request"
    if share >= LEAST_SHARE and saving >= min_saving:
        return Verdict.WORTH_IT, Reason("IdleCpu", frees)
    if share >= LEAST_SHARE:
        return Verdict.LITTLE, Reason("Cheap", f"{frees}, but that costs little")
    if (known.cpu_used or 0.0) >= (1 - 2 * LEAST_SHARE) * (known.cpu_request or 0.0):
        return Verdict.LITTLE, Reason("UsesItsRequest", "it uses the CPU that it requests")
    if known.timing.stretch < 2 + DEFAULT_RESERVE:
        message = "its deadline or timeout leaves little time beyond that for a retry"
        return Verdict.LITTLE, Reason("LittleSlack", message)
    message = "what it leaves idle is held by other containers or pods, or is under cpu.min"
    return Verdict.LITTLE, Reason("CannotShrink", message)
