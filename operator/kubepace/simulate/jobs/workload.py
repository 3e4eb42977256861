"""The conversion of a trace into the jobs and machines of a simulation.

A job is released when it really got its room, so the cluster's own queue is kept, and counts
against its deadline. An SWF job has a task of one core for each processor. A service, or a task
that was not seen to end, stays on its machine and is cut to the period of the jobs.

The machines are those of the options, or else the most that the trace shows at once. A trace that
names none, or fewer cores than its tasks held, gets enough. A task table never names any.
With `--first`, only as many are kept as the remaining jobs need.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import PurePath
from statistics import fmean

from kubepace.api.powerpool import MAX_MACHINES
from kubepace.deadlinejob.adoption.policy.deadline import SCHEDULED_JOB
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
from kubepace.trace.model import CONTROL_PLANE, FINISHED, SERVICE, Agent, Task
from kubepace.trace.reader import Trace
from kubepace.trace.swf import SwfLog
from kubepace.trace.task_table import TableTask, TaskTable

_Hosts = tuple[tuple[Host, ...], str]
"""Machines, and a phrase that says where they are from."""

_USUAL_CORES = 4
_BATCH_NODE = Size(48 * MILLI, 192 * 1024 * KIB_PER_MIB)
"""The node for a task table, unless a task needs more."""
# A task holds its room while it starts. Any longer wait after its launch is taken as queueing.
_LONGEST_STARTUP = 30.0
_LEFT_OUT = "Later jobs left out by --first"
_MAX_JOBS = 1_000_000
_MAX_SPAN = 20 * 365 * DAY


def workload_of(trace: Trace | SwfLog | TaskTable, options: JobOptions) -> Workload:
    """Build the workload, with notes on what was left out."""
    notes: Counter[str] = Counter()
    if isinstance(trace, SwfLog):
        jobs = _from_swf(trace, options, notes)
        hosts, source = _hosts_of_swf(trace, jobs, options)
    elif isinstance(trace, TaskTable):
        size = _node_for(trace, options)
        jobs = _from_table(trace, size, options, notes)
        hosts, source = _choose_hosts((), jobs, options, "", size)
    else:
        trace = _on_workers(_since_recording(trace, notes), notes)
        jobs = _from_tasks(trace, options, notes)
        hosts, source = _hosts_of_agents(trace.agents, jobs, options)
    if notes[_LEFT_OUT] and not options.nodes and len(fewer := _needed(hosts, jobs)) < len(hosts):
        hosts, source = fewer, "enough for the jobs that --first kept"
    notes["Tasks that used more than they asked for, and so hold more when paced"] = sum(
        job.kind is JobKind.FINISHED and job.use * MILLI > 1.05 * job.size.cpu for job in jobs
    )
    lines = tuple(f"{what}: {count:,}." for what, count in notes.items() if count)
    name, is_table = PurePath(trace.name).name, isinstance(trace, TaskTable)
    return Workload(name, tuple(jobs), hosts, source, lines, is_table)


def _first_jobs(
    jobs: Iterable[Job], name: str, options: JobOptions, notes: Counter[str]
) -> list[Job]:
    ordered = sorted(jobs, key=lambda job: job.released)
    kept = ordered[: options.first]
    notes[_LEFT_OUT] = len(ordered) - len(kept)
    if len(kept) > _MAX_JOBS:
        raise InputError(f"{name} has over {_MAX_JOBS:,} jobs. Replay fewer with --first.")
    if kept and max(job.ended for job in kept) - kept[0].submitted > _MAX_SPAN:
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
            size=_size_of(1, (job.kilobytes or 0) / KIB_PER_MIB),
            use=min(_use(job.cpu_seconds, job.run_time, options.cpu_use), 1.0),
            queued=job.wait or 0.0,
            kind=JobKind.FAILED if job.has_failed else JobKind.FINISHED,
            is_measured=job.cpu_seconds is not None,
            name=job.number,
        )
        for job in log.jobs
    )
    return _first_jobs(jobs, log.name, options, notes)


def _node_for(table: TaskTable, options: JobOptions) -> Size:
    sizes = [_BATCH_NODE, *(_size_of(math.ceil(task.cpu), task.memory) for task in table.tasks)]
    given = _size_of(options.node_cores or max(s.cpu for s in sizes) / MILLI, options.node_memory)
    return Size(given.cpu, given.memory or max(size.memory or 0 for size in sizes))


def _from_table(
    table: TaskTable, node: Size, options: JobOptions, notes: Counter[str]
) -> list[Job]:
    notes.update(table.notes)
    jobs: list[Job] = []
    for task in table.tasks:
        asked = _size_of(task.cpu, task.memory)
        size = Size(min(asked.cpu, node.cpu), asked.memory and min(asked.memory, node.memory or 0))
        notes["Tasks cut to the size of a node, with the same run time"] += size != asked
        ready = max([task.submitted, *(jobs[parent].ended for parent in task.after)])
        jobs.append(_table_job(task, size, ready, options))
    kept = _first_jobs(jobs, table.name, options, notes)
    # A parent is released before its child, so it is kept whenever the child is.
    numbers = {id(job): number for number, job in enumerate(kept)}
    return [replace(job, after=tuple(numbers[id(jobs[at])] for at in job.after)) for job in kept]


def _table_job(task: TableTask, size: Size, ready: float, options: JobOptions) -> Job:
    cores, peak = size.cpu / MILLI, _size_of(0, task.peak_memory).memory
    uses = [min(max(use, 1 / MILLI), cores) for use in task.use or [cores * options.cpu_use]]
    return Job(
        submitted=task.submitted,
        run_time=task.run_time,
        size=size,
        use=min(fmean(uses), cores),
        queued=ready - task.submitted,
        kind=JobKind.FAILED if task.has_failed else JobKind.FINISHED,
        is_measured=bool(task.use),
        name=task.name,
        phases=tuple(uses) if len(set(uses)) > 1 else (),
        peak_memory=peak and size.memory and min(peak, size.memory),
        key=task.key,
        workflow=task.workflow,
        after=task.after,
        workload=task.key,
        due=task.due,
    )


def _use(cpu_seconds: float | None, seconds: float, assumed: float) -> float:
    return max(assumed if cpu_seconds is None else cpu_seconds / seconds, 1 / MILLI)


def _since_recording(trace: Trace, notes: Counter[str]) -> Trace:
    """Drop what ended before a recording. A cluster keeps few old pods, so that time looks idle."""
    if (since := trace.time_recording_started) is None:
        return trace
    kept = tuple(t for t in trace.tasks if t.time_ended is None or t.time_ended >= since)
    if not any(task.is_complete and task.kind != SERVICE for task in kept):
        return trace
    notes["Tasks left out, since they ended before the recording"] = len(trace.tasks) - len(kept)
    return replace(trace, tasks=kept)


def _on_workers(trace: Trace, notes: Counter[str]) -> Trace:
    """Leave out the control plane, and the room that DaemonSets hold, if the tasks still fit."""
    control_plane = {agent.slave_id for agent in trace.agents if agent.kind == CONTROL_PLANE}
    workers = tuple(_less_reserved(a) for a in trace.agents if a.slave_id not in control_plane)
    tasks = tuple(t for t in trace.tasks if t.kind != SERVICE or t.slave_id not in control_plane)
    rooms = {_size_of(agent.cpus, agent.mem) for agent in workers if agent.cpus}
    needs = {_size_of(t.cpus, t.mem) for t in tasks if t.cpus is not None and t.time_started}
    if not all(any(room.holds(need) for room in rooms) for need in needs):
        return trace
    notes["Control-plane nodes left out, with their services"] = len(control_plane)
    return replace(trace, tasks=tasks, agents=workers)


def _less_reserved(agent: Agent) -> Agent:
    cpus = agent.cpus and max(agent.cpus - (agent.cpus_reserved or 0), 0)
    mem = agent.mem and max(agent.mem - (agent.mem_reserved or 0), 1)
    return replace(agent, cpus=cpus, mem=mem)


def _from_tasks(trace: Trace, options: JobOptions, notes: Counter[str]) -> list[Job]:
    times = (time for task in trace.tasks for time in (task.time_started, task.time_ended))
    last = max((time for time in times if time is not None), default=0.0)
    ended, long_running = [], []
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
        elif task.kind == SERVICE or task.time_ended is None:
            long_running.append(_job(task, task.time_started, end, JobKind.LONG_RUNNING, options))
        else:
            # A pod with no request can never be resized.
            kind = JobKind.FINISHED if task.terminated == FINISHED and task.cpus else JobKind.FAILED
            ended.append(_job(task, task.time_started, end, kind, options))
    jobs = _first_jobs(ended, trace.name, options, notes)
    if not jobs:
        why = "".join(f" {what}: {count:,}." for what, count in notes.items() if count)
        raise InputError(
            f"{trace.name} has no job with a start, an end and a known size.{why}"
            " Record a longer period with `kubepace trace`."
        )
    since, until = jobs[0].released, max(job.ended for job in jobs)
    cut = [
        replace(job, submitted=start, run_time=min(job.ended, until) - start)
        for job in long_running
        if (start := max(job.submitted, since)) < min(job.ended, until)
    ]
    outside = len(long_running) - len(cut)
    notes["Services and unfinished tasks left out, outside the jobs' time"] = outside
    return sorted([*cut, *jobs], key=lambda job: job.released)


def _job(task: Task, start: float, end: float, kind: JobKind, options: JobOptions) -> Job:
    is_long_running, submitted = kind is JobKind.LONG_RUNNING, task.time_submitted
    submitted = start if is_long_running or submitted is None else min(submitted, start)
    startup, cores = min(start - submitted, _LONGEST_STARTUP), task.cpus or 0.0
    if task.cpu_seconds_held:
        cores = task.cpu_seconds_held / (end - start + startup)
    return Job(
        submitted=submitted,
        run_time=end - start,
        size=_size_of(cores, task.mem),
        use=_use(task.cpu_seconds, end - start, cores * options.cpu_use),
        queued=start - submitted - startup,
        startup=startup,
        kind=kind,
        is_measured=task.cpu_seconds is not None,
        name=task.task_id,
        home=task.slave_id if is_long_running else None,
        workload=_workload_of(task),
        due=task.time_due,
    )


def _workload_of(task: Task) -> str:
    """Name the recurring work of a task, or else its namespace or framework."""
    if scheduled := SCHEDULED_JOB.fullmatch(task.job_id or ""):
        return f"{task.framework_id}/cronjob/{scheduled[1]}"
    return f"{task.framework_id}/workflow/{task.workflow}" if task.workflow else task.framework_id


def _size_of(cores: float, mebibytes: float | None) -> Size:
    return Size(max(round(cores * MILLI), 1), round((mebibytes or 0) * KIB_PER_MIB) or None)


def _hosts_of_swf(log: SwfLog, jobs: Sequence[Job], options: JobOptions) -> _Hosts:
    if not (processors := log.processors or log.nodes):
        return _choose_hosts((), jobs, options, "")
    cores = math.ceil(processors / min(log.nodes or processors, MAX_MACHINES))
    hosts = (Host(Size(cores * MILLI)),) * math.ceil(processors / cores)
    return _choose_hosts(hosts, jobs, options, "which hold the processors in the log's header")


def _hosts_of_agents(agents: Sequence[Agent], jobs: Sequence[Job], options: JobOptions) -> _Hosts:
    stays = [agent for agent in agents if agent.cpus]
    spans = ((a.time_started, a.time_ended, _size_of(a.cpus or 0, None).cpu) for a in stays)
    when, offered = _peak(spans)
    hosts = tuple(
        Host(_size_of(agent.cpus or 0, agent.mem), agent.slave_id)
        for agent in stays
        if agent.time_started <= when and (agent.time_ended is None or when < agent.time_ended)
    )
    source = "which is the most that the trace shows at once"
    # A log that begins late names only some of the agents. Means of resized pods may overlap.
    _, held = _peak((job.released, job.ended, job.size.cpu * job.width) for job in jobs)
    if hosts and held > offered and not options.nodes:
        largest = max((host.size for host in hosts), key=lambda size: size.cpu)
        more = min(math.ceil((held - offered) / largest.cpu), MAX_MACHINES)
        hosts += (Host(largest),) * more
        source += f", plus {more} to hold its tasks"
    return _choose_hosts(hosts, jobs, options, source)


def _peak(spans: Iterable[tuple[float, float | None, int]]) -> tuple[float, int]:
    changes: list[tuple[float, int]] = []
    for since, until, amount in spans:
        changes += [(since, amount), (math.inf if until is None else until, -amount)]
    level, best = 0, (0.0, 0)
    for time, amount in sorted(changes):
        level += amount
        best = (time, level) if level > best[1] else best
    return best


def _choose_hosts(
    known: tuple[Host, ...],
    jobs: Sequence[Job],
    options: JobOptions,
    source: str,
    usual: Size | None = None,
) -> _Hosts:
    hosts = known
    if not known or options.nodes or options.node_cores or options.node_memory:
        widest = max(_USUAL_CORES, math.ceil(max(job.size.cpu for job in jobs) / MILLI)) * MILLI
        sizes = (host.size for host in known)
        like = max(sizes, key=lambda size: size.cpu, default=usual or Size(widest))
        given = _size_of(options.node_cores or like.cpu / MILLI, options.node_memory)
        size = Size(given.cpu, given.memory or like.memory)
        _check_fit(jobs, [size] * MAX_MACHINES)
        count, source = options.nodes, "as the options say"
        if not count and known:
            count = math.ceil(sum(host.size.cpu for host in known) / size.cpu)
            source = "which hold the cores of the trace's machines"
        elif not count:
            count = _machines_needed(jobs, size)
            source = "enough for the jobs, since the trace names none"
        hosts = (Host(size),) * min(count, MAX_MACHINES + 1)
    if len(hosts) > MAX_MACHINES:
        advice = "make them larger with --node-cores"
        raise InputError(f"This takes over {MAX_MACHINES:,} machines; {advice}")
    _check_fit(jobs, [host.size for host in hosts])
    return hosts, source


def _needed(hosts: tuple[Host, ...], jobs: Sequence[Job]) -> tuple[Host, ...]:
    """Return as many of the largest machines as the jobs need, and those that a service is on."""
    by_size = sorted(range(len(hosts)), key=lambda at: -hosts[at].size.cpu)
    kept = set(by_size[: _machines_needed(jobs, hosts[by_size[0]].size)])
    homes = {job.home for job in jobs if job.home}
    fewer = tuple(host for at, host in enumerate(hosts) if at in kept or host.source in homes)
    rooms = (sum(host.size.holds(job.size) for host in fewer) >= job.width for job in jobs)
    return fewer if all(rooms) else hosts


def _machines_needed(jobs: Sequence[Job], size: Size) -> int:
    """Count the machines that first fit takes, if no job is to wait."""
    nodes: list[Node] = []
    running: list[tuple[float, int, int, int, Size]] = []
    for number, job in enumerate(jobs):
        while running and running[0][0] <= job.released:
            _, at, count, _, task = heapq.heappop(running)
            nodes[at].take(task, -count)
        left, at = job.width, 0
        while left and at <= MAX_MACHINES:
            if at == len(nodes):
                nodes.append(Node("", size, size.cpu, 0.0))
            if count := min(left, nodes[at].holds(job.size)):
                nodes[at].take(job.size, count)
                heapq.heappush(running, (job.ended, at, count, number, job.size))
            left, at = left - count, at + 1
    return len(nodes)


def _check_fit(jobs: Sequence[Job], sizes: Sequence[Size]) -> None:
    kinds = Counter(sizes)
    for job in jobs:
        room = sum(size.holds(job.size) * count for size, count in kinds.items())
        if not room:
            largest = max(kinds, key=lambda size: size.cpu)
            raise InputError(
                f"Task {job.name!r:.80} needs {job.size.describe()}, which fits no machine: the"
                f" largest has {largest.describe()}. Set --node-cores or --node-memory."
            )
        if room < job.width:
            raise InputError(
                f"Job {job.name!r:.80} has {job.width} tasks that must run together, and the"
                f" machines hold {room}. Raise --nodes or --node-cores."
            )
