"""A node and its pods as bare network namespaces, wired as network plug-ins wire them."""

import asyncio
import json
import subprocess
from contextlib import ExitStack, closing

from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.bandwidthpool.agent.main import Shaper
from kubepace.bandwidthpool.agent.policy.plan import ClusterView, read_pod
from kubepace.bandwidthpool.policy.groups import groups_by_age
from kubepace.sandbox.commands import run
from kubepace.sandbox.network import NetworkNamespace
from tests.bandwidthpool.agent.pools import LABELS, ordering, pool_spec
from tests.support.iperf import iperf_command
from tests.support.waiting import eventually


def sh(*commands):
    return "".join(run(*command.split()).stdout for command in commands)


def worker(name, *addresses, labels=LABELS, **spec):
    metadata = {"uid": f"uid-{name}", "namespace": "team", "name": name, "labels": labels}
    status = {"podIP": addresses[0], "podIPs": [{"ip": each} for each in addresses]}
    return read_pod({"metadata": metadata, "spec": spec, "status": status})


def view(workers, rate="20M", excepted=(), **spec):
    metadata = {"name": "pool", "namespace": "team", "uid": "uid-pool", "creationTimestamp": 0}
    spec = pool_spec(**{"enforcement": {"exceptCIDRs": list(excepted)}} | spec)
    pool = BandwidthPool(metadata=metadata, spec=spec, status=ordering(rate))
    return ClusterView(workers, groups_by_age([pool]))


def rates(device):
    """As tc reads them."""
    words = sh(f"tc class show dev {device}").split()
    return [words[at + 1] for at, word in enumerate(words) if word in ("rate", "ceil")]


class Node(ExitStack):
    """The calling thread is inside it."""

    def __enter__(self):
        self.enter_context(self._namespace().entered())
        self.pods, self.shaper = {}, Shaper()
        sh(
            "ip link set lo up",
            "ip link add pods address 02:00:00:00:00:01 up type bridge",
            "ip address add 10.1.0.1/24 dev pods",
            "ip address add 10.1.0.254/24 dev pods",
            "ip address add fd00:1::1/64 dev pods nodad",
            "ip address add fd00:1::fe/64 dev pods nodad",
        )
        return self

    def bridged(self, name, *addresses):
        self._plug(name, [f"{each}/{64 if ':' in each else 24}" for each in addresses])
        sh(f"ip link set {name} master pods")
        return worker(name, *addresses)

    def routed(self, name, *addresses):
        self._plug(name, addresses)
        sh(*(f"ip route add {each} dev {name}" for each in addresses))
        return worker(name, *addresses)

    def serve(self, name):
        with self.pods[name].entered():
            server = subprocess.Popen([*iperf_command(), "--server"], stdout=subprocess.DEVNULL)
        self.callback(server.wait)
        self.callback(server.kill)

    def restart_agent(self):
        self.shaper = Shaper()

    def shape(self, seen):
        """Returns the reports by name, once no veth is being looked for."""
        settling = eventually(
            lambda: self.shaper.shape(seen), lambda _: not self.shaper.is_searching, every=0.05
        )
        return {report.name: report for report in asyncio.run(settling)}

    def ifb(self, name):
        return f"kpace{json.loads(sh(f'ip -json link show {name}'))[0]['ifindex']}"

    def _namespace(self):
        return self.enter_context(closing(NetworkNamespace()))

    def _plug(self, name, addresses):
        pod = self.pods[name] = self._namespace()
        sh(f"ip link add {name} up type veth peer name eth0 netns {pod.path}")
        with pod.entered():
            sh("ip link set eth0 up")
            for each in addresses:
                sh(f"ip address add {each} dev eth0 {'nodad' if ':' in each else ''}")
