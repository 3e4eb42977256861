"""Pods that wait at the planner's gate, and the command that releases them."""

import subprocess
import sys
import time

from kubepace.api.names import (
    HOLD_REASON_ANNOTATION,
    PLAN_GATE,
    RELEASE_BY_ANNOTATION,
    RELEASE_CAUSE_ANNOTATION,
)
from kubepace.api.units import format_time
from tests.support.manifests import pod_spec, sleeper

GATED = {"schedulingGates": [{"name": PLAN_GATE}]}


def gated_pod(space, name, due_in=None, *, gates=(PLAN_GATE,), annotations=None, cpu="10m"):
    due = {} if due_in is None else {RELEASE_BY_ANNOTATION: format_time(int(time.time() + due_in))}
    metadata = {"name": name, "annotations": due | (annotations or {})}
    container = sleeper(resources={"requests": {"cpu": cpu}})
    spec = pod_spec(container, schedulingGates=[{"name": each} for each in gates])
    return space.create("pods", name, metadata=metadata, spec=spec)


def gates_of(pod):
    return [gate["name"] for gate in pod["spec"].get("schedulingGates", ())]


def cause_of(pod):
    return pod["metadata"].get("annotations", {}).get(RELEASE_CAUSE_ANNOTATION)


def wait_held(space, name):
    def held():
        pod = space.find("pods", name)
        return HOLD_REASON_ANNOTATION in pod["metadata"].get("annotations", {}) and pod

    return space.wait(name, held, "its hold", 120)


def wait_released(space, name, timeout=120):
    def released():
        pod = space.find("pods", name)
        return PLAN_GATE not in gates_of(pod) and pod

    return space.wait(name, released, "its release", timeout)


def only(space):
    """The variable that keeps a command to this namespace."""
    return {"KUBEPACE_NAMESPACES": f'["{space.name}"]'}


def release(env, *flags):
    command = [sys.executable, "-m", "kubepace", "release", *flags]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=180)
    assert "Traceback" not in done.stderr, done.stderr
    return done.returncode, done.stdout + done.stderr
