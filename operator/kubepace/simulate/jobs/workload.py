"""MERGED: Turns a trace into jobs and machines, and says what it left out.

The machines of a replay: the options', else the trace's, else as many as it takes.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath

from kubepace.api.powerpool import MAX_MACHINES
from kubepace.simulate.jobs.cluster import Node
from kubepace.simulate.jobs.model import (
    DAY,
    KIB_PER_MIB,
    MILLI,
    Host,
    Job,
    JobKind,
    JobOptions,
    Size,
    Workload,
)
from kubepace.trace.input_files import InputError
from kubepace.trace.model import CONTROL_PLANE, FINISHED, Agent, Task
from kubepace.trace.reader import Trace
from kubepace.trace.swf import SwfLog

USUAL_CORES = 4
Hosts = tuple[tuple[Host, ...], str]
"""With where they are from."""


def size_of(cores: float, mebibytes: float | None) -> Size:
    return Size(max(round(cores * MILLI), 1), round((mebibytes or 0) * KIB_PER_MIB) or None)


def hosts_of_swf(log: SwfLog, jobs: Sequence[Job], options: JobOptions) -> Hosts:
    if not (processors := log.processors or log.nodes):
        return _chosen((), jobs, options, "")
    cores = math.ceil(processors / min(log.nodes or processors, MAX_MACHINES))
    hosts = (Host(Size(cores * MILLI)),) * math.ceil(processors / cores)
    return _chosen(hosts, jobs, options, "which hold the processors in the log's header")


def hosts_of_agents(agents: Sequence[Agent], jobs: Sequence[Job], options: JobOptions) -> Hosts:
    stays = [agent for agent in agents if agent.cpus]
    spans = ((a.time_started, a.time_ended, size_of(a.cpus or 0, None).cpu) for a in stays)
    when, offered = _peak(spans)
    hosts = tuple(
        Host(size_of(agent.cpus or 0, agent.mem), agent.slave_id)
        for agent in stays
        if agent.time_started <= when and (agent.time_ended is None or when < agent.time_ended)
    )
    source = "the most that the trace shows at once"
    # A log that begins late names only some of the agents. Means of resized pods may overlap.
    _, held = _peak((job.released, job.ended, job.size.cpu * job.width) for job in jobs)
    if hosts and held > offered and not options.nodes:
        largest = max((host.size for host in hosts), key=lambda size: size.cpu)
        more = min(math.ceil((held - offered) / largest.cpu), MAX_MACHINES)
        hosts += (Host(largest),) * more
        source += f" and {more} more, since its tasks held more than those have"
    return _chosen(hosts, jobs, options, source)


def _peak(spans: Iterable[tuple[float, float | None, int]]) -> tuple[float, int]:
    changes: list[tuple[float, int]] = []
    for since, until, amount in spans:
        changes += [(since, amount), (math.inf if until is None else until, -amount)]
    level, best = 0, (0.0, 0)
    for time, amount in sorted(changes):
        level += amount
        best = (time, level) if level > best[1] else best
    return best


def _chosen(
    known: tuple[Host, ...], jobs: Sequence[Job], options: JobOptions, source: str
) -> Hosts:
    hosts = known
    if not known or options.nodes or options.node_cores or options.node_memory:
        widest = max(USUAL_CORES, math.ceil(max(job.size.cpu for job in jobs) / MILLI)) * MILLI
        like = max((host.size for host in known), key=lambda size: size.cpu, default=Size(widest))
        given = size_of(options.node_cores or like.cpu / MILLI, options.node_memory)
        size = Size(given.cpu, given.memory or like.memory)
        _check_fit(jobs, [size] * MAX_MACHINES)
        count, source = options.nodes, "as the options say"
        if not count and known:
            count = math.ceil(sum(host.size.cpu for host in known) / size.cpu)
            source = "which hold the cores of the trace's machines"
        elif not count:
            count, source = _enough(jobs, size), "enough for the jobs, since the trace names none"
        hosts = (Host(size),) * min(count, MAX_MACHINES + 1)
    if len(hosts) > MAX_MACHINES:
        raise InputError(
            f"A pool has at most {MAX_MACHINES} machines, and this would take more."
            " Make them larger with --node-cores."
        )
    _check_fit(jobs, [host.size for host in hosts])
    return hosts, source


def _enough(jobs: Sequence[Job], size: Size) -> int:
    """How many machines first fit takes, if no job is to wait."""
    nodes: list[Node] = []
    running: list[tuple[float, int, int, int]] = []
    for job in jobs:
        while running and running[0][0] <= job.released:
            _, at, cpu, memory = heapq.heappop(running)
            nodes[at].free_cpu += cpu
            nodes[at].used_memory -= memory
        left, at = job.width, 0
        while left and at <= MAX_MACHINES:
            if at == len(nodes):
                nodes.append(Node("", size, size.cpu, 0.0))
            if count := min(left, nodes[at].holds(job.size)):
                cpu, memory = count * job.size.cpu, count * (job.size.memory or 0)
                nodes[at].free_cpu -= cpu
                nodes[at].used_memory += memory
                heapq.heappush(running, (job.ended, at, cpu, memory))
            left, at = left - count, at + 1
    return len(nodes)


def _check_fit(jobs: Sequence[Job], sizes: Sequence[Size]) -> None:
    kinds = Counter(sizes)
    for job in jobs:
        room = sum(size.holds(job.size) * count for size, count in kinds.items())
        if not room:
            largest = max(kinds, key=lambda size: size.cpu)
            raise InputError(
                f"Task {job.name!r:.80} needs {describe(job.size)}, which fits no machine: the"
                f" largest has {describe(largest)}. Set --node-cores or --node-memory."
            )
        if room < job.width:
            raise InputError(
                f"Job {job.name!r:.80} has {job.width} tasks that must run together, and the"
                f" machines hold {room}. Raise --nodes or --node-cores."
            )


def describe(size: Size) -> str:
    cores = f"{size.cpu / MILLI:g} {'core' if size.cpu == MILLI else 'cores'}"
    return f"{cores} and {size.memory / KIB_PER_MIB:,.0f} MiB" if size.memory else cores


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
        job.kind is JobKind.FINISHED and job.use * MILLI > 1.05 * job.size.cpu for job in jobs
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
            kind=JobKind.FAILED if job.has_failed else JobKind.FINISHED,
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
            standing.append(_job(task, task.time_started, end, JobKind.STANDING, options))
        else:
            # A pod with no request can never be resized.
            kind = JobKind.FINISHED if task.terminated == FINISHED and task.cpus else JobKind.FAILED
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


def _job(task: Task, start: float, end: float, kind: JobKind, options: JobOptions) -> Job:
    is_standing, submitted = kind is JobKind.STANDING, task.time_submitted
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
