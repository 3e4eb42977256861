"""The work that waits in Slurm's queue, and the nodes that each job may run on.

A job is demand only if Slurm gives a lack of nodes as its reason, or if it waits for nothing but
its begin time. A reservation is demand for its nodes from its start to its end.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, reduce
from operator import or_

from kubepace.plugins import WaitingWork
from kubepace.powerpool.managers.slurm.replies import (
    MIB,
    Job,
    Node,
    Reservation,
    count_tasks,
    expand_hosts,
    read_gres,
)

# A job has the reason None until the scheduler has first looked at it.
_LACKS_NODES = ("Resources", "Priority", "ReqNodeNotAvail", "NodeDown", "None", "BeginTime")
# No work will run in a reservation for maintenance, or in one whose start moves with the clock.
_UNUSED = frozenset(("MAINT", "TIME_FLOAT"))


class Queue:
    """One reading of Slurm's jobs, with what decides where they can run."""

    def __init__(
        self,
        nodes: Sequence[Node],
        reservations: Sequence[Reservation],
        config: Mapping[str, str],
        open_partitions: Set[str],
        now: float,
    ) -> None:
        self._reservations, self._now = reservations, now
        self._is_linear = config.get("SelectType") == "select/linear"
        self._counts_memory = "MEMORY" in config.get("SelectTypeParameters", "")
        self._all = frozenset(node.name for node in nodes)
        self._in_partition: defaultdict[str, set[str]] = defaultdict(set)
        self._with_feature: defaultdict[str, set[str]] = defaultdict(set)
        self._resources = {node.name: node.resources for node in nodes}
        for node in nodes:
            for partition in open_partitions & set(node.partitions):
                self._in_partition[partition].add(node.name)
            for feature in node.features:
                self._with_feature[feature].add(node.name)
        # Most jobs of a long queue ask for the same nodes.
        self._allowed, self._largest = cache(self._find_allowed), cache(self._find_largest)

    def waiting(self, jobs: Sequence[Job]) -> Iterator[WaitingWork]:
        started = Counter(job.array_job_id for job in jobs if "RUNNING" in job.job_state)
        for job in sorted(filter(_is_demand, jobs), key=lambda job: (-job.priority, job.job_id)):
            copies = count_tasks(job.array_task_string)
            if job.array_max_tasks:
                copies = min(copies, job.array_max_tasks - started[job.array_job_id])
            if copies > 0 and (work := self._work(job, copies)):
                yield from _split(work, set(expand_hosts(job.required_nodes)))
        for each in self._reservations:
            # Each node has an entry, so that it is woken even if another cannot be.
            for node in sorted(each.nodes) if _UNUSED.isdisjoint(each.flags) else ():
                yield WaitingWork(
                    name=each.name,
                    kind="reservation",
                    resources={},
                    waiting_since=each.start,
                    nodes=frozenset([node]),
                    starts_at=each.start,
                )

    def _work(self, job: Job, copies: int) -> WaitingWork | None:
        """Returns None for an oversized job, which Slurm points out only after its begin time."""
        fewest = int(found[1]) if (found := re.search(r"\bnode=(\d+)", job.tres_req_str)) else 1
        begins = job.eligible_time if job.eligible_time > self._now else None
        allowed = self._nodes_for(job, fewest, begins or self._now)
        per_job, per_task = read_gres(job.tres_per_job), read_gres(job.tres_per_task)
        total = {name: n * (job.tasks or fewest) for name, n in per_task.items()} | per_job
        total["cpu"] = max(job.cpus, job.tasks, fewest)
        per_node = read_gres(job.tres_per_node) + read_gres(job.tres_per_socket)
        is_bound = bool(fewest > 1 or job.tasks_per_node or per_job or per_node)
        if self._counts_memory:
            total["memory"] = job.memory_per_cpu * total["cpu"] * MIB
            per_node["memory"] = job.memory_per_node * MIB
        largest = self._largest(allowed)
        needed = [math.ceil(amount / (largest[name] or 1)) for name, amount in total.items()]
        nodes = max(1, fewest, *needed, math.ceil(job.tasks / (job.tasks_per_node or math.inf)))
        if nodes > min(len(allowed), job.max_nodes or nodes):
            return None
        total |= {name: amount * nodes for name, amount in (+per_node).items()}
        has_all_memory = self._counts_memory and not (total["memory"] or job.memory_per_tres)
        is_exclusive = self._is_linear or has_all_memory or "none" in job.shared
        # If nothing binds its tasks to a count of nodes, they go wherever there is room.
        is_loose = job.tasks > 1 and job.max_nodes != 1 and not (is_bound or is_exclusive)
        tasks = job.tasks if is_loose else nodes
        return WaitingWork(
            name=str(job.job_id),
            resources={name: max(amount // tasks, 1) for name, amount in total.items() if amount},
            waiting_since=max(job.submit_time, job.eligible_time),
            tasks=tasks,
            copies=copies,
            one_per_node=not is_loose,
            is_exclusive=is_exclusive,
            nodes=allowed,
            starts_at=begins,
        )

    def _nodes_for(self, job: Job, nodes: int, start: float) -> frozenset[str]:
        end = start + 60 * job.time_limit if job.time_limit else math.inf
        own = tuple(each for each in self._reservations if each.name in job.resv_name)
        others = tuple(
            each
            for each in self._reservations
            if not (own or each.is_partial) and each.start < end and start < each.end
        )
        features = job.features
        if counts := re.findall(r"\*(\d+)", features):
            # In `[a*2&b*4]` a node needs one of the features, and nodes beyond those six need none.
            either = re.sub(r"\*\d+", "", features).replace("&", "|")
            features = either if sum(map(int, counts)) >= nodes else ""
        return self._allowed(tuple(job.partition), features, job.excluded_nodes, own, others)

    def _find_allowed(
        self,
        partitions: tuple[str, ...],
        features: str,
        excluded: str,
        own: tuple[Reservation, ...],
        others: tuple[Reservation, ...],
    ) -> frozenset[str]:
        names = set[str]().union(*(self._in_partition[each] for each in partitions))
        names &= self._matching(iter(re.findall(r"[^&|,()\[\]]+|.", features)))
        if own and all(each.nodes and "FLEX" not in each.flags for each in own):
            names &= frozenset[str]().union(*(each.nodes for each in own))
        return frozenset(names.difference(expand_hosts(excluded), *(each.nodes for each in others)))

    def _find_largest(self, names: frozenset[str]) -> Counter[str]:
        """Returns the most that any one of the nodes has of each resource."""
        return reduce(or_, (self._resources[name] for name in names), Counter[str]())

    def _matching(self, tokens: Iterator[str]) -> frozenset[str]:
        """Evaluates `--constraint` from left to right, as Slurm does."""
        found, joins = self._all, False
        for token in tokens:
            if token in ")]":
                break
            if token in "&,|":
                joins = token == "|"
            else:
                nodes = self._matching(tokens) if token in "([" else self._with_feature[token]
                found = found | nodes if joins else found & nodes
        return found


def _split(work: WaitingWork, required: Set[str]) -> Iterator[WaitingWork]:
    """Gives the nodes of `--nodelist` their tasks, and the other nodes any that are left."""
    allowed = work.nodes or frozenset()
    if not required:
        yield work
    elif len(required) >= work.tasks or not work.one_per_node:
        yield replace(work, nodes=allowed & required)
    else:
        yield replace(work, tasks=len(required), nodes=allowed & required)
        yield replace(work, tasks=work.tasks - len(required), nodes=allowed - required)


def _is_demand(job: Job) -> bool:
    is_free = job.priority > 0 and not job.dependency
    return "PENDING" in job.job_state and job.state_reason in _LACKS_NODES and is_free
