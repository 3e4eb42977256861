"""The simulation that replays jobs as they ran, under kubepace and under baselines, and reports.

The baselines are models of the Supervisor (fixed steps) and CLUES (an idle timer). Each comparison
also has a hindsight limit. Beside what `docs/savings.md` lists, the model leaves out shrinking a
pending pod, learning from the trace's own jobs, and a machine's limit on pods.
"""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.api.units import format_duration
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.simulate import report
from kubepace.simulate.jobs import power_rules as rules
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
from kubepace.simulate.jobs.pacers import KubepacePacer, Pacer, SupervisorPacer, deadline_specs
from kubepace.simulate.jobs.replay import Outcome, Pacing, replay
from kubepace.simulate.jobs.scores import TOLERANCE, Score, Scorer, hindsight_limits, measures_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.simulate.report import Assumption, Sentences, listed, rough_duration
from kubepace.trace.model import FINISHED, Agent, Task
from kubepace.trace.reader import Trace, read_trace

_NEARLY_ALL = 0.95
_MODEL: Sentences = {
    ("limit", "burst"): "kubepace lowers a task's request and not its limit. A machine's cores are"
    " shared in proportion to requests, and a task uses idle ones up to its original size.",
    ("queue", "fifo"): "No job starts sooner than it did. One that finds no room waits, first in,"
    " first out. The tasks of a parallel job start and are sized together.",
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
JOBS_PER_DAY = 100
_CHART_POINTS = 240
_TITLES = {"pacing": "Pacing alone", "power": "Power alone", "both": "Pacing and power together"}
_BASELINES = {"pacing": "Fixed steps", "power": "Idle timer", "both": "Steps and timer"}
_LABELS = {"as_ran": "As it ran", "kubepace": "kubepace", "hindsight": "Hindsight limit"}
_CHARTED = {
    "pacing": ("deadlines_met_percent", "core_hours", "peak_cores"),
    "power": ("node_hours", "kwh", "added_wait_seconds"),
    "both": ("deadlines_met_percent", "core_hours", "node_hours"),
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
            "Slower jobs change how long machines stay on: adding fixed steps to an idle timer"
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


def simulate_jobs(
    path: str | None, options: JobOptions, on_progress: report.OnProgress = report.ignore_progress
) -> report.SimulationReport:
    """Simulate the trace in a file or, with no path, a generated example."""
    trace = example() if path is None else read_trace(path)
    return simulate_workload(workload_of(trace, options), options, on_progress)


def simulate_workload(
    workload: Workload, options: JobOptions, on_progress: report.OnProgress = report.ignore_progress
) -> report.SimulationReport:
    timings = Timings(boot=options.boot)
    as_ran = replay(workload, rules.PowerRule(), timings)
    scorer = Scorer(workload, deadline_specs(workload, options), options, as_ran)
    outcomes, limits = _replays(scorer, timings, on_progress), hindsight_limits(scorer, timings)
    scores, comparisons = {}, []
    for key, title in _TITLES.items():
        scores[key] = {rule: scorer.score(outcome) for rule, outcome in outcomes[key].items()}
        scores[key]["hindsight"] = limits[key]
        labels = _LABELS | {"original": _BASELINES[key]}
        rows = [
            report.Row(rule, labels[rule], asdict(score)) for rule, score in scores[key].items()
        ]
        measures = measures_for(scores[key]["as_ran"])
        comparisons.append(report.Comparison(key, title, measures, rows, _CHARTED[key]))
    span = report.rough_duration(as_ran.ended - as_ran.began)
    charts = ("pacing", "cores"), ("power", "machines"), ("both", "cores"), ("both", "machines")
    return report.SimulationReport(
        kind="jobs",
        subject=f"{plural(len(workload.jobs), 'job')} over {span}, from {workload.name}",
        findings=list(findings_of(scorer, scores)),
        comparisons=comparisons,
        assumptions=list(assumptions_of(workload, options)),
        notes=[*workload.notes, *_notes(scorer)],
        timelines=[_timeline(key, outcomes[key], unit) for key, unit in charts],
    )


def _replays(
    scorer: Scorer, timings: Timings, on_progress: report.OnProgress
) -> dict[str, dict[str, Outcome]]:
    workload, options, seed = scorer.workload, scorer.options, scorer.options.seed

    def supervisor(number: int) -> Pacer | None:
        spec = scorer.specs[number]
        return SupervisorPacer(workload.jobs[number], spec) if spec else None

    def kubepace(number: int) -> Pacer | None:
        spec = scorer.specs[number]
        return KubepacePacer(workload.jobs[number], spec, options) if spec else None

    caps = {"max_booting": MAX_MACHINES, "max_stopping": MAX_MACHINES}
    pool = PowerPoolSpec(nodes=[]).model_copy(
        update={"idle_after": options.idle_after, "learn": options.learn, **caps}
    )
    runs: list[tuple[str, str, rules.PowerRule, Pacing | None]] = [
        ("pacing", "original", rules.Spreading(seed), supervisor),
        ("pacing", "kubepace", rules.Spreading(seed), kubepace),
        ("power", "original", rules.CluesRule(options.idle_after), None),
        ("power", "kubepace", rules.PowerPoolRule(pool, seed), None),
        ("both", "original", rules.CluesRule(options.idle_after), supervisor),
        ("both", "kubepace", rules.PowerPoolRule(pool, seed), kubepace),
    ]
    outcomes, until = {key: {"as_ran": scorer.as_ran} for key in _TITLES}, scorer.as_ran.ended
    for done, (key, name, rule, pacing) in enumerate(runs):
        show = report.progress_between(on_progress, done / len(runs), (done + 1) / len(runs))
        outcomes[key][name] = replay(workload, rule, timings, pacing, until=until, on_progress=show)
    return outcomes


def _notes(scorer: Scorer) -> Iterator[str]:
    jobs, waits = scorer.workload.jobs, scorer.as_ran.waits
    if delayed := sum(wait >= 1 for wait in waits):
        yield (
            f"Jobs that find no room on these machines at the time when they ran: {delayed:,}."
            f" So even in the baseline, a job waits {scorer.mean(waits):,.1f} s more on average."
        )
    known = sum(job.size.memory is not None for job in jobs)
    if not known:
        yield "The trace does not say how much memory the jobs held."
    elif known < len(jobs):
        yield f"Memory-hours cover only the {known:,} of {len(jobs):,} jobs whose memory is known."


def _timeline(key: str, outcomes: Mapping[str, Outcome], unit: str) -> report.Timeline:
    step = max(each.ended - each.began for each in outcomes.values()) / _CHART_POINTS
    lines: dict[str, report.Steps] = {}
    for rule, outcome in outcomes.items():
        gauge, per = (outcome.cpu, MILLI) if unit == "cores" else (outcome.on, 1)
        # Unrounded, a mean of 8 machines can be a hair more, and add a tick to the axis.
        means = ((at, round(mean / per, 3)) for at, mean in gauge.means(outcome.ended, step))
        lines[_LABELS.get(rule, _BASELINES[key])] = [*means, (outcome.ended - outcome.began, None)]
    what = "cores requested" if unit == "cores" else "machines on"
    return report.Timeline(f"{_TITLES[key]}: mean {what}", unit, lines)


def example(days: int = 2) -> Trace:
    """Make up a trace of batch jobs that come mostly in working hours."""
    draw = random.Random(0)
    tasks = []
    for number in range(days * JOBS_PER_DAY):
        hour = draw.gauss(13, 3) % 24 if draw.random() < 0.85 else draw.uniform(0, 24)
        start = (number % days + hour / 24) * DAY
        cores, seconds = draw.choice((1.0, 2.0, 2.0, 4.0)), draw.lognormvariate(7.4, 0.8)
        # Half of the jobs ask for well over what they use.
        share = draw.uniform(0.3, 0.7) if draw.random() < 0.5 else 1.0
        task = Task(
            task_id=f"job-{number}",
            framework_id="example",
            cpus=cores,
            mem=1024 * cores,
            time_submitted=start - 3,
            time_started=start,
            time_ended=start + seconds,
            terminated=FINISHED,
            cpu_seconds=share * cores * seconds,
        )
        tasks.append(task)
    agents = (Agent(slave_id=f"node-{n}", time_started=0, cpus=8, mem=32768) for n in range(8))
    return Trace("a generated example", tuple(tasks), tuple(agents))
