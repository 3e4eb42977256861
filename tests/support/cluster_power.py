"""The cluster adapters of node power, used as a pool's controller uses them."""

import time
from contextlib import asynccontextmanager

from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.powerpool.actor import NodeActor
from kubepace.powerpool.cluster.observer import KubernetesCluster
from tests.support.waiting import eventually


class ClusterAccess:
    def __init__(self, kube, own_node):
        informers = Informers(kube, cluster_wide=True)
        self.observer = KubernetesCluster(kube, informers, Poller(), own_node)
        self.actor = NodeActor(kube, informers, own_node)
        self.subscriber = Subscriber(lambda: None)

    async def observe(self, draining=False):
        view = await self.observer.observe(self.subscriber, draining=draining, now=time.time())
        self.subscriber.drop_unread()
        return view

    async def view(self, test, draining=False, timeout=60):
        return await eventually(lambda: self.observe(draining), test, timeout)

    async def heartbeat(self, node, test):
        async def listen():
            return self.observer.heartbeat(self.subscriber, node, time.time())

        return await eventually(listen, test)


@asynccontextmanager
async def cluster_access(kubeconfig, own_node=None):
    kube = KubeClient(await Credentials.load(str(kubeconfig)))
    opened = ClusterAccess(kube, own_node)
    try:
        yield opened
    finally:
        opened.subscriber.close()
        await kube.close()
