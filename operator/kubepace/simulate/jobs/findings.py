"""The words of a job simulation's report: its findings, and the assumptions behind them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.model import (
    DAY,
    KIB_PER_MIB,
    MILLI,
    JobKind,
    JobOptions,
    Size,
    Workload,
)
from kubepace.simulate.jobs.scores import TOLERANCE, Score, Scorer
from kubepace.simulate.report import Assumption, Sentences, listed, rough_duration

_NEARLY_ALL = 0.95
_MODEL: Sentences = {
    ("limit", "burst"): "kubepace lowers a task's request and not its limit. A machine's cores are"
    " shared in proportion to requests, and a task uses idle ones up to its original size.",
    ("queue", "fifo"): "No job starts sooner than it did. One that finds no room waits, first in,"
    " first out. The tasks of a parallel job start and are sized together. No job lends its CPU.",
    ("period", "until_last_job"): "Machines count from the first job until the last has ended, in"
    " the trace or under the rule.",
    ("original", "model"): "Two simple rules are shown for comparison. Fixed steps change a task's"
    " CPU limit by 0.4 cores every 120 s. The idle timer places by first fit, and stops a machine"
    " after a fixed time with no work.",
    ("hindsight", "limit"): "Each hindsight figure is a limit by itself, for a rule that knows the"
    " future. Core-hours and the peak are the least that meet every deadline that can be met with"
    " no use of idle CPU, so bursting can go below them. For power alone, the limit is for jobs"
    " that run as they did; with pacing, for machines that are full whenever on.",
}


def _cautions(scorer: Scorer) -> Iterator[str]:
    """Yield what would make the figures mislead."""
    jobs = scorer.workload.jobs
    pairs = zip(jobs, scorer.specs, strict=True)
    if late := sum(bool(spec and job.ended > spec.due + TOLERANCE) for job, spec in pairs):
        yield (
            f"Even at the recorded times, {plural(late, 'job')} would be late. A deadline counts"
            f" from submission, and --slack {scorer.options.slack:g} leaves too little for the"
            " wait and start-up that the trace shows."
        )
    quiet, busy_until = 0.0, jobs[0].released
    for job in jobs:
        if job.kind is not JobKind.LONG_RUNNING:
            quiet, busy_until = max(quiet, job.released - busy_until), max(busy_until, job.ended)
    # A quiet stretch longer than a long weekend, and than the rest of the trace, is suspect.
    if quiet > max(4 * DAY, (busy_until - jobs[0].released) / 2):
        yield (
            f"No job runs for {rough_duration(quiet)} on end, which is most of this trace. If"
            " the cluster had deleted the jobs of that time, the savings in node-hours and energy"
            " are overstated. Remove the old jobs from the trace."
        )


def _change(what: str, new: float | None, old: float | None) -> str:
    share = new / old - 1 if new is not None and old else 0.0
    if abs(share) < 0.0005:
        return f"leaves {what} unchanged"
    return f"{'raises' if share > 0 else 'cuts'} {what} by {abs(share):.1%}"


def _cost(new: Score, old: Score) -> str:
    later = round(new.turnaround_seconds - old.turnaround_seconds)
    when = f"{abs(later):,} s {'sooner' if later < 0 else 'later'}" if later else "when it did"
    wait = f"On average a job ends {when}"
    if new.deadlines_met_percent is None or old.deadlines_met_percent is None:
        return f"{wait}."
    return (
        f"{wait}, and {new.deadlines_met_percent:.1f}% of deadlines are met, against"
        f" {old.deadlines_met_percent:.1f}% as it ran."
    )


def findings_of(scorer: Scorer, scores: Mapping[str, Mapping[str, Score]]) -> Iterator[str]:
    """Yield the answer, with losses as well as gains. `scores` is by comparison, and then rule."""
    yield from _cautions(scorer)
    power, both = scores["power"]["kubepace"], scores["both"]["kubepace"]
    as_ran = scores["power"]["as_ran"]
    if any(scorer.specs):
        yield from _about_pacing(scorer.options, scores["pacing"])
    else:
        yield "No job ran to its end with a CPU request, so there is none to pace."
    yield (
        f"Switching machines off {_change('node-hours', power.node_hours, as_ran.node_hours)} and"
        f" {_change('energy', power.kwh, as_ran.kwh)}. {_cost(power, as_ran)}"
    )
    if any(scorer.specs):
        yield (
            f"Doing both {_change('node-hours', both.node_hours, as_ran.node_hours)} and"
            f" {_change('core-hours', both.core_hours, as_ran.core_hours)}. {_cost(both, as_ran)}"
        )
        simple = (scores[key]["original"].node_hours for key in ("both", "power"))
        yield (
            "Slowing jobs down can keep machines on: adding fixed steps to an idle timer"
            f" {_change('node-hours', *simple)}. kubepace runs jobs at cpu.max on a machine that"
            " only they keep on, so adding its pacing to switching machines off"
            f" {_change('node-hours', both.node_hours, power.node_hours)}."
        )


def _about_pacing(options: JobOptions, scores: Mapping[str, Score]) -> Iterator[str]:
    paced, as_ran = scores["kubepace"], scores["as_ran"]
    changes = [
        _change("core-hours", paced.core_hours, as_ran.core_hours),
        _change("peak cores", paced.peak_cores, as_ran.peak_cores),
    ]
    if as_ran.memory_gib_hours:
        changes.append(_change("memory-hours", paced.memory_gib_hours, as_ran.memory_gib_hours))
    yield f"Pacing {listed(changes)}. {_cost(paced, as_ran)}"
    is_later = (paced.deadlines_met_percent or 0.0) < (as_ran.deadlines_met_percent or 0.0)
    if is_later and paced.added_wait_seconds >= 1:
        yield (
            "Paced jobs hold more, or hold it for longer, so a job waits"
            f" {paced.added_wait_seconds:,.0f} s more for room on average, which can make it late."
            " Try more room, with --nodes or --node-cores."
        )
    if options.reserve and paced.core_hours >= _NEARLY_ALL * as_ran.core_hours:
        yield (
            "A job is shrunk only if its deadline leaves time beyond its reserve, and few of these"
            " deadlines do. Set --slack to what your jobs have, and --earlier-runs if they recur."
        )
    if paced.core_hours < _NEARLY_ALL * scores["hindsight"].core_hours:
        yield (
            "Core-hours count requests. These jobs also use idle CPU above theirs, so the cut is"
            " room that other pods could have, and only node-hours show what is saved."
        )


def assumptions_of(workload: Workload, options: JobOptions) -> Iterator[Assumption]:
    """Yield a sentence for every option, and then for each fixed part of the model."""
    largest = max((host.size for host in workload.hosts), key=lambda size: size.cpu)
    bound, kinds = options.cpu_max, Counter(job.kind for job in workload.jobs)
    values = asdict(options) | {
        "cpu_max": f"{bound.amount:g}x" if bound.is_relative else bound.amount,
        "nodes": len(workload.hosts),
        "node_cores": largest.cpu / MILLI,
        "node_memory": largest.memory and largest.memory / KIB_PER_MIB,
    }

    def of_options(texts: Mapping[str, str]) -> Iterator[Assumption]:
        for key, text in texts.items():
            yield Assumption(key, values[key], text, f"--{key.replace('_', '-')}")

    yield from of_options(_about_jobs(workload, options))
    services, failed = kinds[JobKind.LONG_RUNNING], kinds[JobKind.FAILED]
    text = f"Services and unfinished tasks ({services:,}), and jobs that failed, were killed or"
    text += f" asked for no CPU ({failed:,}), hold their room as they did and have no deadline."
    yield Assumption("unpaced", services + failed, text)
    yield from of_options(_about_machines(workload, options, largest))
    yield from (Assumption(key, value, text) for (key, value), text in _MODEL.items())


def _about_jobs(workload: Workload, options: JobOptions) -> dict[str, str]:
    bound, first, jobs = options.cpu_max, options.first, workload.jobs
    most = f"{bound.amount:g}x its request" if bound.is_relative else plural(bound.amount, "core")
    history = "No job has a history, so kubepace keeps time for waits that it has not measured."
    if runs := options.earlier_runs:
        history = f"Each job has {plural(runs, 'earlier run')} in its history, whose work is as far"
        history += " from the estimate as its own."
    return {
        "slack": f"A job's deadline is its submission plus {options.slack:g}x its run time.",
        "estimate_error": f"Estimates of work are off by a deviation of {options.estimate_error:g}"
        " in ln(work / estimate), and kubepace is told that uncertainty.",
        "earlier_runs": history,
        "reserve": f"kubepace keeps time for {plural(options.reserve, 'more run')} of each job at"
        " full speed.",
        "cpu_max": f"A task may get up to {most}, if its machine has room. More CPU than it had"
        f" speeds it up only if it used at least {PARAMETERS.idle_at_max:.0%} of what it had.",
        "cpu_min": f"A task requests at least {plural(options.cpu_min, 'core')}.",
        "cpu_use": f"The trace has the CPU time of {sum(job.is_measured for job in jobs):,} of"
        f" {len(jobs):,} jobs. Any other used {options.cpu_use:.0%} of its request. Use is even.",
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
        "node_cores": f"{which} has {plural(largest.cpu / MILLI, 'core')}.",
        "node_memory": f"{which} has {memory:,.0f} MiB." if memory else "Memory never runs out.",
        "idle_after": f"A machine stops after {format_duration(options.idle_after)} with no work.",
        "learn": f"The pool {learns} how many idle machines to keep.",
        "boot": f"A boot takes {options.boot:g} s and a shutdown {Timings.shutdown:g} s. Both count"
        " as on, and any number may be under way.",
        "idle_watts": f"An idle machine draws {options.idle_watts:g} W.",
        "busy_watts": f"That rises evenly with its CPU use, to {options.busy_watts:g} W.",
        "off_watts": f"A machine that is off draws {options.off_watts:g} W.",
    }
