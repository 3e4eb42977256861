"""The Prometheus metrics of LoadScalers, which are summed from their statuses."""

from collections.abc import Iterable, Iterator

from prometheus_client import Counter
from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.base import Json
from kubepace.api.loadscaler import LOAD_SCALER, TROUBLES
from kubepace.common.metrics import labelled_gauge
from kubepace.common.troubles import Trouble, true_conditions
from kubepace.reconcile.cached_object import count_holding

STEPS = Counter("kubepace_scaling_steps", "Changes of a count that were made.", ["direction"])
for _direction in ("up", "down"):
    STEPS.labels(_direction)

_ADVICE = {
    "Contested": "leave the target's replicas to one scaler",
    "NoMetrics": "run `kubepace doctor` to see why its load cannot be read",
    "ScaleFailed": "mend what keeps its target from being scaled",
    "AtMaximum": "raise spec.replicas.max, or the requests of the replicas",
}


def collect_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    scalers = list(statuses)

    def total(field: str) -> int:
        return sum(each.get(field) or 0 for each in scalers)

    yield GaugeMetricFamily("kubepace_loadscalers", "LoadScalers.", len(scalers))
    stalled = count_holding(scalers, "Stalled")
    yield GaugeMetricFamily("kubepace_loadscalers_stalled", "Those stalled.", stalled)
    counts = {kind: count_holding(scalers, kind) for kind in TROUBLES}
    yield labelled_gauge("kubepace_loadscalers_troubled", "Those in trouble.", "condition", counts)
    replicas = {
        "wanted": total("replicas"),
        "ready": total("readyReplicas"),
        "measured": total("measuredReplicas"),
        # One with no recommendation adds its count, so that this can be compared with `wanted`.
        "recommended": sum(
            each.get("recommendedReplicas") or each.get("replicas") or 0 for each in scalers
        ),
    }
    yield labelled_gauge("kubepace_scaling_replicas", "Those of all targets.", "state", replicas)


def scaler_troubles(body: Json) -> Iterator[Trouble]:
    return true_conditions(LOAD_SCALER.name, body, _ADVICE)


def count_written(old: Json, new: Json) -> None:
    """Count from what was stored, so that a failed write or a new leader counts nothing twice."""
    change = new.get("lastChange")
    if change and change != old.get("lastChange"):
        STEPS.labels("up" if change["replicas"] > change["previous"] else "down").inc()
