"""MERGED: One resource in detail: how it stands, what its kind has to tell, and its last decisions.

Bandwidth, replicas and work histories in detail.

Pools of machines, one machine, and requests for them in detail.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from kubepace.api.alarms import alarms
from kubepace.api.bandwidthpool import BandwidthPool, GroupStatus
from kubepace.api.bandwidthreport import BandwidthReport
from kubepace.api.base import Model
from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.crds import KINDS
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.loadscaler import LoadScaler
from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.powernode import PastState, Power, PowerNode
from kubepace.api.powerpool import PowerPool
from kubepace.api.resource import Status
from kubepace.api.units import format_money, format_rate
from kubepace.api.workhistory import WorkHistory
from kubepace.status.summary import Summary, condition
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.job_details import describe_job
from kubepace.status.terminal.reader import CachedResource
from kubepace.status.terminal.screen import (
    STYLES,
    DetailView,
    Line,
    Screen,
    TimeFormatter,
    joined,
    roughly,
    span,
)


def describe_bandwidth_pool(view: DetailView, pool: BandwidthPool) -> None:
    spec, status = pool.spec, pool.status
    tiers = joined(*(f"{_rate(tier.rate)} at {format_money(tier.price)}" for tier in spec.tiers))
    bill = f"{format_money(status.cost)}, against {format_money(status.top_tier_cost)}"
    view.facts(
        {
            "Strategy": spec.strategy,
            "Tiers": f"{tiers}; billed every {roughly(spec.billing_period)}",
            "Enforced by": spec.enforcement.type,
            "Bill": f"{bill} at the top tier" if status.groups or status.cost else None,
            "Budget": None if spec.budget is None else format_money(spec.budget),
            "Started": status.started_at and view.clock.full(status.started_at),
        }
    )
    rows = (
        (
            group.name,
            _rate(group.rate),
            _rate(group.load),
            f"{group.confirmed}/{group.workers}",
            format_money(group.cost),
            _outlook(group, view.clock),
        )
        for group in status.groups
    )
    view.table("Groups", ("NAME", "TIER", "LOAD", "CONFIRMED", "COST", ""), rows)


def _outlook(group: GroupStatus, clock: TimeFormatter) -> str:
    ordered, later = group.desired_rate, group.scheduled
    return joined(
        group.saturated and f"{group.saturated} saturated",
        group.phase and f"phase {group.phase}",
        ordered not in (None, group.rate) and f"{_rate(ordered)} ordered",
        later and f"{_rate(later.rate)} from {clock.short(later.at)}",
        group.recommended_rate and f"{_rate(group.recommended_rate)} recommended",
        group.retry and group.retry.message,
    )


def describe_bandwidth_report(view: DetailView, report: BandwidthReport) -> None:
    status = report.status
    shaped = f"{status.shaped} of {len(status.pods)} pods"
    view.facts({"Heartbeat": view.clock.full(status.heartbeat_at), "Shaped": shaped})
    rows = (
        (f"{pod.namespace}/{pod.name}", pod.group, _rate(pod.rate), pod.message or "")
        for pod in sorted(status.pods, key=lambda pod: pod.reason is None)
    )
    view.table("Pods", ("NAME", "GROUP", "LIMIT", ""), rows)


def _rate(bits: int | None) -> str | None:
    """A measured load is rounded, where a tier is exact."""
    if bits is None:
        return None
    exact = format_rate(bits)
    return (
        exact
        if len(exact) <= 5
        else f"{bits / 10**6:,.1f}M"
        if bits >= 10**6
        else f"{bits // 1000}k"
    )


def describe_load_scaler(view: DetailView, scaler: LoadScaler) -> None:
    spec, status, clock = scaler.spec, scaler.status, view.clock
    replicas = joined(
        status.replicas is not None and f"{status.replicas} wanted",
        status.ready_replicas is not None and f"{status.ready_replicas} ready",
        status.measured_replicas is not None and f"{status.measured_replicas} measured",
        f"from {spec.replicas.min} to {spec.replicas.max}",
    )
    rules = {
        label: f"{word} {_percents(rule.cpu_percent, rule.memory_percent)}"
        f" for {roughly(rule.after)}"
        if rule.enabled
        else "never"
        for label, word, rule in (
            ("Scales up", "above", spec.scale_up),
            ("Scales down", "under", spec.scale_down),
        )
    }
    view.facts(
        {
            "Target": status.target,
            "Replicas": replicas,
            "Recommended": status.recommended_replicas,
            "Load": _percents(status.cpu_percent, status.memory_percent) or "not measured",
            **rules,
            "High since": status.high_since and clock.full(status.high_since),
            "Low since": status.low_since and clock.full(status.low_since),
            "On its way": status.order and status.order.message,
        }
    )


def _percents(cpu: int | None, memory: int | None) -> str:
    return joined(cpu is not None and f"CPU {cpu}%", memory is not None and f"memory {memory}%")


def describe_work_history(view: DetailView, history: WorkHistory) -> None:
    view.facts({"Key": history.spec.key})
    rows = (
        (
            view.clock.short(record.finished_at),
            f"{record.cpu_seconds:,.1f}",
            record.most_cores and f"{record.most_cores:g}",
            None if record.size is None else f"{record.size:,g}",
            record.job,
        )
        for record in history.status.records
    )
    head = ("ENDED (UTC)", "CPU-SECONDS", "MOST CORES", "SIZE", "JOB")
    view.table("Jobs, newest first", head, rows)


MOST_MACHINES = 30
LAST_STATES = 10


def describe_power_pool(view: DetailView, pool: PowerPool, machines: Sequence[Summary]) -> None:
    spec, status = pool.spec, pool.status
    saved = status.kwh_saved and f"{status.kwh_saved:,.1f} kWh"
    view.facts(
        {
            "Machines": len(spec.nodes),
            "Kept on": f"at least {spec.min_on if status.min_on is None else status.min_on}",
            "Stopped after": f"{roughly(spec.idle_after)} idle",
            "Waiting pods": status.waiting_pods,
            "Would wake": status.would_wake,
            "Would stop": status.would_stop,
            "Saved": joined(status.hours_off and f"{status.hours_off:,.1f} hours off", saved),
        }
    )
    rows = (
        (each.name, each.state, each.trouble.message if each.trouble else "")
        for each in machines[:MOST_MACHINES]
    )
    cut = f", {MOST_MACHINES} of {len(machines):,}" if len(machines) > MOST_MACHINES else ""
    view.table(f"Machines{cut}", ("NAME", "STATE", ""), rows)


def describe_power_node(view: DetailView, node: PowerNode) -> None:
    spec, status, clock = node.spec, node.status, view.clock
    orders = joined(
        not spec.enabled and "disabled", spec.power != Power.AUTO and f"held {spec.power}"
    )
    failures = joined(
        status.start_failures and f"{status.start_failures} to start",
        status.stop_failures and f"{status.stop_failures} to stop",
    )
    view.facts(
        {
            "Pool": status.pool,
            "Since": status.since and clock.full(status.since),
            "Because": status.cause and status.cause.message,
            "Step": status.step,
            "BMC says": status.power,
            "Orders": orders,
            "Failures": failures,
            "Allocatable": status.remembered and _amounts(status.remembered.allocatable),
            "Requested": _amounts(status.requested),
            "Boots": status.boots,
        }
    )
    states = [*status.history, PastState(state=status.state, since=status.since or clock.now)]
    rows = [
        (clock.short(state.since), state.state, roughly(after.since - state.since))
        for state, after in pairwise(states)
    ]
    view.table("Earlier states, newest first", ("FROM", "STATE", "FOR"), rows[::-1][:LAST_STATES])


def _amounts(amounts: Mapping[str, int]) -> str:
    def shown(name: str, amount: int) -> str:
        if name == CPU:
            return f"{amount / 1000:g}"
        is_bytes = name in (MEMORY, "ephemeral-storage") or name.startswith("hugepages-")
        return f"{amount / 2**30:,.1f}Gi" if is_bytes else str(amount)

    return joined(*(f"{name} {shown(name, amount)}" for name, amount in amounts.items() if amount))


def describe_capacity_request(view: DetailView, request: CapacityRequest) -> None:
    spec, status, clock = request.spec, request.status, view.clock
    expires_at = request.metadata.creation_timestamp + spec.expires_after
    view.facts(
        {
            "Pool": spec.pool,
            "Tasks": spec.count,
            "Each needs": joined(*(f"{name} {amount}" for name, amount in spec.resources.items())),
            "Most on a machine": spec.max_per_node,
            "Expires": None if status.served_at or status.ends_at else clock.full(expires_at),
            "Served": status.served_at and clock.full(status.served_at),
            "Ends": status.ends_at and clock.full(status.ends_at),
        }
    )
    rows = ((booking.node, booking.tasks) for booking in status.bookings)
    view.table("Booked", ("MACHINE", "TASKS"), rows)


_MODELS = {kind.name: kind.model for kind in KINDS}


def details(
    found: Sequence[CachedResource],
    machines: Sequence[CachedResource],
    screen: Screen,
    request: Arguments,
    now: float,
) -> Iterator[Line]:
    for index, cached in enumerate(found):
        if index:
            yield from ([], [span("-" * min(screen.width, 80), "dim")])
        yield from _headline(cached, screen)
        view = DetailView(screen, TimeFormatter(now))
        try:
            resource = _MODELS[cached.entry.kind].model_validate(cached.body)
            _describe(view, resource, cached, machines, request)
            if isinstance(status := getattr(resource, "status", None), Status):
                view.decisions(status.decisions)
        except (ValueError, OverflowError):
            more = "This release cannot read the rest of it. -o yaml shows everything."
            view.section("", screen.wrapped([], span(more, "yellow")))
        yield from view.lines


def _headline(cached: CachedResource, screen: Screen) -> Iterator[Line]:
    entry, spec, status = cached.entry, cached.body.get("spec", {}), cached.body.get("status", {})
    style, place = STYLES[entry.health], entry.namespace and f" in {entry.namespace}"
    title = span(f"{entry.kind} {entry.name}{place}: ", "bold")
    yield from screen.wrapped([title], span(entry.state, style))

    troubles = [(entry.trouble.reason, entry.trouble.message)] if entry.trouble else []
    troubles += [(each["reason"], each.get("message", "")) for each in alarms(status)]
    for reason, message in dict.fromkeys(troubles):
        text = span(f"{reason}: {message}".rstrip(": "), style.removeprefix("bold "))
        yield from screen.wrapped([span("  ! ", style)], text)

    ready, seen_generation = condition(status, "Ready") or {}, status.get("observedGeneration", -1)
    remarks = {
        ready.get("message", ""): all(ready.get("message") != each for _, each in troubles),
        "It is suspended, so nothing is changed.": spec.get("suspend"),
        "It only recommends, and changes nothing.": spec.get("mode") == "Recommend",
        "It is being deleted.": "deletionTimestamp" in cached.body["metadata"],
        "The operator has not yet seen the last edit.": (
            0 <= seen_generation < cached.body["metadata"].get("generation", 0)
        ),
    }
    for remark, holds in remarks.items():
        if remark and holds:
            yield from screen.wrapped([span("  ")], span(remark))


def _describe(
    view: DetailView,
    resource: Model,
    cached: CachedResource,
    machines: Sequence[CachedResource],
    request: Arguments,
) -> None:
    match resource:
        case DeadlineJob():
            describe_job(view, resource, cached.body, request.cluster_flags)
        case BandwidthPool():
            describe_bandwidth_pool(view, resource)
        case BandwidthReport():
            describe_bandwidth_report(view, resource)
        case LoadScaler():
            describe_load_scaler(view, resource)
        case WorkHistory():
            describe_work_history(view, resource)
        case PowerPool():
            describe_power_pool(view, resource, [each.entry for each in machines])
        case PowerNode():
            describe_power_node(view, resource)
        case CapacityRequest():
            describe_capacity_request(view, resource)
