"""The Prometheus metrics that the statuses of PowerPools and CapacityRequests add up to."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.base import Json
from kubepace.api.capacityrequest import Phase
from kubepace.api.powernode import State
from kubepace.api.powerpool import TROUBLES
from kubepace.common.metrics import labelled_gauge
from kubepace.reconcile.cached_object import count_holding


def collect_pool_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    pools = list(statuses)

    def total(field: str) -> float:
        return float(sum(each.get(field) or 0 for each in pools))

    yield GaugeMetricFamily("kubepace_powerpools", "PowerPools.", len(pools))
    stalled = count_holding(pools, "Stalled")
    yield GaugeMetricFamily("kubepace_powerpools_stalled", "Those stalled.", stalled)
    troubles = {kind: count_holding(pools, kind) for kind in TROUBLES}
    yield labelled_gauge("kubepace_powerpools_troubled", "Those in trouble.", "condition", troubles)
    machines = {
        state.value: sum(
            each.get("states", {}).get(state[0].lower() + state[1:], 0) for each in pools
        )
        for state in State
    }
    yield labelled_gauge("kubepace_power_machines", "Those of all pools.", "state", machines)
    waiting = "Pods for which machines are being woken."
    yield GaugeMetricFamily("kubepace_power_waiting_pods", waiting, total("waitingPods"))
    yield GaugeMetricFamily("kubepace_power_off_hours", "Machine-hours off.", total("hoursOff"))
    yield GaugeMetricFamily("kubepace_power_saved_kwh", "Energy saved.", total("kwhSaved"))


def collect_request_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    counts = Counter(each.get("phase", Phase.PENDING) for each in statuses)
    phases = {phase.value: counts[phase] for phase in Phase}
    yield labelled_gauge("kubepace_capacityrequests", "CapacityRequests.", "phase", phases)
