"""Wake-on-LAN from the real agent, captured across a veth pair inside the sandbox."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack, closing

import pytest

from kubepace.api.connections import Connection
from kubepace.api.powerpool import MachineSpec
from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError
from kubepace.common.subscriptions import Poller, Subscriber
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.policy.snapshot import Operation
from kubepace.sandbox.network import NetworkNamespace
from tests.bandwidthpool.agent.node import sh
from tests.support.waiting import until, wait_for

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

PORT = 9


@pytest.fixture
def card(cluster):
    """A socket on a network that only the node and the sleeper share."""
    with closing(NetworkNamespace()) as sleeper:
        with cluster.node_network(cluster.nodes[0]):
            sh(f"ip link add lan up type veth peer name eth0 netns {sleeper.path}")
            sh("ip address add 10.99.0.1/24 broadcast + dev lan")
        with sleeper.entered():
            sh("ip link set eth0 up", "ip address add 10.99.0.2/24 broadcast + dev eth0")
            listener = socket.socket(type=socket.SOCK_DGRAM)
        with listener:
            listener.bind(("10.99.0.255", PORT))
            listener.settimeout(30)
            yield listener
        with cluster.node_network(cluster.nodes[0]):
            sh("ip link delete lan")


def machine(name, last_byte, *senders):
    entry = {"mac": f"02:00:00:00:00:{last_byte}", "senders": senders, "broadcast": "10.99.0.255"}
    return MachineSpec(name=name, wakeOnLan=entry | {"stopConnection": "halt"})


def packet(last_byte):
    return bytes.fromhex("ff" * 6 + f"0200000000{last_byte}" * 16)


def record(site, entry, state, step):
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": "PowerNode"}
    site.kubectl("apply", "-f", "-", input=json.dumps(head | {"metadata": {"name": entry.name}}))
    status = json.dumps({"status": {"machine": entry.to_json(), "state": state, "step": step}})
    site.kubectl("patch", f"pwn/{entry.name}", "--subresource=status", "--type=merge", "-p", status)


def allow_watching(site):
    rule = {"apiGroups": ["kubepace.io"], "resources": ["powernodes"], "verbs": ["list", "watch"]}
    patch = json.dumps([{"op": "add", "path": "/rules/-", "value": rule}])
    site.kubectl("patch", "clusterrole", site.space.name, "--type=json", "-p", patch)


def test_the_agent_repeats_the_packet_of_just_those_that_wait_for_it(site, agent, card):
    allow_watching(site)
    ours, later = machine("ours", "0a", site.node), machine("later", "0b", "elsewhere", site.node)
    try:
        record(site, later, "PoweringOn", "Ordered")
        record(site, machine("theirs", "0c", "elsewhere"), "PoweringOn", "Sent")
        record(site, machine("stopping", "0d", site.node), "PoweringOff", "Sent")
        record(site, ours, "PoweringOn", "Sent")
        assert [card.recv(200) for _ in range(2)] == [packet("0a")] * 2

        record(site, ours, "Idle", None)
        record(site, later, "PoweringOn", "Sent")
        wait_for(lambda: card.recv(200) == packet("0b"), "the next machine's packet")
        assert card.recv(200) == packet("0b")
        assert agent.log.count("Waking") == 2
    finally:
        site.kubectl("delete", "pwn", "ours", "later", "theirs", "stopping", "--ignore-not-found")


async def test_a_machine_is_stopped_only_while_somebody_can_wake_it(site, agent, tmp_path):
    sleeper, halted = machine("sleeper", "0a", "elsewhere", site.node), tmp_path / "soft-sleeper"
    halt = Connection(type="command", command=["touch", f"{tmp_path}/{{action}}-{{node}}"])
    async with AsyncExitStack() as cleanup:
        kube = KubeClient(await Credentials.load(str(site.cluster.kubeconfig), None))
        cleanup.push_async_callback(kube.close)
        connections, informers = Connections({"halt": halt}), Informers(kube, cluster_wide=True)
        switches = PowerControl(
            kube, connections, CommandRunner(connections), Poller(), informers, 0.1
        )
        cleanup.callback(switches.close)
        subscriber = cleanup.enter_context(closing(Subscriber(lambda: None)))

        def seen():
            return switches.follow(subscriber, sleeper, closely=False)

        # Without the right, the agent goes on with its other work.
        await until(lambda: seen().error and "cannot watch" in seen().error.message, seen)
        assert seen().error.reason == "NoSender"
        with pytest.raises(TerminalError, match="elsewhere has no agent"):
            await switches.switch("rack", sleeper, Operation.SOFT_OFF)
        assert not halted.exists()

        allow_watching(site)
        await until(lambda: not seen().error, seen, timeout=90)
        assert seen().is_on is None
        assert not switches.can_cut(sleeper)
        await switches.switch("rack", sleeper, Operation.ON)
        await switches.switch("rack", sleeper, Operation.SOFT_OFF)
        assert [each.name for each in tmp_path.glob("*-sleeper")] == [halted.name]
        assert agent.log.count("Not sending Wake-on-LAN") == 1

        await asyncio.to_thread(agent.stop)
        old = json.dumps({"status": {"heartbeatAt": "2020-01-01T00:00:00Z"}})
        site.kubectl("patch", f"bwr/{site.node}", "--type=merge", "-p", old)
        await until(lambda: seen().error and "is silent" in seen().error.message, seen)
