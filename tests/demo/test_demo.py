"""`kubepace demo`, as a user runs it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from kubepace.demo.jobs import PACED
from kubepace.sandbox.tools import cache_folder
from tests.sandbox.leftovers import heed_ctrl_c, leftovers_of

DEMO = [Path(sys.executable).with_name("kubepace"), "demo"]
LINK = f'job/default/{PACED.name}"'
ROW = r"{}\s+(on time|late)\s+(.+?) s\s+([\d.]+)\s+([\d.]+)\s+(\d+)"


def read_until(demo, words):
    said = ""
    while words not in said:
        line = demo.stdout.readline()
        assert line, said
        said += line
    return said


@contextmanager
def racing_demo(*flags):
    """The demo in a process group of its own, once its pods are running, and its page's address."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    group = {"start_new_session": True, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen([*DEMO, *flags], **group, **pipes) as demo:
        try:
            said = read_until(demo, "% at")
            yield demo, re.search(r"Status page: (http://127\.0\.0\.1:\d+/)", said)[1]
        finally:
            demo.terminate()


def fetch(address):
    """From the machine's own network, as its browser would."""
    with requests.Session() as session:
        session.trust_env = False
        reply = session.get(address, timeout=20)
    assert reply.status_code == 200, reply.text
    return reply.text


def folder_of(demo):
    """Of all the clusters on this machine, the one whose folder the demo holds open."""
    held = {descriptor.resolve() for descriptor in Path(f"/proc/{demo.pid}/fd").iterdir()}
    [folder] = [path for path in held if path.parent == cache_folder("clusters").resolve()]
    return folder


@pytest.mark.e2e
@pytest.mark.cluster
def test_the_deadline_job_is_on_time_on_less_cpu_than_the_generous_job():
    with racing_demo() as (demo, address):
        assert LINK in fetch(address)
        said, _ = demo.communicate(timeout=240)
    assert demo.returncode == 0, said
    with pytest.raises(requests.ConnectionError):
        fetch(address)

    small, generous, paced = (
        re.search(ROW.format(title), said)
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
    with racing_demo() as (demo, _):
        folder = folder_of(demo)
        os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
        said, _ = demo.communicate(timeout=60)
    assert demo.returncode == 130
    assert "Traceback" not in said
    assert leftovers_of(folder) == []
    with pytest.raises(ProcessLookupError):
        os.killpg(demo.pid, 0)  # the operator was in this group


@pytest.mark.e2e
@pytest.mark.sandbox
def test_the_page_can_be_kept_open_after_the_race():
    with racing_demo("--keep-open") as (demo, address):
        folder = folder_of(demo)
        assert "Peak CPU" in read_until(demo, "until you press Ctrl-C")
        assert LINK in fetch(address)
        os.killpg(demo.pid, signal.SIGINT)
        said, _ = demo.communicate(timeout=60)
    assert demo.returncode == 0, said
    assert leftovers_of(folder) == []


def test_without_a_cluster_it_says_what_is_missing(tmp_path):
    env = os.environ | {"PATH": str(tmp_path), "KUBEPACE_CLUSTER": "kind"}
    result = subprocess.run(DEMO, env=env, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "needs a Docker engine" in result.stderr
    assert "Traceback" not in result.stderr
