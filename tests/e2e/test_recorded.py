"""A trace from the real cluster replays, and foretells what the real operator then does."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from kubepace.api.units import parse_cpu
from tests.support.manifests import capped, job_spec, worker
from tests.support.space import seconds
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

KUBEPACE = [sys.executable, "-m", "kubepace"]
WORK, CPU = 16, "400m"
SLACK = 3.5


@contextmanager
def recording(cluster, space, path):
    log = path.with_suffix(".log")
    command = [*KUBEPACE, "trace", "--kubernetes", "-n", space.name, "-o", path]
    with log.open("w") as stderr:
        process = subprocess.Popen(command, env=cluster.env | cluster.operator_env, stderr=stderr)
    try:
        wait_for(lambda: "Recording" in log.read_text(), "the recorder", explain=log.read_text)
        yield
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0, log.read_text()
    finally:
        process.kill()
        process.wait()


def only_task(path):
    [task] = json.loads(path.read_text())["tasks"]
    assert task["terminated"] == "TASK_FINISHED"
    return task


def between(task, first, last):
    return seconds(task[last] + "Z") - seconds(task[first] + "Z")


def test_a_paced_job_is_predicted_from_its_unpaced_run(cluster, space, python_image, tmp_path):
    job = job_spec(worker(WORK, resources=capped(CPU)))
    as_written, paced = tmp_path / "as-written.json", tmp_path / "paced.json"

    with recording(cluster, space, as_written):
        space.create("jobs", "plain", spec=job)
        wait_for(lambda: space.find("jobs", "plain")["status"].get("completionTime"), "it", 150)
    space.delete("jobs", "plain")
    wait_for(lambda: not space.items("pods"), "its pod to go")
    plain = only_task(as_written)
    assert plain["cpu_seconds"] == pytest.approx(WORK, rel=0.1)

    # The operator is told just what the simulator takes from the trace.
    deadline = SLACK * between(plain, "time_started", "time_ended")
    spec = {"deadline": f"{deadline:g}s", "cpu": {"max": CPU}, "progress": {"log": {}}}
    work = {"cpuSeconds": plain["cpu_seconds"], "uncertainty": 0}
    with recording(cluster, space, paced):
        space.submit("paced", job=job, work=work, reserve=0, **spec)
        status = space.wait_finished("paced", timeout=deadline + 60)
    real = only_task(paced)
    assert status["resizes"] > 0, space.explain("paced")
    held, finish = real["cpu_seconds_held"], between(real, "time_submitted", "time_ended")
    assert held == pytest.approx(status["cpuSecondsHeld"], rel=0.1)

    options = ["--slack", str(SLACK), "--estimate-error", "0", "--cpu-max", CPU, "--progress"]
    replay = subprocess.run(
        [*KUBEPACE, "simulate", as_written, "--json", "--reserve", "0", *options],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert replay.returncode == 0, replay.stderr
    predicted = json.loads(replay.stdout)["comparisons"]["pacing"]["rows"]["kubepace"]
    figures = {
        "finish": (predicted["turnaround_seconds"], finish),
        "held": (predicted["core_hours"] * 3600, held),
    }
    print(f"predicted and real: {figures}", *status["decisions"], sep="\n")
    for name, (simulated, measured) in figures.items():
        assert simulated == pytest.approx(measured, rel=0.1), (name, space.explain("paced"))
    # Otherwise a simulator that did not pace at all would pass.
    assert held < 0.7 * parse_cpu(CPU) * between(plain, "time_started", "time_ended")
