"""Node-hours of recurring workflows whose structure is learnt, beside that of being told it.

python -m benchmarks.workflows FILE... [--deadlines 2,4,8] [--nights 10] [--start Planned]

A FILE is a task table with workflows, or a WfFormat instance. Runs that share most of their steps
count as runs of one pipeline. Each night, every workflow starts one of its pipeline's runs, with
new run times, on the autoscaled cluster of `kubepace simulate`. A run is due in a multiple of its
time on an empty cluster, and five minutes.

*Learnt* starts from nothing, and feeds each night to the operator's own WorkflowHistory. *Told* is
given each step's true length and tail. Both learn the work of a step from its earlier pods.
"""

import argparse
import json
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import NamedTuple

from kubepace.api.resource import Reason
from kubepace.api.workflowhistory import WorkflowHistoryStatus, WorkflowRun
from kubepace.api.workhistory import MAX_RECORDS
from kubepace.deadlinejob.pacing.model import History, PastRun
from kubepace.deadlinejob.workflow.policy.report import StepReport
from kubepace.deadlinejob.workflow.policy.runs import update_runs, with_run
from kubepace.deadlinejob.workflow.policy.step import RunView, StepTimes, WorkflowSnapshot
from kubepace.simulate.jobs import power_rules
from kubepace.simulate.jobs.deadlines import DeadlineSpec, deadline_specs, seconds_after
from kubepace.simulate.jobs.model import (
    AUTOSCALED,
    DAY,
    GRACE,
    HOUR,
    DeadlineRule,
    JobOptions,
    Workload,
)
from kubepace.simulate.jobs.pacers import KubepacePacer, goal_for, past_run
from kubepace.simulate.jobs.planner import PlannerSettings
from kubepace.simulate.jobs.replay import Outcome, Pacing, replay
from kubepace.simulate.jobs.simulation import timings_for
from kubepace.simulate.jobs.workload import workload_of
from kubepace.trace.reader import read_trace
from kubepace.trace.task_table import TableTask, TaskTable

Run = list[TableTask]
"""The tasks of one run. `after` holds positions in this list."""

# These are the deviations of ln(run time), for a whole run and for each task on top of that.
RUN_NOISE, TASK_NOISE = 0.1, 0.1
START_WINDOW, POD_START = HOUR, 5.0
SAME_PIPELINE = 0.7
"""The share of their steps that two runs of one pipeline have in common."""


class Score(NamedTuple):
    """The totals of all nights."""

    node_hours: float
    runs: int
    on_time: int


def read_runs(path: Path) -> list[Run]:
    if path.suffix == ".json":
        return [_from_wf_format(json.loads(path.read_bytes())["workflow"])]
    table, runs, places = read_trace(str(path)), dict[str | None, Run](), list[int]()
    if not isinstance(table, TaskTable):
        raise SystemExit(f"{path} is not a task table")
    for task in table.tasks:
        run = runs.setdefault(task.workflow, [])
        places.append(len(run))
        run.append(replace(task, after=tuple(places[each] for each in task.after)))
    return list(runs.values())


def _from_wf_format(workflow: dict[str, dict[str, list[dict]]]) -> Run:  # type: ignore[type-arg]
    parents = {task["id"]: task["parents"] for task in workflow["specification"]["tasks"]}
    ran = {task["id"]: task for task in workflow["execution"]["tasks"]}
    order = list(TopologicalSorter(parents).static_order())
    return [
        TableTask(
            name=name,
            workflow=None,
            key=ran[name]["command"]["program"],
            submitted=0.0,
            run_time=ran[name]["runtimeInSeconds"],
            cpu=ran[name].get("coreCount", 1),
            memory=None,
            use=(ran[name]["avgCPU"] / 100,),
            peak_memory=None,
            after=tuple(map(order.index, parents[name])),
        )
        for name in order
    ]


def pipelines_of(runs: Sequence[Run]) -> list[list[Run]]:
    pipelines: list[list[Run]] = []
    for run in runs:
        steps = {task.key for task in run}
        for pipeline in pipelines:
            known = {task.key for task in pipeline[0]}
            if len(steps & known) >= SAME_PIPELINE * len(steps | known):
                pipeline.append(run)
                break
        else:
            pipelines.append([run])
    return pipelines


def night_of(
    pipelines: Sequence[list[Run]], workflows: int, night: int, options: JobOptions
) -> Workload:
    draw, tasks = random.Random(f"{options.seed} {night}"), list[TableTask]()
    for number in range(workflows):
        run, first = draw.choice(pipelines[number % len(pipelines)]), len(tasks)
        start, size = (night + 1) * DAY + draw.uniform(0, START_WINDOW), draw.gauss(0, RUN_NOISE)
        tasks += [
            replace(
                task,
                workflow=str(number),
                submitted=start,
                run_time=task.run_time * math.exp(size + draw.gauss(0, TASK_NOISE)),
                after=tuple(first + each for each in task.after),
            )
            for task in run
        ]
    workload = workload_of(TaskTable("night", tuple(tasks)), options)
    return replace(workload, jobs=tuple(replace(job, startup=POD_START) for job in workload.jobs))


@dataclass
class Operator:
    """What the operator keeps from night to night. If it `is_told`, it learns only the work."""

    options: JobOptions
    is_told: bool
    workflows: dict[str | None, WorkflowHistoryStatus] = field(default_factory=dict)
    work: dict[tuple[str | None, str], tuple[PastRun, ...]] = field(default_factory=dict)

    def play(self, night: Workload, specs: Sequence[DeadlineSpec]) -> Outcome:
        tails, pacers = seconds_after(night), dict[int, tuple[float, KubepacePacer]]()
        snapshots = {name: WorkflowSnapshot.of(each) for name, each in self.workflows.items()}
        starts: dict[str | None, dict[str, list[float]]] = {}

        def pacer_for(number: int, now: float) -> KubepacePacer:
            job, spec = night.jobs[number], specs[number]
            assert spec.step is not None
            run = RunView(job.submitted, starts=starts.setdefault(job.workflow, {}))
            times = snapshots.get(job.workflow, WorkflowSnapshot()).times_of(run, job.key, now)
            starts[job.workflow].setdefault(job.key, []).append(now)
            if self.is_told:
                times = StepTimes(job.run_time, tails[number], spec.step.run_seconds)
            spec = replace(spec, step=None if isinstance(times, Reason) else times)
            history = History(self.work.get((job.workflow, job.key), ()), is_kept=True)
            goal = goal_for(job, spec, self.options, now)
            goal = replace(goal, estimate=None, uncertainty=None, history=history)
            if isinstance(times, Reason):
                goal = goal.for_step(None, (times.reason, times.message))
            pacers[number] = now, KubepacePacer(job, spec, self.options, goal)
            return pacers[number][1]

        pacing = Pacing(pacer_for, PlannerSettings(True, self.options.node_start))
        outcome = _replay(night, self.options, pacing)
        reports: dict[str | None, list[StepReport]] = {}
        for number in sorted(pacers, key=outcome.ends.__getitem__):
            job, (start, pacer), end = night.jobs[number], pacers[number], outcome.ends[number]
            earlier = self.work.get((job.workflow, job.key), ())
            self.work[job.workflow, job.key] = (*earlier, past_run(job, job.work))[-MAX_RECORDS:]
            reports.setdefault(job.workflow, []).append(
                StepReport(
                    run=str(job.submitted),
                    step=job.key,
                    job=job.name,
                    id=number,
                    start=start,
                    end=end,
                    seconds=max(int(pacer.unpaced_seconds(end)), 1),
                    deadline_at=specs[number].due,
                )
            )
        for name, own in reports.items():
            run = WorkflowRun(run=own[0].run, started_at=int(min(each.start for each in own)))
            status = with_run(self.workflows.get(name, WorkflowHistoryStatus()), run)
            self.workflows[name] = update_runs(status, own, outcome.ended + DAY)
        return outcome


def _replay(night: Workload, options: JobOptions, pacing: Pacing | None) -> Outcome:
    rule = power_rules.Autoscaler(options.idle_after, power_rules.Spreading(options.seed))
    return replay(night, rule, timings_for(AUTOSCALED, options), pacing)


def measure(
    pipelines: Sequence[list[Run]], workflows: int, nights: int, options: JobOptions
) -> list[Score]:
    """Return the scores as submitted, learnt and told."""
    operators = None, Operator(options, is_told=False), Operator(options, is_told=True)
    scores = [Score(0.0, 0, 0)] * len(operators)
    for night in (night_of(pipelines, workflows, each, options) for each in range(nights)):
        specs = [spec for spec in deadline_specs(night, options) if spec]
        for index, operator in enumerate(operators):
            outcome = operator.play(night, specs) if operator else _replay(night, options, None)
            met = [all(outcome.ends[n] <= specs[n].due for n in run) for run in night.workflows()]
            hours, runs, on_time = scores[index]
            hours += outcome.on.total(outcome.ended) / HOUR
            scores[index] = Score(hours, runs + len(met), on_time + sum(met))
    return scores


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workflows", allow_abbrev=False)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--deadlines", default="2,4,8", help="multiples of a run's time")
    parser.add_argument("--workflows", type=int, default=5)
    parser.add_argument("--nights", type=int, default=10)
    parser.add_argument("--node-cores", type=float, default=48.0)
    parser.add_argument("--start", choices=("Now", "Planned"), default="Planned")
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args(arguments)
    print("| File | Deadline | Runs | On time as submitted | Learnt | Told", end="")
    print(" | Node-hours, learnt | Told | Share of the saving |\n" + "|---" * 9 + "|")
    for path in given.files:
        pipelines = pipelines_of(read_runs(path))
        for factor in map(float, given.deadlines.split(",")):
            options = JobOptions(
                deadline=DeadlineRule(factor, GRACE),
                start=given.start,
                node_cores=given.node_cores,
                seed=given.seed,
            )
            scores = measure(pipelines, given.workflows, given.nights, options)
            learnt, told = (1 - each.node_hours / scores[0].node_hours for each in scores[1:])
            cells = [path.stem, f"{factor:g}x", str(scores[0].runs)]
            cells += [f"{each.on_time / each.runs:.1%}" for each in scores]
            cells += [f"{-learnt:+.1%}", f"{-told:+.1%}", f"{learnt / told:.0%}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
