"""How the cluster's node-hours are counted, and what they would have been without kubepace.

Only time in which the nodes were watched is counted, and `hoursObserved` says how much that was.
`WITHOUT_KUBEPACE_METHOD` states the estimate. It takes freed requests to empty nodes without waste,
and credits nothing to the planner's packing or to PowerPools.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import POWER_OFF_TAINT
from kubepace.api.pod_resources import CPU, MEMORY, parse_resources
from kubepace.api.resource import condition_of
from kubepace.api.savingsreport import NodeHours, Saving, SavingsReportStatus
from kubepace.api.units import parse_time
from kubepace.savings.policy.days import DAY, HOUR, add, day_in

_OFF_TAINTS = {POWER_OFF_TAINT, "node.cloudprovider.kubernetes.io/shutdown"}


@dataclass(frozen=True, slots=True)
class Capacity:
    """Some nodes, and what pods may request of them together."""

    nodes: int
    cores: float
    gib: float


@dataclass(frozen=True, slots=True)
class Span:
    """A time within one day, in whole seconds, and the nodes that were on during it."""

    start: int
    end: int
    capacity: Capacity


def read_node(node: Json) -> Capacity | None:
    """Returns None for a node that is switched off. One that is merely not Ready is billed."""
    status = node.get("status", {})
    taints = {each["key"] for each in node.get("spec", {}).get("taints", ())}
    if taints & _OFF_TAINTS and condition_of(status, "Ready").get("status") != "True":
        return None
    offered = parse_resources(status.get("allocatable", {}))
    return Capacity(1, offered.get(CPU, 0) / 1000, offered.get(MEMORY, 0) / 2**30)


def spans_between(start: int, end: int, nodes: Collection[Capacity]) -> Iterator[Span]:
    """Yields the time between two samples, cut at midnight."""
    capacity = Capacity(len(nodes), sum(n.cores for n in nodes), sum(n.gib for n in nodes))
    while start < end:
        cut = min(end, (start // DAY + 1) * DAY)
        yield Span(start, cut, capacity)
        start = cut


def add_spans(status: SavingsReportStatus, spans: Iterable[Span]) -> None:
    """Adds those parts of a week's spans that are later than all that the report has counted."""
    for span in spans:
        hours = (span.end - max(span.start, status.nodes_until or 0)) / HOUR
        if hours <= 0:
            continue
        day = day_in(status, span.start)
        nodes = day.nodes = day.nodes or NodeHours()
        nodes.used = add(nodes.used, hours * span.capacity.nodes)
        nodes.core_hours = add(nodes.core_hours, hours * span.capacity.cores)
        nodes.gib_hours = add(nodes.gib_hours, hours * span.capacity.gib)
        nodes.hours_observed = add(nodes.hours_observed, hours)
        status.nodes_until = span.end


def saved_by_date(status: SavingsReportStatus) -> dict[str, Saving]:
    """Returns the requests of each day's paced runs, which are all that the estimate needs."""
    return {
        day.date: _sum_requests([row.saved for row in day.workloads if row.saved])
        for day in status.days
    }


def estimate(status: SavingsReportStatus, saved: Collection[Mapping[str, Saving]]) -> None:
    """Sets `withoutKubepace` for each day, from `saved_by_date` of every namespace's report."""
    for day in status.days:
        if not ((nodes := day.nodes) and nodes.core_hours and nodes.gib_hours):
            continue
        total = _sum_requests([each[day.date] for each in saved if day.date in each])
        paced = _filled(nodes, total.core_hours, total.gib_hours)
        unpaced = _filled(nodes, total.core_hours_unpaced, total.gib_hours_unpaced)
        # The jobs are those of the whole day so far, of which only a part may have been observed.
        elapsed = min((status.nodes_until or 0) - parse_time(f"{day.date}T00:00:00Z"), DAY) / HOUR
        share = nodes.hours_observed / max(elapsed, nodes.hours_observed)
        nodes.without_kubepace = max(add(nodes.used, share * (unpaced - paced)), 0.0)


def _filled(nodes: NodeHours, core_hours: float, gib_hours: float) -> float:
    """Returns the hours for which those requests would fill the day's average node."""
    return nodes.used * max(core_hours / nodes.core_hours, gib_hours / nodes.gib_hours)


def _sum_requests(savings: Sequence[Saving]) -> Saving:
    return Saving(
        core_hours=sum(each.core_hours for each in savings),
        core_hours_unpaced=sum(each.core_hours_unpaced for each in savings),
        gib_hours=sum(each.gib_hours for each in savings),
        gib_hours_unpaced=sum(each.gib_hours_unpaced for each in savings),
    )
