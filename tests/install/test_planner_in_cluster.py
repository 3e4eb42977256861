"""Installed by Helm, the webhook gates pods, and no fault leaves a held pod stranded."""

import json
import os
import signal
import sys
import time
from base64 import b64encode
from contextlib import suppress
from pathlib import Path

import pytest

from kubepace.api.names import HOLD_REASON_ANNOTATION, RELEASED_AT_ANNOTATION
from kubepace.api.units import format_time
from kubepace.deadlinejob.admission.certificates import issue
from kubepace.sandbox.commands import run
from tests.install.test_in_cluster import own_cluster, site  # noqa: F401
from tests.support.adoption import MERGE, asking, paced_job, post
from tests.support.gated import GATED, cause_of, wait_released
from tests.support.helm import NAMESPACE
from tests.support.manifests import job_spec, sleeper
from tests.support.space import seconds
from tests.support.waiting import wait_for
from tests.support.webhook import WEBHOOKS, gates_a_pod, is_gated

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

CONFIGURATION, SECRET = f"zz.kubepace.{NAMESPACE}", "kubepace-webhook"
SMALL = sleeper(resources={"requests": {"cpu": "10m"}})
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def installed(site):  # noqa: F811
    site.helm(4, "install")
    site.team = site.space()
    wait_for_gates(site)
    return site


def wait_for_gates(installed):
    def gates_all():
        return all(gates_a_pod(installed.team) for _ in range(5))

    wait_for(gates_all, "the webhook", 120, lambda: installed.log, every=1)


def doctor(installed):
    command = sys.executable, "-m", "kubepace", "doctor", "--output=json"
    done = run(*command, env=installed.cluster.env, timeout=120, check=False)
    assert done.stderr == ""
    report = json.loads(done.stdout)
    return {each["name"]: (each["result"], each["message"]) for each in report["checks"]}


def scale(installed, replicas):
    installed.kubectl("scale", "-n", NAMESPACE, "deployment/kubepace", f"--replicas={replicas}")
    wait_for(lambda: len(installed.pods()) == replicas, "the replicas", 120)


def hold(space, name, for_seconds):
    """No node matches its selector, so it waits for its latest start."""
    until = int(time.time() + for_seconds)
    job = job_spec(SMALL, pod={"nodeSelector": {"pool": "absent"}})
    timing = {"deadline": "8h", "start": "Planned", "startBy": format_time(until)}
    space.submit(name, job=job, work={"cpuSeconds": 60}, **timing)

    def held():
        pods = space.pods(name)
        return pods and HOLD_REASON_ANNOTATION in pods[0]["metadata"]["annotations"] and pods[0]

    return space.wait(name, held, "its hold", 120)["metadata"]["name"], until


def kill_leader(installed):
    lease = installed.api.call("GET", "leases", NAMESPACE, "kubepace")
    name = lease["spec"]["holderIdentity"].partition("_")[0]
    [status] = installed.api.call("GET", "pods", NAMESPACE, name)["status"]["containerStatuses"]
    container, killed = status["containerID"].partition("://")[2], 0
    for groups in Path("/proc").glob("[0-9]*/cgroup"):
        with suppress(OSError):
            if container in groups.read_text():
                os.kill(int(groups.parent.name), signal.SIGKILL)
                killed += 1
    assert killed


def test_a_labelled_cron_jobs_pods_are_gated_and_steered(installed):
    space = installed.team
    template = {"metadata": asking("nightly"), "spec": job_spec(sleeper())}
    spec = {"schedule": "* * * * *", "concurrencyPolicy": "Forbid", "jobTemplate": template}
    written = space.create("cronjobs", "nightly", spec=spec)

    checks = doctor(installed)
    assert {checks[name][0] for name in ("rights", "planner", "overdue-pods")} == {"passed"}, checks
    assert "it gated a dry run" in checks["webhook"][1]
    assert not [pod for pod in installed.pods() if "doctor" in pod["metadata"]["name"]]

    [job] = space.wait("nightly", lambda: space.items("jobs"), "its first run", 120)
    pod = space.wait_cpu(job["metadata"]["name"], 0.05, label="job-name", timeout=120)
    [term] = pod["spec"]["affinity"]["nodeAffinity"][PREFERRED]
    assert term["preference"]["matchExpressions"][0]["values"] == [pod["spec"]["nodeName"]]
    assert RELEASED_AT_ANNOTATION in pod["metadata"]["annotations"]
    assert (cause_of(pod), is_gated(job["spec"]["template"])) == (None, False)
    assert space.find("cronjobs", "nightly")["spec"] == written["spec"]

    def written_by_the_operator():
        secret = installed.api.call("GET", "secrets", NAMESPACE, SECRET)
        configuration = installed.api.call("GET", WEBHOOKS, name=CONFIGURATION)
        return secret["data"], configuration["webhooks"], configuration["metadata"]["generation"]

    before = written_by_the_operator()
    installed.helm(4, "upgrade")
    assert written_by_the_operator() == before
    installed.assert_well()

    name, _ = hold(space, "patient", 3600)
    by_hand = {"spec": job_spec(SMALL, pod=GATED)}
    space.create("cronjobs", "by-hand", spec={"schedule": "@yearly", "jobTemplate": by_hand})
    said = installed.helm(4, "uninstall")
    assert 0 <= said.find("is removed") < said.find(name), said
    assert "by-hand" in said, said
    assert not is_gated(space.find("pods", name))
    installed.assert_gone()


def test_no_fault_strands_a_held_pod(installed):
    space = installed.team
    name, until = hold(space, "first", 70)
    kill_leader(installed)
    pod = wait_released(space, name, 180)
    assert cause_of(pod) != "Safeguard"
    assert abs(seconds(pod["metadata"]["annotations"][RELEASED_AT_ANNOTATION]) - until) < 45
    wait_for_gates(installed)

    name, until = hold(space, "second", 70)
    scale(installed, 0)
    post(space, "jobs", paced_job("meanwhile"))
    assert "affinity" not in space.wait_cpu("meanwhile", 0.01, label="job-name")["spec"]
    result, message = doctor(installed)["webhook"]
    assert (result, "was not gated" in message) == ("failed", True)
    pod = wait_released(space, name, 300)
    assert cause_of(pod) == "Safeguard"
    assert seconds(pod["metadata"]["annotations"][RELEASED_AT_ANNOTATION]) >= until

    expired = issue(f"{SECRET}.{NAMESPACE}.svc", time.time() - 7200, 3600)
    pem, key = (b64encode(each).decode() for each in (expired.pem, expired.key))
    data = {"data": {"tls.crt": pem, "tls.key": key}}
    installed.api.call("PATCH", "secrets", NAMESPACE, SECRET, json=data, headers=MERGE)
    bundle = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": pem}]
    installed.kubectl("patch", WEBHOOKS, CONFIGURATION, "--type=json", "-p", json.dumps(bundle))
    result, message = doctor(installed)["webhook"]
    assert (result, "no valid certificate" in message) == ("failed", True)
    scale(installed, 1)
    wait_for_gates(installed)

    name, _ = hold(space, "third", 3600)
    installed.helm(4, "upgrade", {"replicas": 1, "uninstall": {"restorePods": False}})
    installed.helm(4, "uninstall")
    assert not is_gated(space.find("pods", name))
    installed.assert_gone()
