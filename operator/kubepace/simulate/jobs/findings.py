"""MERGED: The answer in words, losses as well as gains.

Everything that the figures rest on, and the trace does not say.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

from kubepace.api.units import format_duration
from kubepace.deadlinejob.pacing.estimate import IDLE_AT_MAX
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.model import DAY, KIB_PER_MIB, MILLI, JobKind, JobOptions, Workload
from kubepace.simulate.jobs.scores import ON_THE_DOT, Score, Scorer
from kubepace.simulate.jobs.workload import describe
from kubepace.simulate.report import Assumption
from kubepace.simulate.wording import counted, lasting

NOTICEABLE = 0.0005
# Core-hours that are at least this share of others are as good as the same.
NEARLY_ALL = 0.95
# A quiet stretch longer than a long weekend, and than the rest of the trace, is suspect.
LONG_QUIET = 4 * DAY


def cautions_of(scorer: Scorer) -> Iterator[str]:
    """What would make the figures mislead, so it is said before them."""
    jobs = scorer.workload.jobs
    pairs = zip(jobs, scorer.terms, strict=True)
    if late := sum(bool(terms and job.ended > terms.due + ON_THE_DOT) for job, terms in pairs):
        yield (
            f"Even at the recorded times, {counted(late, 'job')} would be late. A deadline counts"
            f" from submission, and --slack {scorer.options.slack:g} leaves too little for the"
            " wait and start-up that the trace shows."
        )
    quiet, busy_until = 0.0, jobs[0].released
    for job in jobs:
        if job.kind is not JobKind.STANDING:
            quiet, busy_until = max(quiet, job.released - busy_until), max(busy_until, job.ended)
    if quiet > max(LONG_QUIET, (busy_until - jobs[0].released) / 2):
        yield (
            f"No job runs for {lasting(quiet)} on end, which is most of this trace. If the cluster"
            " had deleted the jobs of that time, the savings in node-hours and energy are"
            " overstated. Remove the old jobs from the trace."
        )


def _change(what: str, new: float | None, old: float | None) -> str:
    share = new / old - 1 if new is not None and old else 0.0
    if abs(share) < NOTICEABLE:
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


def findings_of(scorer: Scorer, scores: Mapping[str, Mapping[str, Score]]) -> list[str]:
    """`scores` is by comparison, and then by rule."""
    pacing, power, both = (scores[key]["kubepace"] for key in ("pacing", "power", "both"))
    as_ran = scores["power"]["as_ran"]
    theirs = [scores[key]["original"].node_hours for key in ("both", "power")]
    switching = (
        f"Switching machines off {_change('node-hours', power.node_hours, as_ran.node_hours)} and"
        f" {_change('energy', power.kwh, as_ran.kwh)}. {_cost(power, as_ran)}"
    )
    if not any(scorer.terms):
        return ["No job ran to its end with a CPU request, so there is none to pace.", switching]
    changes = [
        _change("core-hours", pacing.core_hours, as_ran.core_hours),
        _change("peak cores", pacing.peak_cores, as_ran.peak_cores),
    ]
    if as_ran.memory_gib_hours:
        changes.append(_change("memory-hours", pacing.memory_gib_hours, as_ran.memory_gib_hours))
    found = [f"Pacing {', '.join(changes[:-1])} and {changes[-1]}. {_cost(pacing, as_ran)}"]
    is_later = (pacing.deadlines_met_percent or 0.0) < (as_ran.deadlines_met_percent or 0.0)
    if is_later and pacing.added_wait_seconds >= 1:
        found.append(
            "Paced jobs hold more, or hold it for longer, so a job waits"
            f" {pacing.added_wait_seconds:,.0f} s more for room on average, which can make it late."
            " Try more room, with --nodes or --node-cores."
        )
    if scorer.options.reserve and pacing.core_hours >= NEARLY_ALL * as_ran.core_hours:
        found.append(
            "A job is shrunk only if its deadline leaves time beyond its reserve, and few of these"
            " deadlines do. Set --slack to what your jobs have, and --earlier-runs if they recur."
        )
    if pacing.core_hours < NEARLY_ALL * scores["pacing"]["hindsight"].core_hours:
        found.append(
            "Core-hours count requests. These jobs also use idle CPU above theirs, so the cut is"
            " room that other pods could have, and only node-hours show what is saved."
        )
    together = (
        f"Doing both {_change('node-hours', both.node_hours, as_ran.node_hours)} and"
        f" {_change('core-hours', both.core_hours, as_ran.core_hours)}. {_cost(both, as_ran)}"
    )
    awake = (
        f"Pacing can keep machines awake: adding the Supervisor to CLUES"
        f" {_change('node-hours', *theirs)}. kubepace runs jobs at cpu.max on a machine that only"
        " they keep on, so its pacing, added to switching,"
        f" {_change('node-hours', both.node_hours, power.node_hours)}."
    )
    return [*found, switching, together, awake]


def assumptions_of(workload: Workload, options: JobOptions, timings: Timings) -> list[Assumption]:
    return [*_jobs(workload, options), *_machines(workload, options, timings), *_MODEL]


def _option(key: str, value: str | float | bool | None, text: str) -> Assumption:
    return Assumption(key, value, text, f"--{key.replace('_', '-')}")


def _jobs(workload: Workload, options: JobOptions) -> list[Assumption]:
    jobs, bound = workload.jobs, options.cpu_max
    most = f"{bound.amount:g} {'times what it asked for' if bound.is_relative else 'cores'}"
    measured, kinds = sum(job.is_measured for job in jobs), Counter(job.kind for job in jobs)
    return [
        _option(
            "slack",
            options.slack,
            f"A job is due {options.slack:g} times its run time after it was submitted.",
        ),
        _option(
            "estimate_error",
            options.estimate_error,
            f"Estimates of work are off by a deviation of {options.estimate_error:g} in"
            " ln(work / estimate), and kubepace is told that uncertainty.",
        ),
        _option(
            "earlier_runs",
            options.earlier_runs,
            f"Each job has {counted(options.earlier_runs, 'earlier run')} in its history, whose"
            " work is as far from the estimate as its own."
            if options.earlier_runs
            else "No job has a history, so kubepace keeps time for waits that it has not measured.",
        ),
        _option(
            "reserve",
            options.reserve,
            f"kubepace keeps time for {options.reserve:g} more"
            f" {'run' if options.reserve == 1 else 'runs'} of each job at full speed.",
        ),
        _option(
            "cpu_max",
            f"{bound.amount:g}x" if bound.is_relative else bound.amount,
            f"A task may hold up to {most}, if its machine has room. More than it had speeds it"
            f" up only if it used {IDLE_AT_MAX:.0%} of that or more.",
        ),
        _option("cpu_min", options.cpu_min, f"A task holds at least {options.cpu_min:g} cores."),
        _option(
            "cpu_use",
            options.cpu_use,
            f"The trace has the CPU time of {measured:,} of {len(jobs):,} jobs. Any other used"
            f" {options.cpu_use:.0%} of what it asked for. Use is even.",
        ),
        _option(
            "progress",
            options.progress,
            f"Jobs report {'each percent of their' if options.progress else 'no'} progress.",
        ),
        _option(
            "first",
            options.first,
            f"Only the first {options.first:,} jobs count." if options.first else "All jobs count.",
        ),
        _option("seed", options.seed, f"Estimates and ties are drawn with seed {options.seed}."),
        Assumption(
            "unpaced",
            len(jobs) - kinds[JobKind.FINISHED],
            f"Services and unfinished tasks ({kinds[JobKind.STANDING]:,}), and jobs that failed, were"
            f" killed or asked for no CPU ({kinds[JobKind.FAILED]:,}), hold their room as they did"
            " and have no deadline.",
        ),
    ]


def _machines(workload: Workload, options: JobOptions, timings: Timings) -> list[Assumption]:
    sizes = Counter(host.size for host in workload.hosts)
    largest = max(sizes, key=lambda size: size.cpu)
    memory = largest.memory and largest.memory / KIB_PER_MIB
    which = "Each" if len(sizes) == 1 else "The largest"
    return [
        _option(
            "nodes",
            len(workload.hosts),
            f"The pool has {len(workload.hosts):,} machines throughout, {workload.hosts_from}."
            " All are on at the start, and as it ran they stay on.",
        ),
        _option(
            "node_cores",
            largest.cpu / MILLI,
            f"{which} has {describe(largest._replace(memory=0))}.",
        ),
        _option(
            "node_memory",
            memory,
            f"{which} has {memory:,.0f} MiB." if memory else "Memory never fills a machine.",
        ),
        _option(
            "idle_after",
            options.idle_after,
            f"A machine stops after {format_duration(options.idle_after)} with no work.",
        ),
        _option(
            "learn",
            options.learn,
            f"The pool {'learns' if options.learn else 'does not learn'} how many idle machines"
            " to keep.",
        ),
        _option(
            "boot",
            timings.boot,
            f"A boot takes {timings.boot:g} s and a shutdown {timings.shutdown:g} s. Both count as"
            " on, and any number may be under way.",
        ),
        _option(
            "idle_watts", options.idle_watts, f"An idle machine draws {options.idle_watts:g} W."
        ),
        _option(
            "busy_watts",
            options.busy_watts,
            f"That rises evenly with its CPU use, to {options.busy_watts:g} W.",
        ),
        _option("off_watts", options.off_watts, f"One that is off draws {options.off_watts:g} W."),
    ]


_MODEL = (
    Assumption(
        "limit",
        "burst",
        "kubepace lowers a task's request and not its limit. A machine's cores are shared in"
        " proportion to requests, and a task uses idle ones up to its written size.",
    ),
    Assumption(
        "queue",
        "fifo",
        "No job starts sooner than it did. One that finds no room waits, first in, first out, and"
        " the tasks of a parallel job start and are sized together. No job lends its request.",
    ),
    Assumption(
        "period",
        "until_last_job",
        "Machines count from the first job until the last has ended, as it ran or under the rule.",
    ),
    Assumption(
        "original",
        "model",
        "The originals are models of their rules: the Supervisor's steps of 0.4 cores every 120 s,"
        " which cap a task, here with no restart, and CLUES's first fit and fixed idle time.",
    ),
    Assumption(
        "hindsight",
        "limit",
        "Each hindsight figure is a limit by itself, for a rule that knows the future. Core-hours"
        " and the peak are the least that meet every deadline that can be met with no use of idle"
        " CPU, so bursting can go below them. For power alone, the limit is for jobs that run as"
        " they did; with pacing, for machines that are full whenever on.",
    ),
)
