"""The simulation that replays jobs as they ran, under kubepace and under baselines, and reports.

The first comparison is on an autoscaled cluster, where the baseline is right-sized requests on a
packing scheduler. The others are on a fixed set of machines, where the baselines are models of the
Supervisor (fixed steps) and CLUES (an idle timer). Each comparison also has a hindsight limit.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.common.text import plural
from kubepace.simulate import report
from kubepace.simulate.jobs import power_rules as rules
from kubepace.simulate.jobs.assumptions import assumptions_of
from kubepace.simulate.jobs.breakdown import breakdown_of
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.deadlines import DeadlineSpec, deadline_specs
from kubepace.simulate.jobs.findings import findings_of, notes_of
from kubepace.simulate.jobs.model import AUTOSCALED, DAY, MILLI, Job, JobOptions, Workload
from kubepace.simulate.jobs.pacers import (
    KubepacePacer,
    Pacer,
    RightSizer,
    SupervisorPacer,
    goal_for,
)
from kubepace.simulate.jobs.planner import PlannerSettings
from kubepace.simulate.jobs.replay import Outcome, Pacing, replay
from kubepace.simulate.jobs.scores import Scorer, hindsight_limit, measures_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.simulate.processes import in_processes
from kubepace.trace.model import FINISHED, Agent, Task
from kubepace.trace.reader import Trace, read_trace

JOBS_PER_DAY = 100
_CHART_POINTS = 240
# A worker takes a second to start, and holds its own copy of the workload.
_JOBS_FOR_PROCESSES, _MOST_PROCESSES = range(500, 100_001), 4
_TITLES = {
    AUTOSCALED: "On an autoscaled cluster",
    "pacing": "Pacing alone",
    "power": "Power alone",
    "both": "Pacing and power together",
}
_LABELS = {"as_ran": "As it ran", "kubepace": "kubepace", "hindsight": "Hindsight limit"}
_OWN_LABELS = {
    AUTOSCALED: {"as_ran": "As submitted", "right_sized": "Right-sized and packed"},
    "pacing": {"original": "Fixed steps"},
    "power": {"original": "Idle timer"},
    "both": {"original": "Steps and timer"},
}
_CHARTED = {
    AUTOSCALED: ("node_hours", "peak_nodes", "turnaround_seconds"),
    "pacing": ("deadlines_met_percent", "core_hours", "peak_cores"),
    "power": ("node_hours", "kwh", "added_wait_seconds"),
    "both": ("deadlines_met_percent", "core_hours", "node_hours"),
}
_TIMELINES = {
    AUTOSCALED: ("machines",),
    "pacing": ("cores",),
    "power": ("machines",),
    "both": ("cores", "machines"),
}
Specs = Sequence[DeadlineSpec | None]


def simulate_jobs(
    path: str | None,
    options: JobOptions,
    on_progress: report.OnProgress = report.ignore_progress,
    processes: int = 1,
) -> report.SimulationReport:
    """Simulate the trace in a file or, with no path, a generated example."""
    trace = example() if path is None else read_trace(path)
    return simulate_workload(workload_of(trace, options), options, on_progress, processes)


def simulate_workload(
    workload: Workload,
    options: JobOptions,
    on_progress: report.OnProgress = report.ignore_progress,
    processes: int = 1,
) -> report.SimulationReport:
    specs, tables = deadline_specs(workload, options), options.tables(workload)
    outcomes = _replays(workload, specs, options, on_progress, processes)
    scores, comparisons = {}, []
    for key in tables:
        scorer = Scorer(workload, specs, options, outcomes[key]["as_ran"])
        scores[key] = {rule: scorer.score(outcome) for rule, outcome in outcomes[key].items()}
        scores[key]["hindsight"] = hindsight_limit(key, scorer, timings_for(key, options))
        labels = _LABELS | _OWN_LABELS[key]
        rows = [report.Row(rule, labels[rule], asdict(each)) for rule, each in scores[key].items()]
        measures = measures_for(scores[key]["as_ran"], is_autoscaled=key == AUTOSCALED)
        comparisons.append(report.Comparison(key, _TITLES[key], measures, rows, _CHARTED[key]))
    span = report.rough_duration(max(scorer.as_ran.ends) - scorer.as_ran.began)
    breakdown = None
    if paced := next((key for key in tables if key != "power"), None):
        first = Scorer(workload, specs, options, outcomes[paced]["as_ran"])
        breakdown = breakdown_of(first, outcomes[paced]["kubepace"], _TITLES[paced])
    return report.SimulationReport(
        kind="jobs",
        subject=f"{plural(len(workload.jobs), 'job')} over {span}, from {workload.name}",
        findings=list(findings_of(scorer, scores)),
        comparisons=comparisons,
        breakdown=breakdown,
        assumptions=list(assumptions_of(workload, options)),
        notes=[*workload.notes, *notes_of(scorer, outcomes)],
        timelines=[
            _timeline(key, outcomes[key], unit) for key in tables for unit in _TIMELINES[key]
        ],
    )


def timings_for(table: str, options: JobOptions) -> Timings:
    return Timings(options.boot, shutdown=0.0) if table == AUTOSCALED else Timings(options.boot)


def rules_for(
    table: str, workload: Workload, specs: Specs, options: JobOptions
) -> dict[str, tuple[rules.PowerRule, Pacing | None]]:
    """Return what one table compares, by the keys of its rows. The first is the baseline."""

    def pacers(make: Callable[[Job, DeadlineSpec, float], Pacer]) -> partial[Pacer | None]:
        return partial(_pacer, make, workload, specs)

    spreading, idle = partial(rules.Spreading, options.seed), options.idle_after
    planner = PlannerSettings(table != "pacing" or not options.fixed_cluster, options.node_start)
    kubepace = Pacing(
        pacers(
            lambda job, spec, now: KubepacePacer(
                job, spec, options, goal_for(job, spec, options, now)
            )
        ),
        None if options.no_planner else planner,
        learns_memory=options.memory == "Learn",
    )
    if table == AUTOSCALED:
        right_sized = Pacing(pacers(lambda job, spec, _: RightSizer(job, spec)), learns_memory=True)
        return {
            "as_ran": (rules.Autoscaler(idle, spreading()), None),
            "right_sized": (rules.Autoscaler(idle, rules.Packing()), right_sized),
            "kubepace": (rules.Autoscaler(idle, spreading()), kubepace),
        }
    steps = Pacing(pacers(lambda _, spec, now: SupervisorPacer(spec, now)))
    caps = {"max_booting": MAX_MACHINES, "max_stopping": MAX_MACHINES}
    pool = PowerPoolSpec(nodes=[]).model_copy(
        update={"idle_after": idle, "learn": options.learn, **caps}
    )
    switches, paces = table != "pacing", table != "power"
    return {
        "as_ran": (rules.PowerRule(), None),
        "original": (rules.CluesRule(idle) if switches else spreading(), steps if paces else None),
        "kubepace": (
            rules.PowerPoolRule(pool, options.seed) if switches else spreading(),
            kubepace if paces else None,
        ),
    }


def _pacer(
    make: Callable[[Job, DeadlineSpec, float], Pacer],
    workload: Workload,
    specs: Specs,
    number: int,
    now: float,
) -> Pacer | None:
    return make(workload.jobs[number], spec, now) if (spec := specs[number]) else None


def _replays(
    workload: Workload,
    specs: Specs,
    options: JobOptions,
    on_progress: report.OnProgress,
    processes: int,
) -> dict[str, dict[str, Outcome]]:
    """Return the outcomes by table and rule. Each lasts at least as long as its baseline."""
    rows = {key: [*rules_for(key, workload, specs, options)] for key in options.tables(workload)}
    run = partial(_replay, workload, specs, options)
    done: dict[tuple[str, str], Outcome] = {}
    # The tables for fixed machines have one baseline.
    baselines: dict[bool, Outcome] = {}
    for table in rows:
        if (table == AUTOSCALED) not in baselines:
            baselines[table == AUTOSCALED] = run(table, "as_ran", 0.0)
        done[table, "as_ran"] = baselines[table == AUTOSCALED]
    # The longest go first, so that the workers end together.
    keys = [(table, rows[table][column]) for column in (2, 1) for table in reversed(rows)]
    calls = {key: partial(run, *key, done[key[0], "as_ran"].ended) for key in keys}
    if processes > 1 and len(workload.jobs) in _JOBS_FOR_PROCESSES:
        for key, outcome in in_processes(calls, min(processes, _MOST_PROCESSES)):
            done[key] = outcome
            keys.remove(key)
            on_progress(1 - len(keys) / len(calls))
    for at, key in enumerate(keys, len(calls) - len(keys)):
        show = report.progress_between(on_progress, at / len(calls), (at + 1) / len(calls))
        done[key] = calls[key](show)
    return {table: {name: done[table, name] for name in names} for table, names in rows.items()}


def _replay(
    workload: Workload,
    specs: Specs,
    options: JobOptions,
    table: str,
    name: str,
    until: float,
    on_progress: report.OnProgress = report.ignore_progress,
) -> Outcome:
    rule, pacing = rules_for(table, workload, specs, options)[name]
    timings = timings_for(table, options)
    return replay(workload, rule, timings, pacing, until=until, on_progress=on_progress)


def _timeline(key: str, outcomes: Mapping[str, Outcome], unit: str) -> report.Timeline:
    step = max(each.ended - each.began for each in outcomes.values()) / _CHART_POINTS
    lines: dict[str, report.Steps] = {}
    labels = _LABELS | _OWN_LABELS[key]
    for rule, outcome in outcomes.items():
        gauge, per = (outcome.cpu, MILLI) if unit == "cores" else (outcome.on, 1)
        # Unrounded, a mean of 8 machines can be a hair more, and add a tick to the axis.
        means = ((at, round(mean / per, 3)) for at, mean in gauge.means(outcome.ended, step))
        lines[labels[rule]] = [*means, (outcome.ended - outcome.began, None)]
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
            framework_id="oversized" if share < 1 else "busy",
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
