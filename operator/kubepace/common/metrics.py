"""The operator's own Prometheus metrics. No label here holds a name that a tenant can choose."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import product

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.common.errors import TransientError

disable_created_metrics()  # type: ignore[no-untyped-call]

DEADLINES = Counter("kubepace_deadlines", "Deadlines that were met or missed.", ["result"])
CPU_HELD = Counter("kubepace_cpu_held_seconds", "CPU-seconds that paced jobs have held.")
CPU_USED = Counter("kubepace_cpu_used_seconds", "CPU-seconds that paced jobs have used.")
GAIN_CPU = Counter(
    "kubepace_gain_cpu_seconds",
    "Core-seconds of finished jobs, paced and as written.",
    ["mode", "size"],
)
GAIN_MEMORY = Counter(
    "kubepace_gain_memory_byte_seconds", "The same for their memory.", ["mode", "size"]
)
RESIZES = Counter(
    "kubepace_resizes", "Resizes that were requested, confirmed or refused.", ["result"]
)
PLANNING = Gauge("kubepace_planning", "1 on the leader while its planner is on and works.")
GATED_PODS = Gauge("kubepace_gated_pods", "Pods that wait at the planner's gate.", ["state"])
NEXT_RELEASE = Gauge(
    "kubepace_next_release_timestamp_seconds", "When the first gated pod must be released."
)
POD_RELEASES = Counter("kubepace_pod_releases", "Pods whose gate was lifted.", ["cause"])
QUEUE_DEPTH = Gauge("kubepace_queue_depth", "Resources that wait for a reconcile.")
QUEUE_OLDEST = Gauge("kubepace_queue_oldest_seconds", "How long the first of them has waited.")
RECONCILES = Histogram(
    "kubepace_reconcile_seconds",
    "How long a reconcile takes.",
    ["kind", "result"],
    buckets=(0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)
OUTSIDE_CALLS = Counter("kubepace_outside_calls", "Calls to other systems.", ["system", "result"])
UNREADABLE = Counter(
    "kubepace_unreadable_objects", "Objects that could not be read or handled.", ["resource"]
)
REFUSED_STATUSES = Counter(
    "kubepace_refused_statuses", "Status writes that were refused.", ["kind"]
)
UNSERVED = Gauge("kubepace_unserved_resources", "Resources whose kind is switched off.", ["kind"])
LEADER = Gauge("kubepace_leader", "1 on the replica that holds the Lease.")

# A series that is born with its first count would hide that count from `increase`.
for _result in ("met", "missed"):
    DEADLINES.labels(_result)
for _result in ("requested", "confirmed", "refused"):
    RESIZES.labels(_result)
for _resource in ("deadlinejobs", "jobs", "pods"):
    UNREADABLE.labels(_resource)
for _kind in ("DeadlineJob", "BandwidthPool", "LoadScaler", "PowerPool", "CapacityRequest"):
    REFUSED_STATUSES.labels(_kind)
for _labels in product(("Enforce", "Recommend"), ("paced", "written")):
    GAIN_CPU.labels(*_labels)
    GAIN_MEMORY.labels(*_labels)


class Call:
    """One outside call that is being counted. The caller sets its HTTP status."""

    status: int | None = None


@contextmanager
def count_call(system: str) -> Iterator[Call]:
    """Count one call, by the HTTP status that the block sets or the error that it raises."""
    call = Call()
    try:
        yield call
        call.status = call.status or 200
    except TransientError:
        call.status = call.status if (call.status or 0) >= 300 else 500
        raise
    finally:
        # A call that was given up before any answer has no result.
        if call.status is not None:
            failed = call.status >= 500 or call.status == 429
            result = "failed" if failed else "refused" if call.status >= 400 else "ok"
            OUTSIDE_CALLS.labels(system, result).inc()


def labelled_gauge(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    """Build a gauge with one label, for a collector that computes it at each scrape."""
    gauge = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
