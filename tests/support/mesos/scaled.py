"""Looks at a stand-in's app through the LoadScaler's adapter, as the controller does."""

import time
from contextlib import contextmanager

from kubepace.api.connections import Connection
from kubepace.api.loadscaler import LoadScaler
from kubepace.clients.connections import Connections
from kubepace.clients.mesos import MesosClients
from kubepace.common.errors import TerminalError, UnobservedError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.loadscaler.policy.snapshot import Rescale, TargetView
from kubepace.loadscaler.targets.marathon import MarathonAppTarget
from tests.support.waiting import eventually


def scaler_spec(app_id, usage="mesos", dimensions=None, **spec):
    usage = {"connection": usage} | ({"dimensions": dimensions} if dimensions else {})
    marathon = {"connection": "marathon", "id": app_id, "usage": usage}
    return {"marathon": marathon, "replicas": {"max": 10}} | spec


def samples(view):
    return {replica.name: replica.sample for replica in view.fleet.replicas}


class Onlooker:
    def __init__(self, connections):
        self.target = MarathonAppTarget(connections, Poller(), MesosClients())
        self.wakes = 0
        self.subscriber = Subscriber(self._wake)
        self.subscriber.is_resting = True

    def _wake(self):
        self.wakes += 1

    def aim(self, app_id, **options):
        metadata = {"name": "scaler", "namespace": "team", "uid": "uid", "generation": 1}
        metadata |= {"resourceVersion": "1", "creationTimestamp": "2026-01-01T00:00:00Z"}
        spec = scaler_spec(app_id, **options)
        self.scaler = LoadScaler.model_validate({"metadata": metadata, "spec": spec})

    async def observe(self):
        """The view, or the error that is raised in its place."""
        try:
            return await self.target.observe(self.scaler, self.subscriber, time.time())
        except (TerminalError, UnobservedError) as error:
            return error
        finally:
            self.subscriber.drop_unread()

    async def until(self, test=lambda _: True, kind=TargetView):
        def passes(seen):
            return isinstance(seen, kind) and test(seen)

        return await eventually(self.observe, passes, timeout=30, every=0.05)

    async def settled(self, ready):
        return await self.until(lambda v: len(v.fleet.replicas) == ready and not v.busy_with)

    async def rescale(self, view, count, *remove):
        await self.target.rescale(self.scaler, Rescale(view.uid, view.fleet.count, count, remove))


@contextmanager
def onlooker(settings):
    quick = {name: Connection.model_validate(s | {"period": 0.2}) for name, s in settings.items()}
    connections = Connections(quick)
    looking = Onlooker(connections)
    try:
        yield looking
    finally:
        looking.subscriber.close()
        connections.close()
