"""One life of the operator: its real loop, controller and adapters, on an event loop of its own."""

import asyncio
import logging
from contextlib import AsyncExitStack
from unittest.mock import Mock, patch

from kubepace.api.settings import Settings
from kubepace.app import wiring
from kubepace.reconcile.manager import Manager
from tests.model.api_server import clone
from tests.model.link import Client

WORKERS = 2
PLURAL = "deadlinejobs"


class _Leading:
    def is_leading(self):
        return True

    async def wait_until_leading(self):
        pass


class Process(logging.Handler):
    def __init__(self, api, clock, faults, kubelet, since):
        """Its first view of the DeadlineJobs is that of the resource version `since`."""
        super().__init__(logging.ERROR)
        self._api, self._clock = api, clock
        self._events, self._cleanup, self._errors = clock.new_loop(), AsyncExitStack(), []
        self.client = Client(api, clock, faults)
        self.shown = []
        """When it was shown which DeadlineJob."""
        api.listeners.append(self.client.notify)
        logging.getLogger("kubepace").addHandler(self)
        self._tasks = self._events.run_until_complete(self._start(kubelet, since))

    def emit(self, record):
        self._errors.append(self.format(record))

    def run(self, seconds):
        self._events.run_until_complete(asyncio.sleep(seconds))
        assert not self._errors, self._errors[0]
        for task in self._tasks:
            assert not task.done(), task.result()

    def kill(self):
        self.client.is_killed = True
        self._api.listeners.remove(self.client.notify)
        logging.getLogger("kubepace").removeHandler(self)
        self._events.run_until_complete(self._end())
        self._events.close()

    async def _start(self, kubelet, since):
        with (
            patch.object(wiring, "KubeletClient", return_value=kubelet),
            patch.object(wiring, "usage_source", return_value=kubelet),
        ):
            controllers = wiring.Wiring(
                Settings(), self.client, Mock(), self._cleanup
            ).controllers()
        manager = Manager(self.client, controllers, Settings())
        work = [self._deliver(manager, since), *(manager.work(_Leading()) for _ in range(WORKERS))]
        return [asyncio.create_task(each) for each in work]

    async def _deliver(self, manager, since):
        """Takes kopf's place."""

        def show(event_type, body):
            self.shown.append((self._clock.now, body))
            manager.on_event(PLURAL, event_type, clone(body))

        for body in self._api.items_at(PLURAL, since):
            show(None, body)
        async for event in self.client.watch(f"/v1/{PLURAL}", {}, since):
            show(event["type"], event["object"])

    async def _end(self):
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for task in others:
                task.cancel()
            await asyncio.sleep(0)
        await self._cleanup.aclose()
