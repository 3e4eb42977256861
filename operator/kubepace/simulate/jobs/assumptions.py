"""What the figures of a job simulation rest on: each option, and each fixed part of the model.

Beside what `docs/savings.md` lists, the model leaves out a machine's limit on pods, and learning a
job's work from the trace's own jobs.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.model import (
    AUTOSCALED,
    GRACE,
    HOUR,
    KIB_PER_MIB,
    MILLI,
    DeadlineRule,
    JobKind,
    JobOptions,
    Size,
    Workload,
)
from kubepace.simulate.report import Assumption, Sentences, listed

_AUTOSCALED: Sentences = {
    ("autoscaler", "model"): "The autoscaled cluster starts empty. It adds a node of the largest"
    " size for pods that fit nowhere, and removes only empty nodes. A node counts from its order to"
    " its removal. The scheduler follows the planner's affinity, and otherwise spreads pods.",
    ("right_sized", "model"): "Right-sized and packed means that a task requests a tenth more CPU"
    " than it uses, that its memory request is learnt, and that it goes to the fullest node.",
}
_WORKFLOWS: Sentences = {
    ("workflows", "shared"): "A workflow has one deadline, and its run time is that of its longest"
    " chain of steps. It keeps one reserve, and its steps share the rest by their estimates, as"
    " they do once earlier runs have been seen.",
}
_FIXED_ONLY = {"nodes", "fixed_cluster", "learn", "idle_watts", "busy_watts", "off_watts"}
_FIXED_ONLY |= {"queue", "period", "original"}
"""The assumptions that do not bear on the autoscaled cluster."""
_MODEL: Sentences = {
    ("limit", "burst"): "kubepace lowers a task's request and not its limit. A machine's cores are"
    " shared in proportion to requests, and a task uses idle ones up to its original size.",
    ("queue", "fifo"): "No job starts sooner than it did. On fixed machines, one that finds no room"
    " waits, first in, first out. The tasks of a parallel job start and are sized together.",
    ("period", "until_last_job"): "A fixed set of machines counts from the first job until the last"
    " has ended, in the trace or under the rule.",
    ("original", "model"): "Two simple rules are shown for comparison. Fixed steps change a task's"
    " CPU limit by 0.4 cores every 120 s. The idle timer places by first fit, and stops a machine"
    " after a fixed time with no work.",
    ("hindsight", "limit"): "Each hindsight figure is a limit by itself, for a rule that knows the"
    " future. Core-hours and the peak are the least that meet every deadline that can be met with"
    " no use of idle CPU, so bursting can go below them. For power alone, the limit is for jobs"
    " that run as they did; with pacing, for machines that are full whenever on.",
}


def assumptions_of(workload: Workload, options: JobOptions) -> Iterator[Assumption]:
    """Yield a sentence for every option, and then for each fixed part of the model."""
    has_machines = options.tables(workload) != [AUTOSCALED]
    every = _all_assumptions(workload, options)
    return (each for each in every if has_machines or each.key not in _FIXED_ONLY)


def _all_assumptions(workload: Workload, options: JobOptions) -> Iterator[Assumption]:
    largest = max((host.size for host in workload.hosts), key=lambda size: size.cpu)
    bound, kinds = options.cpu_max, Counter(job.kind for job in workload.jobs)
    rule, tables = options.deadline_rule(workload), options.tables(workload)
    values = asdict(options) | {
        "table": " ".join(tables),
        "slack": rule.factor,
        "deadline": _as_flag(rule),
        "earlier_runs": options.runs_before(workload),
        "cpu_max": f"{bound.amount:g}x" if bound.is_relative else bound.amount,
        "nodes": len(workload.hosts),
        "node_cores": largest.cpu / MILLI,
        "node_memory": largest.memory and largest.memory / KIB_PER_MIB,
    }

    def of_options(texts: Mapping[str, str]) -> Iterator[Assumption]:
        for key, text in texts.items():
            yield Assumption(key, values[key], text, f"--{key.replace('_', '-')}")

    yield from of_options(_about_deadlines(rule) | _about_planner(options))
    if real := sum(job.due is not None for job in workload.jobs):
        text = f"The trace has the real deadlines of {plural(real, 'job')}, which keep them."
        yield Assumption("real_deadlines", real, text)
    yield from of_options(_about_jobs(workload, options))
    services, failed = kinds[JobKind.LONG_RUNNING], kinds[JobKind.FAILED]
    text = f"Services and unfinished tasks ({services:,}), and jobs that failed, were killed or"
    text += f" asked for no CPU ({failed:,}), hold their room as they did and have no deadline."
    yield Assumption("unpaced", services + failed, text)
    yield from of_options(_about_machines(workload, options, largest))
    yield from of_options({"table": f"The tables that are shown: {listed(tables)}."})
    model = {**(_AUTOSCALED if AUTOSCALED in tables else {}), **_MODEL}
    model |= _WORKFLOWS if any(numbers[1:] for numbers in workload.workflows()) else {}
    yield from (Assumption(key, value, text) for (key, value), text in model.items())


def _as_flag(rule: DeadlineRule) -> str | None:
    if rule.clock is not None:
        return f"{int(rule.clock // HOUR):02}:{int(rule.clock % HOUR // 60):02}"
    if rule.seconds > GRACE:
        return format_duration(rule.seconds - GRACE)
    return f"{rule.factor:g}x" if rule.seconds else None


def _about_deadlines(rule: DeadlineRule) -> dict[str, str]:
    more = f"It has {format_duration(rule.seconds)} more than that" if rule.seconds else ""
    if rule.clock is not None:
        more += f", and then until the next {_as_flag(rule)} by the trace's clock"
    return {
        "slack": f"A job is allowed {rule.factor:g}x its run time from its submission.",
        "deadline": f"{more}." if more else "It has no more than that, even for a boot.",
    }


def _about_planner(options: JobOptions) -> dict[str, str]:
    planner = "The planner sizes and steers all paced pods, which share one namespace."
    knows = "is told" if options.fixed_cluster else "is not told"
    start = "Every pod is released at once."
    if options.start == "Planned":
        start = "A pod may be held while its reserve still fits, with"
        start += f" {format_duration(options.node_start)} kept for a node to start."
    memory = "Memory requests stay as they were written."
    if options.memory == "Learn":
        memory = "A memory request is learnt from the peaks of the same step's finished runs, where"
        memory += " the trace has them. A task that gets too little dies half way, and runs again."
    return {
        "no_planner": "The planner is off." if options.no_planner else planner,
        "start": start,
        "memory": memory,
        "fixed_cluster": f"For pacing alone, the planner {knows} that the cluster cannot grow.",
    }


def _about_jobs(workload: Workload, options: JobOptions) -> dict[str, str]:
    bound, first, jobs = options.cpu_max, options.first, workload.jobs
    most = f"{bound.amount:g}x its request" if bound.is_relative else plural(bound.amount, "core")
    history = "No job has a history, so kubepace keeps time for waits that it has not measured."
    if (runs := options.runs_before(workload)) == 1:
        history = "Each job has one earlier run in its history, whose work is the estimate."
    elif runs:
        history = f"Each job has {runs} earlier runs in its history, whose work is as far"
        history += " from the estimate as its own."
    return {
        "estimate_error": f"Estimates of work are off by a deviation of {options.estimate_error:g}"
        " in ln(work / estimate), and kubepace is told that uncertainty.",
        "earlier_runs": history,
        "reserve": f"kubepace keeps time for {plural(options.reserve, 'more run')} of each job at"
        " full speed.",
        "cpu_max": f"A task may get up to {most}, if its machine has room. More CPU than it had"
        f" speeds it up only if it used at least {PARAMETERS.idle_at_max:.0%} of what it had.",
        "cpu_min": f"A task requests at least {plural(options.cpu_min, 'core')}.",
        "cpu_use": f"The trace has the CPU time of {sum(job.is_measured for job in jobs):,} of"
        f" {len(jobs):,} jobs. Any other used {options.cpu_use:.0%} of its request."
        f" Use is even{' within a phase' if any(job.phases for job in jobs) else ''}.",
        "progress": f"Jobs {'report' if options.progress else 'do not report'} their progress.",
        "first": f"Only the first {first:,} jobs count." if first else "All jobs count.",
        "seed": f"Estimates and ties are drawn with seed {options.seed}.",
    }


def _about_machines(workload: Workload, options: JobOptions, largest: Size) -> dict[str, str]:
    which = "Each" if len({host.size for host in workload.hosts}) == 1 else "The largest"
    memory = (largest.memory or 0) / KIB_PER_MIB
    learns = "learns" if options.learn else "does not learn"
    return {
        "nodes": f"The pool has {plural(len(workload.hosts), 'machine')}, {workload.hosts_from}."
        " All are on at the start, and in the baseline they stay on.",
        "node_cores": f"{which} machine has {plural(largest.cpu / MILLI, 'core')}.",
        "node_memory": f"{which} has {memory:,.0f} MiB." if memory else "Memory never runs out.",
        "idle_after": f"A machine stops after {format_duration(options.idle_after)} with no work.",
        "learn": f"The pool {learns} how many idle machines to keep.",
        "boot": f"A boot takes {options.boot:g} s, and a pool's shutdown {Timings.shutdown:g} s."
        " Both count as on, and any number may be under way.",
        "idle_watts": f"An idle machine draws {options.idle_watts:g} W.",
        "busy_watts": f"That rises evenly with its CPU use, to {options.busy_watts:g} W.",
        "off_watts": f"A machine that is off draws {options.off_watts:g} W.",
    }
