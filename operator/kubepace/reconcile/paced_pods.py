"""What DeadlineJobs and PowerPools tell each other, so that pacing costs no energy."""

from collections.abc import Mapping

from kubepace.common.subscriptions import Subscriber, Topic


class PacedPodIndex:
    """What a resource says here stands for as long as it says it in each look."""

    def __init__(self) -> None:
        self._jobs: dict[Subscriber, tuple[Topic, Mapping[str, str]]] = {}
        self._pools: dict[Subscriber, tuple[Topic, frozenset[str]]] = {}

    def paced(self) -> frozenset[str]:
        """The UIDs of the pods whose CPU a DeadlineJob sets."""
        return frozenset(uid for _, pods in self._jobs.values() for uid in pods)

    def hurry(self, subscriber: Subscriber, nodes: frozenset[str]) -> None:
        """A pool names the nodes that paced jobs alone keep awake."""
        before = self._hurried()
        topic, _ = self._pools.get(subscriber) or (Topic(lambda: self._withdraw(subscriber)), None)
        self._pools[subscriber] = topic, nodes
        subscriber.read(topic)
        self._wake_jobs_on(before ^ self._hurried())

    def pace(self, subscriber: Subscriber, pods: Mapping[str, str]) -> frozenset[str]:
        """A job names the node of each pod that it paces, and learns which nodes are hurried."""
        if not pods:
            return frozenset()
        topic, _ = self._jobs.get(subscriber) or (Topic(lambda: self._forget(subscriber)), None)
        self._jobs[subscriber] = topic, pods
        subscriber.read(topic)
        return self._hurried()

    def _hurried(self) -> frozenset[str]:
        return frozenset().union(*(nodes for _, nodes in self._pools.values()))

    def _withdraw(self, pool: Subscriber) -> None:
        _, nodes = self._pools.pop(pool)
        self._wake_jobs_on(nodes - self._hurried())

    def _forget(self, job: Subscriber) -> None:
        del self._jobs[job]

    def _wake_jobs_on(self, nodes: frozenset[str]) -> None:
        if not nodes:
            return
        for topic, pods in self._jobs.values():
            if not nodes.isdisjoint(pods.values()):
                topic.publish()
