"""The work that waits in Slurm's queue, and the nodes that each job may run on.

A job is demand only if Slurm gives a lack of nodes as its reason, or if it waits for nothing but
its begin time. A reservation is demand for its nodes from its start to its end.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from kubepace.plugins import WaitingWork
from kubepace.powerpool.managers.slurm.replies import (
    Job,
    Node,
    count_tasks,
    expand_hosts,
    read_gres,
)

MIB = 2**20
# A job has the reason None until the scheduler has first looked at it.
_LACKS_NODES = ("Resources", "Priority", "ReqNodeNotAvail", "NodeDown", "None", "BeginTime")


@dataclass(frozen=True, slots=True)
class Reservation:
    """A reservation of nodes."""

    name: str
    start: int
    end: int
    nodes: frozenset[str]
    flags: frozenset[str]
    is_partial: bool
    """Whether it has only some cores of its nodes, so that other jobs may use the rest."""


class Queue:
    """One reading of Slurm's jobs, with what decides where they can run."""

    def __init__(
        self,
        nodes: Sequence[Node],
        reservations: Sequence[Reservation],
        config: Mapping[str, str],
        exclusive_partitions: frozenset[str],
        now: float,
    ) -> None:
        self._reservations, self._exclusive, self._now = reservations, exclusive_partitions, now
        self._is_linear = config.get("SelectType") == "select/linear"
        self._counts_memory = "MEMORY" in config.get("SelectTypeParameters", "")
        self._all = frozenset(node.name for node in nodes)
        self._in_partition: defaultdict[str, set[str]] = defaultdict(set)
        self._with_feature: defaultdict[str, set[str]] = defaultdict(set)
        for node in nodes:
            for partition in node.partitions:
                self._in_partition[partition].add(node.name)
            for feature in node.features:
                self._with_feature[feature].add(node.name)
        # Most jobs of a long queue ask for the same nodes.
        self._allowed = cache(self._find_allowed)

    def waiting(self, jobs: Sequence[Job]) -> Iterator[WaitingWork]:
        started = Counter(job.array_job_id for job in jobs if "RUNNING" in job.job_state)
        for job in sorted(filter(_is_demand, jobs), key=lambda job: (-job.priority, job.job_id)):
            copies = count_tasks(job.array_task_string)
            if job.array_max_tasks:
                copies = min(copies, job.array_max_tasks - started[job.array_job_id])
            if copies > 0:
                yield self._work(job, copies)
        for each in self._reservations:
            # Each node has an entry, so that it is woken even if another cannot be.
            for node in sorted(each.nodes) if "MAINT" not in each.flags else ():
                yield WaitingWork(
                    name=each.name,
                    kind="reservation",
                    resources={},
                    waiting_since=each.start,
                    nodes=frozenset([node]),
                    starts_at=each.start,
                )

    def _work(self, job: Job, copies: int) -> WaitingWork:
        nodes, cpus = max(job.node_count, 1), max(job.cpus, 1)
        has_all_memory = self._counts_memory and not (job.memory_per_cpu or job.memory_per_node)
        is_exclusive = (
            self._is_linear
            or has_all_memory
            or "none" in job.shared
            or self._exclusive.issuperset(job.partition)
        )
        gres = read_gres(job.tres_per_node) + read_gres(job.tres_per_socket)
        total = {name: amount * nodes for name, amount in gres.items()} | read_gres(
            job.tres_per_job
        )
        total |= {
            name: n * (job.tasks or nodes) for name, n in read_gres(job.tres_per_task).items()
        }
        # Without --nodes, Slurm guesses a count, and may spread the tasks over more nodes.
        is_loose = job.tasks > nodes and not (job.max_nodes or total or is_exclusive)
        tasks = job.tasks if is_loose else nodes
        memory = (job.memory_per_cpu * cpus or job.memory_per_node * nodes) * self._counts_memory
        total |= {"cpu": cpus, "memory": memory * MIB}
        begins = job.eligible_time if job.eligible_time > self._now else None
        return WaitingWork(
            name=str(job.job_id),
            resources={name: amount // tasks for name, amount in total.items()},
            waiting_since=min(max(job.submit_time, job.eligible_time), self._now),
            tasks=tasks,
            copies=copies,
            one_per_node=not is_loose,
            is_exclusive=is_exclusive,
            nodes=self._nodes_for(job, begins or self._now),
            starts_at=begins,
        )

    def _nodes_for(self, job: Job, start: float) -> frozenset[str]:
        end = start + 60 * job.time_limit if job.time_limit else float("inf")
        own = tuple(each for each in self._reservations if each.name in job.resv_name)
        others = tuple(
            each
            for each in self._reservations
            if not (own or each.is_partial) and each.start < end and start < each.end
        )
        required = job.required_nodes
        required = required if len(expand_hosts(required)) >= job.node_count else ""
        partitions = tuple(job.partition)
        return self._allowed(partitions, job.features, required, job.excluded_nodes, own, others)

    def _find_allowed(
        self,
        partitions: tuple[str, ...],
        features: str,
        required: str,
        excluded: str,
        own: tuple[Reservation, ...],
        others: tuple[Reservation, ...],
    ) -> frozenset[str]:
        names = set[str]().union(*(self._in_partition[each] for each in partitions))
        names &= self._matching(iter(re.findall(r"[^&|,!()\[\]]+|.", features)), "*" in features)
        names &= set(expand_hosts(required)) or names
        if own and all(each.nodes and "FLEX" not in each.flags for each in own):
            names &= frozenset[str]().union(*(each.nodes for each in own))
        return frozenset(names.difference(expand_hosts(excluded), *(each.nodes for each in others)))

    def _matching(self, tokens: Iterator[str], has_counts: bool) -> frozenset[str]:
        """Evaluates `--constraint` from left to right, as Slurm does.

        With counts, as in `[a*2&b*4]`, a node needs only one of the features.
        """
        found, joins, negates = self._all, False, False
        for token in tokens:
            if token in ")]":
                break
            if token in "&,|":
                joins = token == "|" or has_counts
            elif token == "!":
                negates = True
            else:
                if token in "([":
                    nodes = self._matching(tokens, has_counts and token == "[")
                elif token.startswith("*"):
                    continue
                else:
                    nodes = frozenset(self._with_feature[token.partition("*")[0]])
                nodes, negates = self._all - nodes if negates else nodes, False
                found = found | nodes if joins else found & nodes
        return found


def _is_demand(job: Job) -> bool:
    is_free = job.priority > 0 and not job.dependency
    return "PENDING" in job.job_state and job.state_reason in _LACKS_NODES and is_free
