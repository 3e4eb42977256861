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

from kubepace.demo.batch import BATCH, NODE_CPU
from kubepace.sandbox.tools import cache_folder
from tests.sandbox.leftovers import heed_ctrl_c, leftovers_of

DEMO = [Path(sys.executable).with_name("kubepace"), "demo"]
LINK = f"job/with-kubepace/{BATCH[0].name}-"


def read_until(demo, words):
    said = ""
    while words not in said:
        line = demo.stdout.readline()
        assert line, said
        said += line
    return said


@contextmanager
def running_demo(*flags):
    """The demo in a process group of its own, its page's address, and its output until pods run."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    group = {"start_new_session": True, "preexec_fn": heed_ctrl_c}
    with subprocess.Popen([*DEMO, *flags], **group, **pipes) as demo:
        try:
            said = read_until(demo, "Jobs on each node")
            yield demo, re.search(r"Status page: (http://127\.0\.0\.1:\d+/)", said)[1], said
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
@pytest.mark.alone
@pytest.mark.sandbox
def test_every_job_is_on_time_on_a_third_fewer_node_minutes_and_the_page_stays_open():
    with running_demo("--keep-open") as (demo, address, said):
        folder = folder_of(demo)
        said += read_until(demo, "until you press Ctrl-C")
        print(said)
        assert LINK in fetch(f"{address}status/jobs")
        os.killpg(demo.pid, signal.SIGINT)
        demo.communicate(timeout=60)
    assert demo.returncode == 0
    assert leftovers_of(folder) == []
    with pytest.raises(requests.ConnectionError):
        fetch(address)

    assert re.search(rf"Jobs on time .* {len(BATCH)} of {len(BATCH)} *\n", said)
    submitted, paced = map(float, re.search(r"Node-minutes +(\S+) +(\S+)", said).groups())
    # No node does more than its CPU allows, so a lower figure would be a fault of the measuring.
    least = sum(job.cpu_seconds for job in BATCH) / NODE_CPU / 60
    assert least < paced <= 2 / 3 * submitted
    assert " is held " in said
    assert " is steered to " in said


@pytest.mark.e2e
@pytest.mark.sandbox
def test_ctrl_c_leaves_nothing_behind():
    with running_demo() as (demo, _, _):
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
