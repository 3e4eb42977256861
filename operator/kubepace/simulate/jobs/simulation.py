"""MERGED: Replays jobs as they ran, under the originals' rules and under ours.

A made-up trace: two days of batch jobs that come mostly in working hours.
"""

import random
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict

from kubepace.api.powerpool import MAX_MACHINES, PowerPoolSpec
from kubepace.simulate.jobs import scores as hindsight
from kubepace.simulate.jobs.cluster import Timings
from kubepace.simulate.jobs.findings import assumptions_of, cautions_of, findings_of
from kubepace.simulate.jobs.model import DAY, MILLI, JobOptions, Workload
from kubepace.simulate.jobs.pacers import KubepacePacer, Pacer, SupervisorPacer, deadline_specs
from kubepace.simulate.jobs.power_rules import (
    AlwaysOn,
    CluesRule,
    PowerPoolRule,
    PowerRule,
    Spreading,
)
from kubepace.simulate.jobs.replay import Outcome, Pacing, replay
from kubepace.simulate.jobs.scores import Scorer, measures_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.simulate.report import Comparison, Line, Row, SimulationReport, Timeline
from kubepace.simulate.wording import counted, lasting
from kubepace.trace.model import FINISHED, Agent, Task
from kubepace.trace.reader import Trace, read_trace

NAME = "a generated example"
JOBS_PER_DAY = 100


def example(days: int = 2) -> Trace:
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
    return Trace(NAME, tuple(tasks), tuple(agents))


POINTS = 240
TITLES = {"pacing": "Pacing alone", "power": "Power alone", "both": "Pacing and power together"}
ORIGINALS = {"pacing": "Supervisor", "power": "CLUES", "both": "Supervisor and CLUES"}
CHARTED = {
    "pacing": ("deadlines_met_percent", "core_hours", "peak_cores"),
    "power": ("node_hours", "kwh", "added_wait_seconds"),
    "both": ("deadlines_met_percent", "core_hours", "node_hours"),
}
Outcomes = Mapping[str, Outcome]


def simulate_jobs(
    path: str | None, options: JobOptions, on_progress: Callable[[float], None] = lambda _: None
) -> SimulationReport:
    """With no path, a generated example. `-` is standard input."""
    options.check()
    trace = example() if path is None else read_trace(path)
    return simulate_workload(workload_of(trace, options), options, on_progress)


def simulate_workload(
    workload: Workload, options: JobOptions, on_progress: Callable[[float], None] = lambda _: None
) -> SimulationReport:
    timings = Timings(boot=options.boot)
    as_ran = replay(workload, AlwaysOn(), timings)
    scorer = Scorer(workload, deadline_specs(workload, options), options, as_ran)
    outcomes = _replays(scorer, timings, on_progress)
    base, paced = scorer.score(as_ran), hindsight.pacing_limit(scorer)
    limits = {
        "pacing": paced,
        "power": hindsight.power_limit(scorer, timings),
        "both": hindsight.joint_limit(scorer, paced),
    }
    scores = {
        key: {rule: scorer.score(outcome) for rule, outcome in rules.items()}
        | {"hindsight": limits[key]}
        for key, rules in outcomes.items()
    }
    comparisons = [
        Comparison(
            key,
            title,
            measures_for(base),
            [Row(rule, _label(key, rule), asdict(score)) for rule, score in scores[key].items()],
            CHARTED[key],
        )
        for key, title in TITLES.items()
    ]
    span = lasting(as_ran.ended - as_ran.began)
    return SimulationReport(
        kind="jobs",
        subject=f"{counted(len(workload.jobs), 'job')} over {span}, from {workload.name}",
        findings=[*cautions_of(scorer), *findings_of(scorer, scores)],
        comparisons=comparisons,
        assumptions=assumptions_of(workload, options, timings),
        notes=[*workload.notes, *_notes(scorer)],
        timelines=[
            _timeline("pacing", outcomes["pacing"], of_cores=True),
            _timeline("power", outcomes["power"], of_cores=False),
            _timeline("both", outcomes["both"], of_cores=True),
            _timeline("both", outcomes["both"], of_cores=False),
        ],
    )


def _replays(
    scorer: Scorer, timings: Timings, on_progress: Callable[[float], None]
) -> dict[str, dict[str, Outcome]]:
    workload, options, seed = scorer.workload, scorer.options, scorer.options.seed

    def supervisor(number: int) -> Pacer | None:
        terms = scorer.terms[number]
        return SupervisorPacer(workload.jobs[number], terms) if terms else None

    def predictive(number: int) -> Pacer | None:
        terms = scorer.terms[number]
        return KubepacePacer(workload.jobs[number], terms, options) if terms else None

    caps = {"max_booting": MAX_MACHINES, "max_stopping": MAX_MACHINES}
    pool = PowerPoolSpec(nodes=[]).model_copy(
        update={"idle_after": options.idle_after, "learn": options.learn, **caps}
    )
    runs: list[tuple[str, str, PowerRule, Pacing | None]] = [
        ("pacing", "original", Spreading(seed), supervisor),
        ("pacing", "kubepace", Spreading(seed), predictive),
        ("power", "original", CluesRule(options.idle_after), None),
        ("power", "kubepace", PowerPoolRule(pool, seed), None),
        ("both", "original", CluesRule(options.idle_after), supervisor),
        ("both", "kubepace", PowerPoolRule(pool, seed), predictive),
    ]
    outcomes = {key: {"as_ran": scorer.as_ran} for key in TITLES}
    for done, (key, name, rule, pacing) in enumerate(runs):

        def tell(share: float, done: int = done) -> None:
            on_progress((done + share) / len(runs))

        until = scorer.as_ran.ended
        outcomes[key][name] = replay(workload, rule, timings, pacing, until=until, on_progress=tell)
    return outcomes


def _label(comparison: str, rule: str) -> str:
    labels = {"as_ran": "As it ran", "hindsight": "Hindsight limit"}
    return ORIGINALS[comparison] if rule == "original" else labels.get(rule, rule)


def _notes(scorer: Scorer) -> Iterator[str]:
    jobs, waits = scorer.workload.jobs, scorer.as_ran.waits
    if delayed := sum(wait >= 1 for wait in waits):
        yield (
            f"Jobs that find no room on these machines at the time when they ran: {delayed:,}."
            f" So even as it ran, a job waits {scorer.mean(waits):,.1f} s more than in the trace."
        )
    known = sum(job.size.memory is not None for job in jobs)
    if not known:
        yield "The trace does not say how much memory the jobs held."
    elif known < len(jobs):
        yield f"Memory-hours cover only the {known:,} of {len(jobs):,} jobs whose memory is known."


def _timeline(key: str, outcomes: Outcomes, *, of_cores: bool) -> Timeline:
    step = max(each.ended - each.began for each in outcomes.values()) / POINTS
    lines = []
    for rule, outcome in outcomes.items():
        gauge, unit = (outcome.cpu, MILLI) if of_cores else (outcome.on, 1)
        points: list[tuple[float, float | None]] = [
            (round(at, 3), round(mean / unit, 3)) for at, mean in gauge.means(outcome.ended, step)
        ]
        points.append((round(outcome.ended - outcome.began, 3), None))
        lines.append(Line(_label(key, rule), points))
    what, unit_name = ("mean cores held", "cores") if of_cores else ("mean machines on", "machines")
    return Timeline(f"{TITLES[key]}: {what}", unit_name, lines)
