"""The simulation that replays jobs as they ran, under kubepace, and under simple baselines.

The baselines are models of the Supervisor (fixed steps) and CLUES (an idle timer). Each comparison
also has a hindsight limit. Beside what `docs/savings.md` lists, the model leaves out shrinking a
pending pod, learning from the trace's own jobs, and a machine's limit on pods.
"""

import random
from collections.abc import Iterator, Mapping
from dataclasses import asdict

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.common.text import plural
from kubepace.simulate import report
from kubepace.simulate.jobs import power_rules as rules
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.findings import assumptions_of, findings_of
from kubepace.simulate.jobs.model import DAY, MILLI, JobOptions, Workload
from kubepace.simulate.jobs.pacers import KubepacePacer, Pacer, SupervisorPacer, deadline_specs
from kubepace.simulate.jobs.replay import Outcome, Pacing, replay
from kubepace.simulate.jobs.scores import Scorer, hindsight_limits, measures_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.trace.model import FINISHED, Agent, Task
from kubepace.trace.reader import Trace, read_trace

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
