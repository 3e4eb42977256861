"""The operator and a real kubelet on cgroup v2, with the node in a qemu guest.

The guest is emulated, so these tests judge behaviour and cgroup files, and never a duration.
"""

import time
from contextlib import ExitStack, contextmanager

import pytest

from kubepace.api.workhistory import history_name
from kubepace.sandbox import throwaway_cluster
from tests.support.fixtures import install_crds
from tests.support.guest import Guest, can_run_a_guest
from tests.support.manifests import job_spec, pod_spec, shell, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, held_cpu
from tests.support.waiting import wait_for

pytestmark = [
    pytest.mark.e2e,
    pytest.mark.alone,
    pytest.mark.sandbox,
    pytest.mark.skipif(not can_run_a_guest(), reason="needs Debian on x86-64"),
]

PATIENCE = 400
WRITTEN = {"requests": {"cpu": "300m"}, "limits": {"cpu": "500m"}}
LIMIT_MODES = {"follow": "Follow", "burst": "Burst"}
# The programs succeed when they are told to end.
SPIN = "trap 'exit 0' TERM; while :; do :; done"
WAIT = "trap 'exit 0' TERM; sleep 3600 & wait"


def weight(cores):
    """The kubelet maps the shares of cgroup v1, from 2 to 262,144, onto weights up to 10,000."""
    return 1 + (int(cores * 1024) - 2) * 9999 // 262_142


def quota(cores):
    return f"{round(cores * 100_000)} 100000"


class GuestNode:
    """A namespace with an operator, and the cgroup files of its pods."""

    def __init__(self, guest, space):
        self.guest, self.space = guest, space

    def wait(self, name, probe, what):
        return wait_for(probe, what, PATIENCE, lambda: self.space.explain(name), every=2)

    def start(self, name, container):
        self.space.create("pods", name, spec=pod_spec(container))

    def running(self, name, cpu=None):
        def probe():
            pod = self.space.find("pods", name) or next(iter(self.space.pods(name)), None)
            return pod if pod and held_cpu(pod) and cpu in (None, held_cpu(pod)) else None

        return self.wait(name, probe, f"{name} to run with {cpu} CPU")

    def pace(self, name, least, limit=None):
        """Paces a pod that has so much time that it is shrunk to `cpu.min`."""
        cpu = {"min": least, "max": least} | ({"limit": limit} if limit else {})
        terms = {"deadline": "100h", "reserve": 0, "work": {"cpuSeconds": 1000}}
        self.space.submit(name, podRef={"name": name}, cpu=cpu, **terms)

    def resize(self, name, cpu):
        self.space.edit(name, cpu={"min": cpu, "max": cpu})

    def groups(self, pod):
        """Returns the cgroups of a Burstable pod and of its container."""
        group = f"{self.guest.cgroup}/kubepods/burstable/pod{pod['metadata']['uid']}"
        [container] = pod["status"]["containerStatuses"]
        return group, f"{group}/{container['containerID'].partition('://')[2]}"

    def read(self, pod, file):
        """Returns the pod's file and the container's."""
        return [self.guest.run(f"cat {group}/{file}") for group in self.groups(pod)]

    def weights(self, pod):
        return [int(each) for each in self.read(pod, "cpu.weight")]

    def process(self, pod):
        """Returns the container's first process, which a restart would replace."""
        return min(map(int, self.guest.run(f"cat {self.groups(pod)[1]}/cgroup.procs").split()))

    def cpu_seconds(self, *pods):
        files = " ".join(f"{self.groups(pod)[0]}/cpu.stat" for pod in pods)
        lines = self.guest.run(f"grep -h usage_usec {files}").splitlines()
        return [int(line.split()[1]) / 1e6 for line in lines]

    def shares(self, *pods):
        """Returns each pod's share of the next CPU-seconds that they use between them."""
        before = self.cpu_seconds(*pods)

        def probe():
            used = [new - old for new, old in zip(self.cpu_seconds(*pods), before, strict=True)]
            return sum(used) > 6 and [each / sum(used) for each in used]

        return wait_for(probe, "the pods to work", PATIENCE, every=2)

    @contextmanager
    def capped(self, cores):
        """Leaves the pods less CPU than the kubelet offers, as a greedy system daemon does."""
        self.guest.run(f"echo {quota(cores)} >{self.guest.cgroup}/cpu.max")
        try:
            yield
        finally:
            self.guest.run(f"echo max >{self.guest.cgroup}/cpu.max")


@pytest.fixture(scope="module")
def guest_node(tmp_path_factory):
    guest = Guest()
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(backend="sandbox", machine=guest))
        assert guest.run("stat -f -c %t /sys/fs/cgroup") == "63677270", "it is not cgroup v2"
        with cluster.network():
            space = Space(install_crds(cluster))
            folder = tmp_path_factory.mktemp("operator")
            space.operator = Operator(cluster, folder, "-n", space.name)
            cleanup.callback(space.operator.stop)
            space.operator.start()
        yield cluster, GuestNode(guest, space)
    assert "Traceback" not in space.operator.log, space.operator.log


@pytest.fixture
def node(guest_node):
    cluster, node = guest_node
    with cluster.network():
        yield node
        for plural in ("deadlinejobs", "jobs", "pods"):
            node.space.api.call("DELETE", plural, node.space.name, params={"gracePeriodSeconds": 0})
        # The kubelet would refuse the next test's pods while these still hold its one core.
        find = f"find {node.guest.cgroup}/kubepods/burstable -maxdepth 1 -name 'pod*'"
        wait_for(lambda: not node.guest.run(find), "the pods to go", PATIENCE, every=2)


def start_as_written(node):
    for name in LIMIT_MODES:
        node.start(name, sleeper(resources=WRITTEN))
    return {name: node.running(name, 0.3) for name in LIMIT_MODES}


def shrink(node):
    for name, mode in LIMIT_MODES.items():
        node.pace(name, "100m", mode)
    for name in LIMIT_MODES:
        node.running(name, 0.1)


def test_a_resize_changes_the_weight_and_the_quota_with_no_restart_on_cgroup_v2(node):
    pods = start_as_written(node)
    processes = {name: node.process(pod) for name, pod in pods.items()}
    # runc decides the scale of a container's own weight, so only its order is checked.
    own_weights = {name: [] for name in pods}

    def check(request, limits):
        for name, pod in pods.items():
            node.running(name, request)
            of_pod, of_container = node.weights(pod)
            own_weights[name].append(of_container)
            assert of_pod == weight(request), name
            assert node.read(pod, "cpu.max") == [quota(limits[name])] * 2, name

    check(0.3, {"follow": 0.5, "burst": 0.5})
    shrink(node)
    check(0.1, {"follow": 0.1, "burst": 0.5})
    for name in pods:
        node.resize(name, "400m")
    check(0.4, {"follow": 0.4, "burst": 0.5})
    for name, (written, shrunk, raised) in own_weights.items():
        assert shrunk < written < raised
        pod = node.running(name)
        assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
        assert node.process(pod) == processes[name]


def test_a_restore_puts_the_written_size_back_in_the_files_on_cgroup_v2(node):
    pods = start_as_written(node)

    def files(pod):
        return node.weights(pod), node.read(pod, "cpu.max"), node.process(pod)

    written = {name: files(pod) for name, pod in pods.items()}
    shrink(node)
    assert all(files(pod) != written[name] for name, pod in pods.items())
    node.space.delete("deadlinejobs", "follow")
    node.space.edit("burst", suspend=True)
    for name in pods:
        assert files(node.running(name, 0.3)) == written[name], name
    node.space.wait_condition("burst", "Restored", timeout=PATIENCE)


def test_a_request_is_a_floor_beside_a_busy_neighbour_on_cgroup_v2(node):
    node.start("paced", shell(SPIN, resources={"requests": {"cpu": "200m"}}))
    # Were CPU shared out by the thread, the neighbour would have four fifths of it at any size.
    four_threads = "for _ in 1 2 3 4; do (while :; do :; done) & done; wait"
    node.start("neighbour", shell(four_threads, resources={"requests": {"cpu": "500m"}}))
    pods = node.running("paced"), node.running("neighbour")
    node.pace("paced", "20m")
    # The first is less than one step of the weight, and the second is the default `cpu.min`.
    for request in (0.02, 0.1, 0.45):
        node.resize("paced", f"{round(request * 1000)}m")
        node.running("paced", request)
        share, _ = node.shares(*pods)
        assert share == pytest.approx(weight(request) / (weight(request) + weight(0.5)), rel=0.2)
        assert share >= 0.9 * request / (request + 0.5)


def test_pressure_tells_a_starved_job_from_a_waiting_one_on_cgroup_v2(node):
    """Both use far less than they request, so CPU time alone would have both shrunk."""
    space, programs = node.space, {"starved": SPIN, "waiting": WAIT}
    for name, script in programs.items():
        job = job_spec(shell(script, resources={"requests": {"cpu": "100m"}}))
        space.submit(name, job=job, cpu={"max": "450m"}, work={"historyKey": name})
    pods = {name: node.running(name) for name in programs}

    def samples_since(name, moment):
        runs = space.status(name).get("runs", ())
        return sum(at > moment for run in runs for at, _ in run.get("samples", ()))

    with node.capped(0.1):
        capped_at = time.time()
        node.wait("starved", lambda: samples_since("starved", capped_at) >= 4, "four samples")
        node.wait("waiting", lambda: node.weights(pods["waiting"])[0] == weight(0.1), "a shrink")
        assert not space.status("starved").get("resizes"), space.explain("starved")
        assert node.weights(pods["starved"])[0] == weight(0.45), space.explain("starved")

        # The kubelet's API says nanoseconds, and the operator counts on the kernel's microseconds.
        read = space.status("starved")["runs"][0]["pacing"]["activity"]["stalled_seconds"]
        some = node.read(pods["starved"], "cpu.pressure")[1].splitlines()[0]
        assert read <= int(some.rpartition("total=")[2]) / 1e6 < 10 * read

        for pod in pods.values():
            node.guest.run(f"kill {node.process(pod)}")

    def record(name):
        history = node.wait(name, lambda: space.find("workhistories", history_name(name)), "it")
        return history["status"]["records"][0]

    starved, waiting = record("starved"), record("waiting")
    assert starved["waitSeconds"] < 0.2 * starved["wallSeconds"], starved
    assert waiting["waitSeconds"] > 0.5 * waiting["wallSeconds"], waiting
    # The next run must not take what this one was left for all that the program can use.
    assert not starved.get("hadSpareCores"), starved
