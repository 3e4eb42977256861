"""The detailed view of one resource, for `kubepace status NAME`.

It shows the resource's health, the figures of its kind, and its last decisions. The figures of a
DeadlineJob are in `job_details`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

from kubepace.api.alarms import alarms
from kubepace.api.bandwidthpool import BandwidthPool, GroupStatus
from kubepace.api.bandwidthreport import BandwidthReport
from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.crds import KINDS
from kubepace.api.deadline import UnknownTimeZoneError, zone_named
from kubepace.api.loadscaler import LoadScaler, ScaleDown, ScaleUp
from kubepace.api.pacingpolicy import PacingPolicy
from kubepace.api.pod_resources import CPU, MEMORY
from kubepace.api.powernode import PastState, Power, PowerNode
from kubepace.api.powerpool import PowerPool
from kubepace.api.resource import Reason, Status, condition_of, effective_mode
from kubepace.api.units import format_money, format_rate
from kubepace.api.workhistory import WorkHistory
from kubepace.common.text import joined
from kubepace.status.kinds import cost_per_period
from kubepace.status.summary import Summary
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.job_details import describe_job
from kubepace.status.terminal.reader import CachedResource
from kubepace.status.terminal.screen import DetailView, Line, Screen, span
from kubepace.status.terminal.times import TimeFormatter, roughly
from kubepace.status.terminal.workflow_view import describe_workflow_history

MAX_DECISIONS = 8
MAX_MACHINES = 30
MAX_PAST_STATES = 10
_MODELS = {kind.name: kind.model for kind in KINDS}


def details(
    resources: Sequence[CachedResource],
    machines: Sequence[Summary],
    screen: Screen,
    arguments: Arguments,
    now: float,
) -> Iterator[Line]:
    describers: dict[str, Callable[[DetailView, Any], None]] = {
        "DeadlineJob": partial(describe_job, kubectl_flags=arguments.kubectl_flags),
        "BandwidthPool": _bandwidth_pool,
        "BandwidthReport": _bandwidth_report,
        "LoadScaler": _load_scaler,
        "PacingPolicy": _pacing_policy,
        "WorkHistory": _work_history,
        "WorkflowHistory": describe_workflow_history,
        "PowerPool": partial(_power_pool, machines=machines),
        "PowerNode": _power_node,
        "CapacityRequest": _capacity_request,
    }
    for index, cached in enumerate(resources):
        if index:
            yield from screen.rule()
        times = _times_of(cached, now)
        yield from _headline(cached, screen, times)
        view = DetailView(screen, times)
        try:
            resource = _MODELS[cached.summary.kind].model_validate(cached.body)
            describers[cached.summary.kind](view, resource)
            if isinstance(status := getattr(resource, "status", None), Status):
                last = status.decisions[::-1][:MAX_DECISIONS]
                rows = ((times.short(e.at), e.reason, times.within(e.message)) for e in last)
                view.table("Last decisions, newest first", (), rows)
        except (ValueError, OverflowError):
            more = "This version of kubepace cannot read the rest. -o yaml shows everything."
            view.section("", screen.wrapped([], span(more, "yellow")))
        yield from view.lines


def _times_of(cached: CachedResource, now: float) -> TimeFormatter:
    """Choose the one zone of a view, which for a job is its own."""
    if cached.summary.kind == "DeadlineJob":
        with suppress(UnknownTimeZoneError):
            return TimeFormatter(now, zone_named(cached.body.get("spec", {}).get("timeZone")))
    return TimeFormatter(now)


def _headline(cached: CachedResource, screen: Screen, times: TimeFormatter) -> Iterator[Line]:
    summary, meta = cached.summary, cached.body["metadata"]
    spec, status = cached.body.get("spec", {}), cached.body.get("status", {})
    place = summary.namespace and f" in {summary.namespace}"
    troubles = [summary.trouble] if summary.trouble else []
    troubles += [Reason(each["reason"], each.get("message", "")) for each in alarms(status)]
    title = f"{summary.kind} {summary.name}{place}: "
    shown = (Reason(each.reason, times.within(each.message)) for each in troubles)
    yield from screen.headline(title, summary.state, summary.health, *shown)

    ready, observed = condition_of(status, "Ready"), status.get("observedGeneration", -1)
    remarks = {
        ready.get("message", ""): all(ready.get("message") != each.message for each in troubles),
        "It is suspended, so nothing is changed.": spec.get("suspend"),
        "It is in Recommend mode, so nothing is changed.": effective_mode(spec, status)
        == "Recommend",
        "It is being deleted.": "deletionTimestamp" in meta,
        "The operator has not yet seen the last edit.": 0 <= observed < meta.get("generation", 0),
    }
    for remark, applies in remarks.items():
        if remark and applies:
            yield from screen.wrapped([span("  ")], span(times.within(remark)))


def _bandwidth_pool(view: DetailView, pool: BandwidthPool) -> None:
    spec, status = pool.spec, pool.status
    tiers = joined(*(f"{_rate(t.rate)} costs {format_money(t.price)}" for t in spec.tiers))
    bill = f"{format_money(status.cost)}, against {format_money(status.top_tier_cost)}"
    cost = cost_per_period(status.to_json())
    budget = spec.budget is not None and f"of a budget of {format_money(spec.budget)}"
    period = cost is not None and f"{format_money(cost)} {budget or ''}".strip()
    view.facts(
        {
            "Strategy": spec.strategy,
            "Tiers": f"{tiers}; billed every {roughly(spec.billing_period)}",
            "Enforced by": spec.enforcement.type,
            "Bill so far": f"{bill} at the top tier" if status.groups or status.cost else None,
            "Each period": period or (budget and f"nothing yet {budget}") or None,
            "Started": status.started_at and view.times.full(status.started_at),
        }
    )
    rows = (
        (
            group.name,
            _rate(group.rate),
            _rate(group.load),
            f"{group.confirmed}/{group.workers}",
            format_money(group.cost),
            _group_remarks(group, view.times),
        )
        for group in status.groups
    )
    view.table("Groups", ("NAME", "TIER", "LOAD", "CONFIRMED", "COST", ""), rows)


def _group_remarks(group: GroupStatus, times: TimeFormatter) -> str:
    desired, later = group.desired_rate, group.scheduled
    return joined(
        group.saturated and f"{group.saturated} saturated",
        group.phase and f"phase {group.phase}",
        desired not in (None, group.rate) and f"{_rate(desired)} requested",
        later and f"{_rate(later.rate)} from {times.short(later.at)}",
        group.recommended_rate and f"{_rate(group.recommended_rate)} recommended",
        group.retry and group.retry.message,
    )


def _bandwidth_report(view: DetailView, report: BandwidthReport) -> None:
    status = report.status
    shaped = f"{status.shaped} of {len(status.pods)} pods"
    view.facts({"Heartbeat": view.times.full(status.heartbeat_at), "Shaped": shaped})
    rows = (
        (f"{pod.namespace}/{pod.name}", pod.group, _rate(pod.rate), pod.message or "")
        for pod in sorted(status.pods, key=lambda pod: pod.reason is None)
    )
    view.table("Pods", ("NAME", "GROUP", "LIMIT", ""), rows)


def _rate(bits: int | None) -> str | None:
    """Format a tier's rate exactly, and round a measured load."""
    if bits is None:
        return None
    if len(exact := format_rate(bits)) <= 5:
        return exact
    return f"{bits / 10**6:,.1f}M" if bits >= 10**6 else f"{bits // 1000}k"


def _load_scaler(view: DetailView, scaler: LoadScaler) -> None:
    spec, status, times = scaler.spec, scaler.status, view.times
    replicas = joined(
        status.replicas is not None and f"{status.replicas} desired",
        status.ready_replicas is not None and f"{status.ready_replicas} ready",
        status.measured_replicas is not None and f"{status.measured_replicas} measured",
        f"{spec.replicas.min} to {spec.replicas.max} allowed",
    )
    view.facts(
        {
            "Target": status.target,
            "Replicas": replicas,
            "Recommended": status.recommended_replicas,
            "Load": _percents(status.cpu_percent, status.memory_percent) or "not measured",
            "Scales up": _rule(spec.scale_up, "above", "or"),
            "Scales down": _rule(spec.scale_down, "under", "and"),
            "High since": status.high_since and times.full(status.high_since),
            "Low since": status.low_since and times.full(status.low_since),
            "Pending change": status.order and status.order.message,
        }
    )


def _rule(rule: ScaleUp | ScaleDown, side: str, conjunction: str) -> str:
    thresholds = _percents(rule.cpu_percent, rule.memory_percent).replace(",", f" {conjunction}")
    return f"{side} {thresholds} for {roughly(rule.after)}" if rule.enabled else "never"


def _percents(cpu: int | None, memory: int | None) -> str:
    return joined(cpu is not None and f"CPU {cpu}%", memory is not None and f"memory {memory}%")


def _pacing_policy(view: DetailView, policy: PacingPolicy) -> None:
    spec, status = policy.spec, policy.status
    counts = {
        "Matched": status.matched,
        "Paced or watched": status.paced,
        "Skipped": status.skipped,
    }
    view.facts(
        {
            "Priority": spec.priority,
            "Defaults": joined(*(f"{name}={value}" for name, value in spec.defaults.items())),
            **(counts if status.observed_generation >= 0 else {}),
        }
    )
    rows = ((f"{e.count:,}", e.reason, f"{e.example}: {e.message}") for e in status.skips)
    view.table("Skipped", ("COUNT", "REASON", "FOR EXAMPLE"), rows)


def _work_history(view: DetailView, history: WorkHistory) -> None:
    reports = (record.report for record in history.status.records if record.report)
    workloads = {each.workload for each in reports if (each.workload or "").startswith("cronjob/")}
    view.facts({"Key": history.spec.key, "Runs of": joined(*sorted(map(str, workloads)))})
    rows = (
        (
            view.times.short(record.finished_at),
            f"{record.cpu_seconds:,.1f}",
            record.most_cores and f"{record.most_cores:g}",
            None if record.size is None else f"{record.size:,g}",
            record.job,
        )
        for record in history.status.records
    )
    head = ("ENDED (UTC)", "CPU-SECONDS", "PEAK CORES", "SIZE", "JOB")
    view.table("Jobs, newest first", head, rows)


def _power_pool(view: DetailView, pool: PowerPool, machines: Sequence[Summary]) -> None:
    spec, status = pool.spec, pool.status
    min_on = spec.min_on if status.min_on is None else status.min_on
    saved = status.kwh_saved and f"{status.kwh_saved:,.1f} kWh"
    view.facts(
        {
            "Machines": len(spec.nodes),
            "Kept on": f"at least {min_on}" if min_on else None,
            "Powered off after": f"{roughly(spec.idle_after)} idle",
            "Waiting pods": status.waiting_pods,
            "Would power on": status.would_wake,
            "Would power off": status.would_stop,
            "Saved": joined(status.hours_off and f"{status.hours_off:,.1f} hours off", saved),
        }
    )
    rows = (
        (each.name, each.state, each.trouble.message if each.trouble else "")
        for each in machines[:MAX_MACHINES]
    )
    cut = f", {MAX_MACHINES} of {len(machines):,}" if len(machines) > MAX_MACHINES else ""
    view.table(f"Machines{cut}", ("NAME", "STATE", ""), rows)


def _power_node(view: DetailView, node: PowerNode) -> None:
    spec, status, times = node.spec, node.status, view.times
    overrides = joined(
        not spec.enabled and "disabled", spec.power != Power.AUTO and f"forced {spec.power.lower()}"
    )
    view.facts(
        {
            "Pool": status.pool,
            "Since": status.since and times.full(status.since),
            "Reason": status.cause and status.cause.message,
            "Step": status.step,
            "Power": status.power,
            "Overrides": overrides,
            "Failed starts": status.start_failures or None,
            "Failed stops": status.stop_failures or None,
            "Allocatable": status.remembered and _amounts(status.remembered.allocatable),
            "Requested": _amounts(status.requested),
            "Boots": status.boots,
        }
    )
    states = [*status.history, PastState(state=status.state, since=status.since or times.now)]
    rows = [
        (times.short(state.since), state.state, roughly(after.since - state.since))
        for state, after in pairwise(states)
    ]
    latest = rows[::-1][:MAX_PAST_STATES]
    view.table("Earlier states, newest first", ("FROM", "STATE", "FOR"), latest)


def _amounts(amounts: Mapping[str, int]) -> str:
    return joined(*(f"{name} {_amount(name, each)}" for name, each in amounts.items() if each))


def _amount(name: str, amount: int) -> str:
    if name in (MEMORY, "ephemeral-storage") or name.startswith("hugepages-"):
        return f"{amount / 2**30:,.1f}Gi"
    return f"{amount / 1000:g}" if name == CPU else str(amount)


def _capacity_request(view: DetailView, request: CapacityRequest) -> None:
    spec, status, times = request.spec, request.status, view.times
    expires_at = request.metadata.creation_timestamp + spec.expires_after
    view.facts(
        {
            "Pool": spec.pool,
            "Tasks": spec.count,
            "Each needs": joined(*(f"{name} {amount}" for name, amount in spec.resources.items())),
            "Max per machine": spec.max_per_node,
            "Expires": None if status.served_at or status.ends_at else times.full(expires_at),
            "Served": status.served_at and times.full(status.served_at),
            "Ends": status.ends_at and times.full(status.ends_at),
        }
    )
    rows = ((booking.node, booking.tasks) for booking in status.bookings)
    view.table("Reserved", ("MACHINE", "TASKS"), rows)
