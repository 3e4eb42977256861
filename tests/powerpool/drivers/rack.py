"""A PowerControl, with a stand-in for the API server that holds only Secrets."""

import base64
from contextlib import closing
from types import SimpleNamespace

from kubepace.api.connections import Connection
from kubepace.api.powerpool import MachineSpec
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.client import ApiError
from kubepace.powerpool.drivers.power_control import PowerControl
from tests.support.waiting import until


class Rack:
    credentials = SimpleNamespace(namespace="ours")

    def __init__(self, cleanup):
        self.cleanup, self.secrets, self.gets, self.is_away, self.wakes = cleanup, {}, [], False, 0
        self.subscriber = cleanup.enter_context(closing(Subscriber(self._wake)))
        self.labels = {"kubepace.io/bmc": "true"}
        self.connect()

    def connect(self, period=0.05, informers=None, secret_names=(), **settings):
        each = {name: Connection(**fields) for name, fields in settings.items()}
        self.connections = self.cleanup.enter_context(closing(Connections(each)))
        programs = CommandRunner(self.connections)
        power = PowerControl(
            self, self.connections, programs, Poller(), informers, period, secret_names
        )
        self.power = self.cleanup.enter_context(closing(power))

    async def get(self, path):
        self.gets.append(path)
        name = path.removeprefix("/api/v1/namespaces/ours/secrets/")
        if self.is_away:
            raise TransientError("the API server did not answer")
        if name not in self.secrets:
            raise ApiError(404, "not found")
        data = {
            key: base64.b64encode(value.encode() if isinstance(value, str) else value).decode()
            for key, value in self.secrets[name].items()
        }
        return {"metadata": {"labels": self.labels}, "data": data}

    def follow(self, machine, closely=False):
        return self.power.follow(self.subscriber, machine, closely=closely)

    async def reading(self, machine, wanted=lambda seen: seen.at or seen.error, closely=False):
        await until(lambda: wanted(self.follow(machine, closely)), lambda: self.follow(machine))
        return self.follow(machine, closely)

    async def error(self, machine):
        return (await self.reading(machine, lambda seen: seen.error)).error

    async def switch(self, machine, operation, pre_send_check=None):
        await self.power.switch("rack", machine, operation, pre_send_check)

    def _wake(self):
        self.wakes += 1


def machine_with(name="node2", **driver):
    return MachineSpec.model_validate({"name": name, **driver})


def plugged(name="node2", **entry):
    return machine_with(name, plugin={"driver": "pdu"} | entry)
