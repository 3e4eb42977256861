"""Turns a trace into jobs and machines, and says what it left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath

from kubepace.replay.errors import InputError
from kubepace.replay.jobs.hosts import hosts_of_agents, hosts_of_swf, size_of
from kubepace.replay.jobs.model import DAY, KIB_PER_MIB, MILLI, Job, Kind, Workload
from kubepace.replay.jobs.options import JobOptions
from kubepace.replay.traces.model import CONTROL_PLANE, FINISHED, Agent, Task
from kubepace.replay.traces.reader_json import Trace
from kubepace.replay.traces.swf import SwfLog

# A task holds its room from its launch, but a longer wait than this was for room, not in it.
LONGEST_STARTUP = 30.0
LEAST_USE = 1 / MILLI
MAX_JOBS = 1_000_000
MAX_SPAN = 20 * 365 * DAY


def workload_of(trace: Trace | SwfLog, options: JobOptions) -> Workload:
    notes: Counter[str] = Counter()
    if isinstance(trace, SwfLog):
        jobs = _from_swf(trace, options, notes)
        hosts, source = hosts_of_swf(trace, jobs, options)
    else:
        trace = _on_workers(_as_recorded(trace, notes), notes)
        jobs = _from_tasks(trace, options, notes)
        hosts, source = hosts_of_agents(trace.agents, jobs, options)
    notes["Tasks that used more than they asked for, and so hold more when paced"] = sum(
        job.kind is Kind.FINISHED and job.use * MILLI > 1.05 * job.size.cpu for job in jobs
    )
    said = tuple(f"{what}: {count:,}." for what, count in notes.items() if count)
    return Workload(PurePath(trace.name).name, tuple(jobs), hosts, source, said)


def _first(jobs: Iterable[Job], name: str, options: JobOptions, notes: Counter[str]) -> list[Job]:
    ordered = sorted(jobs, key=lambda job: job.released)
    kept = ordered[: options.first]
    notes["Later jobs left out by --first"] = len(ordered) - len(kept)
    if len(kept) > MAX_JOBS:
        raise InputError(f"{name} has over {MAX_JOBS:,} jobs. Replay fewer with --first.")
    if kept and max(job.ended for job in kept) - kept[0].submitted > MAX_SPAN:
        raise InputError(f"{name} spans over 20 years, so some of its times must be wrong")
    return kept


def _from_swf(log: SwfLog, options: JobOptions, notes: Counter[str]) -> list[Job]:
    notes["Lines left out, with no run time or size, or for part of a job"] = log.left_out
    notes["Jobs with no recorded wait, taken to have started when submitted"] = sum(
        job.wait is None for job in log.jobs
    )
    jobs = (
        Job(
            submitted=job.submitted,
            run_time=job.run_time,
            width=job.processors,
            size=size_of(1, (job.kilobytes or 0) / KIB_PER_MIB),
            use=min(max(_or(job.cpu_seconds, job.run_time, options.cpu_use), LEAST_USE), 1.0),
            held_back=job.wait or 0.0,
            kind=Kind.FAILED if job.has_failed else Kind.FINISHED,
            is_measured=job.cpu_seconds is not None,
            name=job.number,
        )
        for job in log.jobs
    )
    return _first(jobs, log.name, options, notes)


def _or(cpu_seconds: float | None, seconds: float, assumed: float) -> float:
    return assumed if cpu_seconds is None else cpu_seconds / seconds


def _as_recorded(trace: Trace, notes: Counter[str]) -> Trace:
    """A cluster keeps only some of its old pods, so the time before a recording would look idle."""
    if (since := trace.time_recording_started) is None:
        return trace
    kept = tuple(
        task for task in trace.tasks if task.time_ended is None or task.time_ended >= since
    )
    if not any(task.is_complete and task.kind != "service" for task in kept):
        return trace
    notes["Tasks left out, since they ended before the recording"] = len(trace.tasks) - len(kept)
    return replace(trace, tasks=kept)


def _on_workers(trace: Trace, notes: Counter[str]) -> Trace:
    """Leaves out the control plane, and the room that DaemonSets hold, if the tasks still fit."""
    closed = {agent.slave_id for agent in trace.agents if agent.kind == CONTROL_PLANE}
    workers = tuple(_less_reserved(each) for each in trace.agents if each.slave_id not in closed)
    tasks = tuple(t for t in trace.tasks if t.kind != "service" or t.slave_id not in closed)
    rooms = {size_of(agent.cpus, agent.mem) for agent in workers if agent.cpus}
    needs = {size_of(t.cpus, t.mem) for t in tasks if t.cpus is not None and t.time_started}
    if not all(any(room.holds(need) for room in rooms) for need in needs):
        return trace
    notes["Control-plane nodes left out, with their services"] = len(closed)
    return replace(trace, tasks=tasks, agents=workers)


def _less_reserved(agent: Agent) -> Agent:
    return replace(
        agent,
        cpus=agent.cpus and max(agent.cpus - (agent.cpus_reserved or 0), 0),
        mem=agent.mem and max(agent.mem - (agent.mem_reserved or 0), 1),
    )


def _from_tasks(trace: Trace, options: JobOptions, notes: Counter[str]) -> list[Job]:
    times = (time for task in trace.tasks for time in (task.time_started, task.time_ended))
    last = max((time for time in times if time is not None), default=0.0)
    ended, standing = [], []
    for task in trace.tasks:
        end = last if task.time_ended is None else task.time_ended
        if task.cpus is None:
            notes["Tasks left out, since what they asked for is unknown"] += 1
        elif task.time_started is None:
            notes["Tasks left out, since they were not seen to start"] += 1
        elif end <= task.time_started and task.time_ended is None:
            notes["Tasks left out, since the trace ends as they start"] += 1
        elif end <= task.time_started:
            notes["Tasks left out, since they took no time"] += 1
        elif task.kind == "service" or task.time_ended is None:
            standing.append(_job(task, task.time_started, end, Kind.STANDING, options))
        else:
            # A pod with no request can never be resized.
            kind = Kind.FINISHED if task.terminated == FINISHED and task.cpus else Kind.FAILED
            ended.append(_job(task, task.time_started, end, kind, options))
    jobs = _first(ended, trace.name, options, notes)
    if not jobs:
        why = "".join(f" {what}: {count:,}." for what, count in notes.items() if count)
        raise InputError(
            f"{trace.name} has no job with a start, an end and a known size.{why}"
            " Record a longer period with `kubepace trace`."
        )
    since, until = jobs[0].released, max(job.ended for job in jobs)
    cut = [
        replace(job, submitted=start, run_time=min(job.ended, until) - start)
        for job in standing
        if (start := max(job.submitted, since)) < min(job.ended, until)
    ]
    outside = len(standing) - len(cut)
    notes["Services and unfinished tasks left out, outside the jobs' time"] = outside
    return sorted([*cut, *jobs], key=lambda job: job.released)


def _job(task: Task, start: float, end: float, kind: Kind, options: JobOptions) -> Job:
    is_standing, submitted = kind is Kind.STANDING, task.time_submitted
    submitted = start if is_standing or submitted is None else min(submitted, start)
    startup, cores = min(start - submitted, LONGEST_STARTUP), task.cpus or 0.0
    if task.cpu_seconds_held:
        cores = task.cpu_seconds_held / (end - start + startup)
    return Job(
        submitted=submitted,
        run_time=end - start,
        size=size_of(cores, task.mem),
        use=max(_or(task.cpu_seconds, end - start, cores * options.cpu_use), LEAST_USE),
        held_back=start - submitted - startup,
        startup=startup,
        kind=kind,
        is_measured=task.cpu_seconds is not None,
        name=task.task_id,
        home=task.slave_id if is_standing else None,
    )
