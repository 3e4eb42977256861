"""How Argo CD's script, kubectl and Helm judge the statuses that the real operator writes."""

import subprocess

import pytest
import yaml

from tests.gitops.argo import argo_health
from tests.support.helm import helm
from tests.support.manifests import deadline_job, job_spec, shell, sleeper
from tests.support.space import condition

SMALL = {"max": "20m"}

# A spec, the reason of the condition that it comes to, and what Argo CD should then show.
CASES = {
    "running": ({}, "Ready", "Steering", "Healthy"),
    "suspended": ({"suspend": True}, "Ready", "Suspended", "Healthy"),
    "on-time": ({"job": job_spec(shell("true"))}, "Ready", "OnTime", "Healthy"),
    "at-risk": (
        {"job": job_spec(sleeper(), pod={"nodeSelector": {"no": "such"}}), "deadline": "10m"}
        | {"work": {"cpuSeconds": 1000}},
        *("AtRisk", "PodPending", "Degraded"),
    ),
    "missed": ({"deadline": "1s"}, "DeadlineMet", "Missed", "Degraded"),
    "late": ({"deadline": "1s", "job": job_spec(sleeper(2))}, "DeadlineMet", "Late", "Degraded"),
    "stopped": ({"deadline": "3s", "onMiss": "Stop"}, "DeadlineMet", "Stopped", "Degraded"),
    "failed": (
        {"job": job_spec(shell("false"), backoffLimit=0)},
        *("Stalled", "JobFailed", "Degraded"),
    ),
    "no-job": ({"jobRef": {"name": "none"}}, "Stalled", "JobNotFound", "Degraded"),
}


@pytest.fixture(scope="module")
def created(module_space):
    return {name: module_space.submit(name, cpu=SMALL, **case[0]) for name, case in CASES.items()}


def settled(space, name):
    _, kind, reason, *_ = CASES[name]

    def arrived(status):
        started = condition(status, "Ready").get("reason") != "Starting"
        return started and condition(status, kind).get("reason") == reason

    space.wait_status(name, arrived, reason)
    return space.find("deadlinejobs", name)


@pytest.mark.parametrize("major", [3, 4])
@pytest.mark.usefixtures("created")  # so that those jobs run meanwhile
def test_helm_waits_and_a_missed_deadline_blocks_no_upgrade(cluster, module_space, tmp_path, major):
    space, name = module_space, f"helm{major}"
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: job, version: 1.0.0}")
    manifest = deadline_job(name, cpu=SMALL, deadline="2s", onMiss="Stop")
    (tmp_path / "templates/job.yaml").write_text(yaml.safe_dump(manifest))

    def run(*arguments):
        command = [helm(major), *arguments, "--wait", "--timeout=60s", "-n", space.name]
        done = subprocess.run(command, env=cluster.env, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr

    run("install", name, tmp_path)
    if major == 4:  # Helm 3 does not wait for custom resources.
        assert condition(space.status(name), "Ready")["status"] == "True"
    space.wait_condition(name, "DeadlineMet", "Stopped", truth="False")
    stopped = space.status(name)
    run("upgrade", name, tmp_path)
    assert space.status(name) == stopped
    run("uninstall", name)
    assert space.find("deadlinejobs", name) is None


@pytest.mark.parametrize("name", CASES)
def test_argo_cd_shows_trouble_as_degraded(module_space, created, name):
    assert argo_health(settled(module_space, name)) == CASES[name][-1]


def test_argo_cd_waits_until_the_operator_has_seen_the_spec(module_space, created):
    waiting = "Progressing"
    assert argo_health(created["running"]) == waiting
    assert argo_health(created["running"] | {"status": None}) == waiting
    settled(module_space, "on-time")
    assert argo_health(module_space.try_edit("on-time", margin="1m").json()) == waiting
    module_space.wait_condition("on-time", "EditIgnored")
    assert argo_health(module_space.find("deadlinejobs", "on-time")) == "Healthy"


def test_kubectl_waits_for_conditions_and_for_the_phase(cluster, module_space, created):
    def waits(name, what, timeout=60):
        arguments = f"deadlinejob/{name}", f"--for={what}", f"--timeout={timeout}s"
        done = cluster.kubectl("wait", "-n", module_space.name, *arguments, check=False)
        return done.returncode == 0

    assert waits("on-time", "condition=DeadlineMet")
    assert waits("late", "jsonpath={.status.phase}=Succeeded")
    assert waits("stopped", "jsonpath={.status.finishedAt}")
    assert waits("stopped", "condition=Ready")
    assert not waits("stopped", "condition=DeadlineMet", timeout=0)
