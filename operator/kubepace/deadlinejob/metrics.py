"""The Prometheus metrics of DeadlineJobs, which are all derived from their statuses."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.base import Json
from kubepace.api.resource import Mode, condition_of
from kubepace.common import metrics
from kubepace.deadlinejob.policy.gain import GIB, HOUR


def collect_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    """Yield the gauges that count jobs by phase, by risk, and those that are stalled."""
    jobs: Counter[tuple[str, str]] = Counter()
    risks: Counter[str] = Counter()
    stalled = 0
    for status in statuses:
        jobs[status.get("phase", "Pending"), status.get("pace", "None")] += 1
        if (risk := condition_of(status, "AtRisk")).get("status") == "True":
            risks[risk["reason"]] += 1
        # A job that has failed stays Stalled, but there is nothing left to fix.
        if "finishedAt" not in status and condition_of(status, "Stalled").get("status") == "True":
            stalled += 1
    by_phase = GaugeMetricFamily(
        "kubepace_deadlinejobs", "DeadlineJobs, by phase and pace.", labels=["phase", "pace"]
    )
    for labels, count in jobs.items():
        by_phase.add_metric(labels, count)
    yield by_phase
    yield metrics.labelled_gauge(
        "kubepace_deadlinejobs_at_risk", "DeadlineJobs at risk.", "reason", risks
    )
    yield GaugeMetricFamily(
        "kubepace_deadlinejobs_stalled", "Unfinished DeadlineJobs that are stalled.", stalled
    )


def count_status_change(old: Json, new: Json) -> None:
    """Count from two stored statuses, so that no failed write or new leader counts twice."""
    counters = {
        "cpuSecondsHeld": metrics.CPU_HELD,
        "cpuSecondsUsed": metrics.CPU_USED,
        "resizes": metrics.RESIZES.labels("confirmed"),
    }
    for field, counter in counters.items():
        counter.inc(max(0, new.get(field, 0) - old.get(field, 0)))
    if "finishedAt" in new and "finishedAt" not in old:
        _count_gain(new.get("gain", {}), is_recommended="recommendedCpu" in new)
    before, after = (condition_of(status, "DeadlineMet").get("status") for status in (old, new))
    if after != before and after in ("True", "False"):
        metrics.DEADLINES.labels("met" if after == "True" else "missed").inc()
    refusals = {run["id"]: run.get("refusal", {}).get("retryAt") for run in old.get("runs", ())}
    for run in new.get("runs", ()):
        if "refusal" in run and run["refusal"]["retryAt"] > (refusals.get(run["id"]) or ""):
            metrics.RESIZES.labels("refused").inc()


def _count_gain(gain: Json, *, is_recommended: bool) -> None:
    """Count a finished job's gain. A running job's estimates may fall, and a counter cannot."""
    for field, counter, unit in (
        ("coreHours", metrics.GAIN_CPU, HOUR),
        ("memoryGibHours", metrics.GAIN_MEMORY, HOUR * GIB),
    ):
        if hours := gain.get(field):
            mode = Mode.RECOMMEND if is_recommended or "ifPaced" in hours else Mode.ENFORCE
            counter.labels(mode, "paced").inc(hours.get("ifPaced", hours["held"]) * unit)
            counter.labels(mode, "written").inc(hours["asWritten"] * unit)
