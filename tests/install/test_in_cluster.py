"""The real image, installed each way, paces, scales and shapes under its own accounts."""

import json
from itertools import pairwise

import pytest
import requests

from kubepace.api.names import FINALIZER, RELEASED_AT_ANNOTATION
from kubepace.sandbox import throwaway_cluster
from kubepace.sandbox.commands import run
from tests.deadlinejob.test_restore_and_release import PACING, RESOURCES, SHRUNK, WRITTEN, shrunk
from tests.e2e.faults.scenarios import jobs
from tests.support.agent import qdiscs
from tests.support.api import Api
from tests.support.helm import CHART, NAMESPACE, ROOT, helm
from tests.support.image import REPOSITORY, TAG, operator_archive
from tests.support.manifests import job_spec, pod_spec, shell, sleeper
from tests.support.pools import Pool, address_of, start_pod
from tests.support.space import Space, held_cpu
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

IMAGE = {"image": {"repository": REPOSITORY, "tag": TAG}}
AGENT_NAMESPACE = "kubepace-agent"
NET_ADMIN = 1 << 12
LEFT = {RELEASED_AT_ANNOTATION}
OF_THE_RELEASE = "--selector=app.kubernetes.io/instance=kubepace"
ACCOUNT = f"--as=system:serviceaccount:{NAMESPACE}:kubepace"
# Far quicker than its deadline asks, and nearly idle.
EARLY = "for n in $(seq 400); do seq 3000 >/dev/null; echo $n/400; sleep 1; done"


class Site:
    def __init__(self, cluster):
        self.cluster, self.kubectl, self.api = cluster, cluster.kubectl, Api(cluster.kubeconfig)
        self.spaces = []

    def space(self):
        self.spaces.append(Space(self.api))
        self.spaces[-1].operator = self
        return self.spaces[-1]

    def helm(self, major, verb, values=None):
        command = [verb, "kubepace", "--namespace", NAMESPACE, "--wait", "--timeout=150s"]
        command += [] if verb == "uninstall" else [CHART, "--values=-"]
        text = json.dumps(IMAGE | (values or {}))
        done = run(
            helm(major), *command, input=text, env=self.cluster.env, timeout=200, check=False
        )
        assert done.returncode == 0, done.stderr + self.log
        return done.stdout + done.stderr

    def pods(self, namespace=NAMESPACE):
        query = {"labelSelector": "app.kubernetes.io/component!=safeguard"}
        return self.api.call("GET", "pods", namespace, params=query)["items"]

    def pod_names(self):
        return {pod["metadata"]["name"] for pod in self.pods()}

    @property
    def log(self):
        options = (OF_THE_RELEASE, "--tail=-1")
        return "".join(
            self.kubectl("logs", "--namespace", namespace, *options, check=False).stdout
            for namespace in (NAMESPACE, AGENT_NAMESPACE)
        )

    def assert_well(self, replicas=2, namespace=NAMESPACE):
        states = [pod["status"]["containerStatuses"][0] for pod in self.pods(namespace)]
        log = self.log
        assert [(s["ready"], s["restartCount"]) for s in states] == [(True, 0)] * replicas, log
        assert "Traceback" not in log, log
        assert "forbidden" not in log.lower(), log

    def assert_gone(self):
        wait_for(lambda: not self.pods() + self.pods(AGENT_NAMESPACE), "the release's pods to end")
        kinds = "deploy,ds,svc,cm,sa,pdb,roles,rolebindings,clusterroles,clusterrolebindings"
        kinds += ",cronjobs,secrets,mutatingwebhookconfigurations"
        assert self.kubectl("get", kinds, "-A", OF_THE_RELEASE, "-o=name").stdout == ""


@pytest.fixture(scope="module")
def own_cluster():
    archive = operator_archive()
    with throwaway_cluster() as cluster:
        cluster.load_image(archive)
        cluster.load_python_image()
        cluster.kubectl("create", "namespace", NAMESPACE)
        restricted = "pod-security.kubernetes.io/enforce=restricted"
        cluster.kubectl("label", "namespace", NAMESPACE, restricted)
        yield cluster


@pytest.fixture
def site(own_cluster):
    with own_cluster.network():
        site = Site(own_cluster)
        yield site
        for space in site.spaces:
            space.remove()
        if site.pods():  # after a failure
            run(helm(), "uninstall", "kubepace", "-n", NAMESPACE, env=own_cluster.env, check=False)
        # An uninstall's release would keep the next test's operator from pacing.
        site.kubectl("delete", "leases", "--all", "--namespace", NAMESPACE)


def start_early_job(space):
    job = job_spec(shell(EARLY))
    space.submit("early", cpu={"min": "20m", "max": "200m"}, progress={"log": {}}, job=job)
    return space.wait_cpu("early", 0.2)


def assert_shrunk(space, first):
    """That takes the pod's log, the kubelet's counter and a resize."""
    space.wait("early", lambda: held_cpu(space.pods("early")[0]) < 0.2, "a smaller size", 120)
    space.wait_status("early", lambda status: status["resizes"] and status.get("progress"))
    [pod] = space.pods("early")
    assert pod["metadata"]["uid"] == first["metadata"]["uid"]
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


def start_idle_pair(space):
    """Two replicas that outlive their deletion, so that the removed one can be looked at."""
    labels, container = {"app": "idle"}, sleeper(resources={"requests": {"cpu": "50m"}})
    pod = pod_spec(container, restartPolicy="Always", terminationGracePeriodSeconds=300)
    template = {"metadata": {"labels": labels}, "spec": pod}
    pair = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    space.create("deployments", "idle", spec=pair)
    rule = {"scaleUp": {"enabled": False}, "scaleDown": {"cpuPercent": 50, "after": "1s"}}
    spec = {"target": {"kind": "Deployment", "name": "idle"}, "replicas": {"max": 2}} | rule
    head = {"apiVersion": "kubepace.io/v1alpha1", "kind": "LoadScaler"}
    space.create("loadscalers", "idle", spec=spec, **head)


def assert_scaled_down(space):
    """That takes the kubelet's counters, a patch of a pod and one of /scale."""

    def leaving():
        pods = [pod["metadata"] for pod in space.pods("idle", label="app")]
        return [pod for pod in pods if "deletionTimestamp" in pod]

    def explain():
        return f"{space.find('loadscalers', 'idle')}\n{space.operator.log}"

    [pod] = wait_for(leaving, "a replica to be removed", 120, explain)
    assert int(pod["annotations"]["controller.kubernetes.io/pod-deletion-cost"]) < 0
    assert space.find("deployments", "idle")["spec"]["replicas"] == 1


@pytest.mark.parametrize("major", [3, 4])
def test_helm_installs_upgrades_under_running_jobs_and_uninstalls(site, major):
    site.helm(major, "install")
    space = site.space()
    first = start_early_job(space)
    space.submit("series", cpu={"max": "50m"}, work={"iterations": 99}, job=job_spec(sleeper(3)))
    paced = jobs.start_paced(space)
    assert_shrunk(space, first)
    site.assert_well()

    old = site.pod_names()
    jobs.hurry(space, seconds_left=120)
    site.helm(major, "upgrade", {"workers": 8})
    wait_for(lambda: not old & site.pod_names(), "the old pods to end")
    done = space.status("series")["iterationsDone"]
    space.edit("early", cpu={"min": "250m", "max": "250m"})
    assert space.wait_cpu("early", 0.25)["metadata"]["uid"] == first["metadata"]["uid"]
    space.wait_status("series", lambda status: status["iterationsDone"] > done)
    space.edit("series", work={"iterations": done + 3})
    status = space.wait_finished("series")
    assert (status["phase"], status["iterationsDone"]) == ("Succeeded", done + 3)
    runs = space.jobs("series")
    assert (len(runs), len(space.pods("series")), len(space.jobs("early"))) == (done + 3,) * 2 + (
        1,
    )
    for earlier, later in pairwise(runs):
        assert earlier["status"]["completionTime"] <= later["metadata"]["creationTimestamp"]
    jobs.assert_on_time_in(space, paced)
    site.assert_well()

    # Nobody will be left to remove this finalizer, and the uninstall must not wait for that.
    held = json.dumps({"metadata": {"finalizers": [f"{FINALIZER}-test"]}})
    patch = ("patch", "deadlinejob/early", "--namespace", space.name, "--type=merge", "--patch")
    site.kubectl(*patch, held)
    site.helm(major, "uninstall")
    site.assert_gone()
    assert space.status("early")["phase"] == "Running"
    site.kubectl(*patch, json.dumps({"metadata": {"finalizers": None}}))


@pytest.mark.parametrize("major", [3, 4])
def test_an_uninstall_gives_pods_their_written_size_back(site, major):
    site.helm(major, "install", {"replicas": 1})
    space = site.space()
    shrunk(space, "bare")
    space.submit("own", job=job_spec(sleeper(resources=RESOURCES)), **PACING)
    started_small = space.wait_cpu("own", SHRUNK)["metadata"]["name"]
    site.assert_well(replicas=1)
    site.helm(major, "uninstall")
    for name in ("bare", started_small):
        pod = space.find("pods", name)
        assert (held_cpu(pod), pod["metadata"].get("annotations", {}).keys() - LEFT) == (
            WRITTEN,
            set(),
        )
    site.assert_gone()


def test_a_release_is_limited_to_its_namespaces(site):
    served, other = site.space(), site.space()
    supervisor = {
        "enabled": True,
        "tokenSecret": {"name": "callers", "key": "tokens"},
        "settings": {"namespace": served.name},
    }
    values = {"namespaces": [served.name], "replicas": 1, "supervisor": supervisor}
    values |= {"secrets": {"callers": {"tokens": "abc123"}}, "networkPolicy": {"enabled": True}}
    values["scalers"] = {"enabled": True}
    site.helm(4, "install", values)
    start_idle_pair(served)
    for space in (other, served):
        space.submit("nap", cpu={"max": "100m"})
    served.wait_cpu("nap", 0.1)
    served.edit("nap", cpu={"max": "150m"})
    served.wait_cpu("nap", 0.15)
    assert (other.status("nap")["observedGeneration"], other.items("jobs")) == (-1, [])
    for namespace, resource in [(other.name, "pods"), (served.name, "secrets")]:
        question = ("auth", "can-i", "get", resource, "--namespace", namespace, ACCOUNT)
        assert site.kubectl(*question, check=False).stdout.strip() == "no"

    [pod] = site.pods()
    with requests.Session() as session:
        session.trust_env = False
        url = f"http://{pod['status']['podIP']}:30000/initTask"
        assert session.post(url, json={}, timeout=10).status_code == 401
        assert session.post(url, json={}, auth=("", "abc123"), timeout=10).status_code == 400
    assert_scaled_down(served)
    site.assert_well(replicas=1)
    site.helm(4, "uninstall")
    site.assert_gone()


def test_the_agent_shapes_a_pod_from_a_namespace_of_its_own(site):
    space, [node] = site.space(), site.cluster.nodes
    # With this source, only the agent's being on grants the kubelets' counters.
    values = {"namespaces": [space.name], "replicas": 1, "usage": {"source": "metrics-server"}}
    start_pod(space, "web", "web")
    address_of(space, "web")
    site.helm(4, "install", values | {"agent": {"enabled": True, "namespace": AGENT_NAMESPACE}})
    inside = ("exec", "--namespace", AGENT_NAMESPACE, "daemonset/kubepace-agent", "--")
    assert f"CapEff:\t{NET_ADMIN:016x}\n" in site.kubectl(*inside, "cat", "/proc/1/status").stdout
    assert qdiscs(site.cluster, node) == []

    pool = Pool(space, "web", billingPeriod="1h")
    pool.wait_condition("Enforced", "True", "Confirmed")
    pool.wait_group(rate="400M", confirmed=1, cost="50")
    pool.wait(lambda: "load" in pool.status()["groups"][0], "a sample of the pod's traffic")
    assert {"tbf", "ifb"} <= {each.split()[0] for each in qdiscs(site.cluster, node)}

    pool.delete()
    pool.wait(lambda: not qdiscs(site.cluster, node), "every qdisc and ifb to go")
    site.assert_well(replicas=1)
    site.assert_well(replicas=1, namespace=AGENT_NAMESPACE)
    site.helm(4, "uninstall")
    site.assert_gone()


def test_the_one_file_installs_and_is_removed(site):
    site.kubectl("delete", "--ignore-not-found", "--filename", ROOT / "crds")
    text = (ROOT / "manifests" / "install.yaml").read_text()
    text = text.replace("image: kubepace:", f"image: {REPOSITORY}:{TAG} # ")
    site.kubectl("apply", "--filename=-", input=text)
    site.kubectl("rollout", "status", "--namespace", NAMESPACE, "deployment/kubepace")
    space = site.space()
    assert_shrunk(space, start_early_job(space))
    site.assert_well()
    script = "import monascaclient.client, os; print(os.getuid())"
    inside = ("exec", "--namespace", NAMESPACE, "deployment/kubepace", "--", "python", "-c", script)
    assert site.kubectl(*inside).stdout == "65532\n"

    site.kubectl("apply", "--filename", ROOT / "crds")
    site.kubectl("delete", "--filename=-", OF_THE_RELEASE, input=text)
    site.assert_gone()
    assert space.status("early")["phase"] == "Running"
