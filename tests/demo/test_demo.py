"""`kubepace demo`, as a user runs it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from kubepace.sandbox.cache import cache_folder
from tests.sandbox.leftovers import heed_ctrl_c, leftovers_of

DEMO = [Path(sys.executable).with_name("kubepace"), "demo"]
ROW = r"{}\s+(on time|late)\s+(.+?) s\s+([\d.]+)\s+([\d.]+)\s+(\d+)"


@contextmanager
def racing_demo():
    """The demo in a process group of its own, once its pods are running."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(DEMO, start_new_session=True, preexec_fn=heed_ctrl_c, **pipes) as demo:
        try:
            said = ""
            while "% at" not in said:
                line = demo.stdout.readline()
                assert line, said
                said += line
            yield demo
        finally:
            demo.terminate()


def folder_of(demo):
    """Of all the clusters on this machine, the one whose folder the demo holds open."""
    held = {descriptor.resolve() for descriptor in Path(f"/proc/{demo.pid}/fd").iterdir()}
    [folder] = [path for path in held if path.parent == cache_folder("clusters").resolve()]
    return folder


@pytest.mark.e2e
@pytest.mark.cluster
def test_the_deadline_job_is_on_time_on_less_cpu_than_the_generous_job():
    result = subprocess.run(DEMO, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr

    small, generous, paced = (
        re.search(ROW.format(title), result.stdout)
        for title in ("sized by the guess", "sized generously", "same guess")
    )
    # Each row is its result, finish, peak CPU, mean CPU and resizes.
    assert [row[1] for row in (small, generous, paced)] == ["late", "on time", "on time"]
    assert float(small[4]) < float(paced[4]) < 0.7 * float(generous[4])
    assert float(paced[3]) < float(generous[3])
    assert int(paced[5]) >= 1


@pytest.mark.e2e
@pytest.mark.sandbox
def test_ctrl_c_leaves_nothing_behind():
    with racing_demo() as demo:
        folder = folder_of(demo)
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        said, _ = demo.communicate(timeout=60)
    assert demo.returncode == 130
    assert "Traceback" not in said
    assert leftovers_of(folder) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)  # the operator was in this group


def test_without_a_cluster_it_says_what_is_missing(tmp_path):
    env = os.environ | {"PATH": str(tmp_path), "KUBEPACE_CLUSTER": "kind"}
    result = subprocess.run(DEMO, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "needs a Docker engine" in result.stderr
    assert "Traceback" not in result.stderr
