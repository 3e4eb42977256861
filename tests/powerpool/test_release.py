"""`kubepace release` on the real API server. The tests write the operator's answers themselves."""

import subprocess
import sys
import time
import uuid

import pytest

from kubepace.api.names import FINALIZER, RELEASE_ANNOTATION
from tests.support.space import seconds
from tests.support.waiting import wait_for

HEAD = {"apiVersion": "kubepace.io/v1alpha1"}
MERGE = {"Content-Type": "application/merge-patch+json"}


class Pools:
    def __init__(self, cluster, api):
        self.cluster, self.api, self.label = cluster, api, uuid.uuid4().hex[:8]
        self.made, self.processes = [], []

    def create(self, plural, kind, name, spec, **metadata):
        body = HEAD | {"kind": kind, "metadata": {"name": name} | metadata, "spec": spec}
        self.api.call("POST", plural, json=body)
        self.made.append((plural, name))

    def patch(self, plural, name, **body):
        self.api.call("PATCH", plural, name=name, json=body, headers=MERGE)

    def add(self, name, *asleep, label=None):
        metadata = {"labels": {"test": label or self.label}, "finalizers": [FINALIZER]}
        self.create("powerpools", "PowerPool", name, {"nodes": []}, **metadata)
        for machine in asleep:
            self.create("powernodes", "PowerNode", machine, {})
            self.patch("powernodes", f"{machine}/status", status={"pool": name, "state": "Off"})

    def until(self, name):
        metadata = self.api.call("GET", "powerpools", name=name)["metadata"]
        return metadata.get("annotations", {}).get(RELEASE_ANNOTATION)

    def answer(self, name, reason="Released", message="", lets_go=True):
        released = {"type": "Released", "status": "True", "reason": reason, "message": message}
        released["lastTransitionTime"] = "2030-01-01T00:00:00Z"
        self.patch(
            "powerpools",
            f"{name}/status",
            status={"conditions": [released], "release": self.until(name)},
        )
        if lets_go:
            self.patch("powerpools", name, metadata={"finalizers": None})

    def start(self, *arguments):
        command = [sys.executable, "-m", "kubepace", "release", f"-ltest={self.label}", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.processes.append(subprocess.Popen(command, env=self.cluster.env, **pipes))

    def outcome(self):
        out, error = self.processes[-1].communicate(timeout=60)
        assert "Traceback" not in error
        return self.processes[-1].returncode, out, error

    def run(self, *arguments):
        self.start(*arguments)
        return self.outcome()


@pytest.fixture
def pools(cluster, api):
    pools = Pools(cluster, api)
    yield pools
    for process in pools.processes:
        process.kill()
        process.communicate()
    for plural, name in pools.made:
        pools.patch(plural, name, metadata={"finalizers": None})
        api.call("DELETE", plural, name=name)


def test_it_waits_for_its_pools_and_says_what_came_on(pools):
    [node] = (each["metadata"]["name"] for each in pools.api.call("GET", "nodes")["items"])
    pools.add("ours", node, "booting", "disabled")
    pools.patch("powernodes", "disabled", spec={"enabled": False})
    pools.add("theirs", label="other")
    began = time.time()
    pools.start("--timeout=20m")
    until = wait_for(lambda: pools.until("ours"), "the annotation")
    assert began + 1499 <= seconds(until) <= time.time() + 1500
    pools.add("late")
    wait_for(lambda: pools.until("late"), "a new pool to be asked too")
    pools.answer("ours")
    pools.answer("late")
    code, out, _ = pools.outcome()
    assert code == 0
    assert [line for line in out.splitlines() if line.startswith("ours: ")] == [
        f"ours: on and Ready: {node}",
        "ours: on, and still booting: booting",
        "ours: not up: disabled",
    ]
    assert pools.until("theirs") is None

    assert "ours manages its machines again" in pools.run("--undo")[1]
    assert pools.until("ours") is None


def test_it_fails_and_names_the_pools_and_machines(pools):
    pools.add("unserved", "sleeper")
    pools.add("held")
    pools.start("--timeout=2")
    wait_for(lambda: pools.until("held"), "the annotation")
    pools.answer("held", lets_go=False)
    code, _, error = pools.outcome()
    assert code == 1
    assert "unserved is not released after 2s (not up: sleeper): No operator" in error
    assert "held is not released after 2s" in error


def test_machines_that_were_left_behind_are_a_failure(pools):
    pools.add("broken")
    pools.answer("broken", message="an answer to an earlier request")
    pools.start()
    wait_for(lambda: pools.until("broken"), "the annotation")
    pools.answer("broken", "LeftBehind", "node7 would not start")
    code, _, error = pools.outcome()
    assert code == 1
    assert error == "kubepace: PowerPool broken left machines behind: node7 would not start\n"


def test_no_pools_is_a_success(pools):
    assert pools.run() == (0, "There are no PowerPools.\n", "")


@pytest.mark.parametrize(
    ("argument", "code", "cause"),
    [
        ("--timeout=soon", 2, "not a duration"),
        ("--timeout=0", 2, "from 1s to 24h"),
        ("--selector=a in", 1, "unable to parse"),
    ],
)
def test_bad_input_is_named(pools, argument, code, cause):
    found, _, error = pools.run(argument)
    assert found == code
    assert cause in error
