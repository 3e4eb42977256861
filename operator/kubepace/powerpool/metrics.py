"""The Prometheus metrics that the statuses of PowerPools and CapacityRequests add up to."""

from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.base import Json
from kubepace.api.capacityrequest import Phase
from kubepace.api.powernode import State
from kubepace.api.powerpool import POWER_POOL, TROUBLES
from kubepace.api.resource import condition_of
from kubepace.common.metrics import labelled_gauge
from kubepace.common.troubles import Subject, Trouble, trouble_from, true_conditions
from kubepace.reconcile.cached_object import count_holding

_ADVICE = {
    "Contested": "change the pools, so that each machine is in one",
    "DriverFailing": "check the machines' power connections, and run `kubepace doctor`",
    "MachinesFailing": "check the machines. `kubectl get powernodes -o wide` gives each cause",
    "Blind": "run `kubepace doctor`, since pods may wait for machines that are not woken",
}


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


def power_pool_troubles(body: Json) -> Iterator[Trouble]:
    yield from true_conditions(POWER_POOL.name, body, _ADVICE)
    states = body["status"].get("states", {})
    if states.get("onError") or states.get("offError"):
        failing = condition_of(body["status"], "MachinesFailing")
        if failing.get("status") != "True":
            failing = {"reason": "InError", "message": "A machine would not start or stop"}
        subject = Subject.of(POWER_POOL.name, body)
        yield trouble_from(subject, body, "MachinesInError", failing, _ADVICE["MachinesFailing"])


def collect_request_metrics(statuses: Iterable[Json]) -> Iterator[Metric]:
    counts = Counter(each.get("phase", Phase.PENDING) for each in statuses)
    phases = {phase.value: counts[phase] for phase in Phase}
    yield labelled_gauge("kubepace_capacityrequests", "CapacityRequests.", "phase", phases)
