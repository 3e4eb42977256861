"""A site without Kubernetes nodes: a real Slurm, an `ipmi_sim` for each node, and the operator.

Of Kubernetes, only etcd and the API server run. Each pool has a partition of the same name.
"""

from contextlib import ExitStack, contextmanager

from kubepace.powerpool.managers.slurm.manager import MARK
from kubepace.sandbox import throwaway_cluster
from tests.e2e.power.scenario_rack import PATIENCE, ScenarioRack
from tests.e2e.power.shared_rack import ahead_of_other_work
from tests.support.api import Api
from tests.support.api_proxy import api_proxy
from tests.support.bmc import ipmi_sim
from tests.support.operator import Operator
from tests.support.rack import Chassis, Rack
from tests.support.slurm import Job, real_slurm
from tests.support.waiting import wait_for

PAGE_PORT = 8090
NORMAL = {"Stopping", "PoweredOff", "PoweringOn", "PoweredOn"}


class SlurmRack(ScenarioRack):
    """One partition of the site, and its pool."""

    def __init__(self, site, name):
        self.cluster, self.api = site.cluster, Api(site.cluster.kubeconfig)
        self.operator, self.space, self.folder = site.operator, site.space, site.folder
        self.name, self.slurm, self.nodes = name, site.slurm, site.partitions[name]
        self.chassis = {node: site.chassis[node] for node in self.nodes}
        self.bmcs = {node: site.bmcs[node] for node in self.nodes}

    def create_pool(self, connection="slurm", **spec):
        super().create_pool(manager={"connection": connection}, **spec)

    def delete_pool(self):
        self.api.call("DELETE", "powerpools", name=self.name)

    def wait_deleted(self):
        self.wait(lambda: not self.find("powerpools", self.name), "the pool to go")
        assert not any(self.find("powernodes", node) for node in self.nodes)

    def submit(self, options=""):
        return Job(self.slurm, f"-p {self.name} {options}")

    def wait_started(self, job):
        return self.wait(job.started, f"job {job.id} to start")

    def wait(self, probe, what, timeout=0):
        return wait_for(probe, what, max(timeout, PATIENCE), self.explain, every=1)

    def wait_asleep(self, *nodes):
        for node in nodes:
            self.wait_state(node, "Off")
            assert not self.slurm.is_powered(node)
            state, reason = self.slurm.state(node)
            assert "DRAIN" in state
            assert reason.startswith(MARK)

    def wait_resumed(self, node):
        self.wait(lambda: self.slurm.state(node)[1] == "none", f"{node} to be resumed")

    def prove_usable(self, node):
        job = self.submit(f"-w {node}")
        self.wait_started(job)
        job.finish()

    def assert_uneventful(self):
        """Neither a PowerNode's decisions nor its Events tell of anything but starts and stops."""
        for node in self.nodes:
            query = {"fieldSelector": f"involvedObject.name={node}"}
            events = self.api.call("GET", "events", params=query)["items"]
            assert events
            assert {*self.reasons(node), *(e["reason"] for e in events)} <= NORMAL, self.explain()

    def explain(self):
        queue = self.slurm.run(f"sinfo -p {self.name} -N -o '%N %T %E'; squeue -p {self.name}")
        return f"{super().explain()}\n{queue}"


@contextmanager
def open_site(folder, partitions, slurm_settings=(), intercept=None):
    """With `intercept`, the operator reaches the API server through a proxy."""
    with ExitStack() as cleanup:
        cleanup.enter_context(ahead_of_other_work())
        slurm = cleanup.enter_context(real_slurm(folder / "slurm", partitions, slurm_settings))
        cluster = cleanup.enter_context(throwaway_cluster(nodes=0))
        cleanup.enter_context(cluster.network())
        site = Rack(cluster, cleanup)
        cluster.stop_controllers()
        site.folder, site.slurm, site.partitions = folder, slurm, partitions
        site.chassis = {node: Chassis(slurm, node) for node in slurm.nodes}
        site.bmcs = {n: cleanup.enter_context(ipmi_sim(each)) for n, each in site.chassis.items()}
        login = {"command": [str(slurm.login)], "timeout": PATIENCE}
        connections = {
            "slurm": login | {"type": "slurm", "period": 2},
            "seldom": login | {"type": "slurm", "period": "1h"},
            "check": login | {"type": "command", "command": [str(slurm.login), ": check {node}"]},
        }
        settings = {
            "connections": connections,
            "power": {"period": 10},
            "statusPage": {"port": PAGE_PORT},
            # A successor with the same identity need not wait for the Lease to run out.
            "leaderElection": {"identity": "only"},
        }
        env = intercept and cleanup.enter_context(api_proxy(site.api, folder, intercept)).env
        site.operator = Operator(cluster, folder, settings=settings, env=env)
        cleanup.callback(site.operator.stop)
        site.operator.start()
        yield site
    assert "Traceback" not in site.operator.log, site.operator.log
