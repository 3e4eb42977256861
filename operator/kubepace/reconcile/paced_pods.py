"""The index of paced pods, which DeadlineJobs and PowerPools share.

A job that runs slowly could keep a machine awake and so cost energy. Jobs publish which pods they
pace, pools publish the nodes that only such pods keep awake, and the jobs on those nodes run at
their maximum.
"""

from collections.abc import Mapping

from kubepace.common.subscriptions import Subscriber, Topic


class PacedPodIndex:
    """What jobs and pools have published. An entry lasts while each reconcile repeats it."""

    def __init__(self) -> None:
        self._jobs: dict[Subscriber, tuple[Topic, Mapping[str, str]]] = {}
        self._pools: dict[Subscriber, tuple[Topic, frozenset[str]]] = {}

    def paced(self) -> frozenset[str]:
        """The UIDs of the pods whose CPU a DeadlineJob sets."""
        return frozenset(uid for _, pods in self._jobs.values() for uid in pods)

    def run_at_max(self, subscriber: Subscriber, nodes: frozenset[str]) -> None:
        """Publishes the nodes of a pool that only paced pods keep awake."""
        before = self._run_at_max_nodes()
        topic, _ = self._pools.get(subscriber) or (Topic(lambda: self._withdraw(subscriber)), None)
        self._pools[subscriber] = topic, nodes
        subscriber.read(topic)
        self._wake_jobs_on(before ^ self._run_at_max_nodes())

    def pace(self, subscriber: Subscriber, pods: Mapping[str, str]) -> frozenset[str]:
        """Publishes the node of each pod that a job paces. Returns the nodes to run at max on."""
        if not pods:
            return frozenset()
        topic, _ = self._jobs.get(subscriber) or (Topic(lambda: self._jobs.pop(subscriber)), None)
        self._jobs[subscriber] = topic, pods
        subscriber.read(topic)
        return self._run_at_max_nodes()

    def _run_at_max_nodes(self) -> frozenset[str]:
        return frozenset().union(*(nodes for _, nodes in self._pools.values()))

    def _withdraw(self, pool: Subscriber) -> None:
        _, nodes = self._pools.pop(pool)
        self._wake_jobs_on(nodes - self._run_at_max_nodes())

    def _wake_jobs_on(self, nodes: frozenset[str]) -> None:
        if not nodes:
            return
        for topic, pods in self._jobs.values():
            if not nodes.isdisjoint(pods.values()):
                topic.publish()
