"""Everything that the figures rest on, and the trace does not say."""

from collections import Counter

from kubepace.api.units import format_duration
from kubepace.policy.pacing.outlook import IDLE_AT_MAX
from kubepace.replay.jobs.hosts import describe
from kubepace.replay.jobs.model import KIB_PER_MIB, MILLI, Kind, Workload
from kubepace.replay.jobs.options import JobOptions
from kubepace.replay.jobs.rack import Timings
from kubepace.replay.series.wording import counted
from kubepace.replay.study import Assumption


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
            len(jobs) - kinds[Kind.FINISHED],
            f"Services and unfinished tasks ({kinds[Kind.STANDING]:,}), and jobs that failed, were"
            f" killed or asked for no CPU ({kinds[Kind.FAILED]:,}), hold their room as they did"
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
