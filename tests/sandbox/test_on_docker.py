"""The image, the demo and the cluster tests, on a real Docker engine and on kind."""

import os
import re
import signal
import subprocess

import pytest

from kubepace.api.crds import crd_files
from kubepace.demo.batch import BATCH
from kubepace.sandbox import kind
from tests.demo.test_demo import read_until
from tests.sandbox.leftovers import heed_ctrl_c
from tests.support.docker import images
from tests.support.docker.engine import docker_engine
from tests.support.image import ROOT

# The engine needs what the sandbox needs.
pytestmark = [pytest.mark.e2e, pytest.mark.alone, pytest.mark.sandbox]

# Between them, these use everything in which kind differs: its images, its kubelets' ports and
# certificates, its cgroups, the CPU that its system pods take, and its API server's settings.
CLUSTER_TESTS = (
    "tests/sandbox/test_cluster.py",
    "tests/deadlinejob/test_restore_and_release.py",
    "tests/deadlinejob/targets/kubernetes/test_safeguards.py",
    "tests/planner/test_on_cluster.py",
    "tests/security/test_report_admission.py",
)


@pytest.fixture(scope="module")
def engine():
    """An engine that has kind's node image and a network `kind` already, but must pull busybox."""
    with docker_engine() as started:
        images.add_node(started)
        images.add_busybox(started)
        started.move_to_mirror(kind.BUSYBOX_SOURCE)
        started.docker("network", "create", "kind")
        yield started


@pytest.fixture
def demo(engine):
    """`make demo`, in a process group of its own. It must leave the engine as it found it."""
    before = engine.contents()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    group = {"start_new_session": True, "preexec_fn": heed_ctrl_c}
    with engine.start("make", "demo", cwd=ROOT, **pipes, **group) as process:
        yield process
        process.terminate()
        process.wait(timeout=300)
    assert engine.contents() == before


def test_the_dockerfile_builds_an_image_that_runs_unprivileged_and_read_only(engine):
    images.add_python_base(engine)
    engine.run("make", "--directory", ROOT, "image", "IMAGE=kubepace:test")
    locked_down = ("run", "--rm", "--read-only", "--cap-drop=ALL", "--network=none")

    assert engine.docker(*locked_down, "kubepace:test", "crds") == "".join(crd_files().values())
    script = "import monascaclient.client, os, pyghmi, pyroute2, sushy; print(os.getuid())"
    python = (*locked_down, "--entrypoint=python", "kubepace:test")
    assert engine.docker(*python, "-c", script) == "65532\n"


def test_the_cluster_tests_pass_on_one_kind_cluster(engine, tmp_path):
    images.add_python_for_pods(engine)
    before = engine.contents()
    # The operators' logs show which of the processes had a cluster.
    arguments = f"ARGS=--basetemp={tmp_path}/tests {' '.join(CLUSTER_TESTS)}"
    selection = ("MARKS=not e2e and not sandbox", "PROCESSES=2", arguments)
    result = engine.run("make", "--directory", ROOT, "test", *selection, check=False, timeout=1800)
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert "skipped" not in result.stdout
    assert len({log.parents[1] for log in tmp_path.glob("tests/*/*/operator.log")}) == 1
    assert engine.contents() == before


def test_the_demo_shows_its_progress_and_its_saving_on_kind(demo):
    said, _ = demo.communicate(timeout=1200)
    print(said)
    steps = ("kind: Preparing nodes", "kind: Joining worker nodes", "Pulling busybox", "Removing")
    assert re.search(".*".join(steps), said, re.DOTALL)
    assert f"Pulling {kind.NODE_IMAGE}" not in said
    assert re.search(rf"Jobs on time .* {len(BATCH)} of {len(BATCH)} *\n", said)
    assert "kubepace had every job on time" in said
    assert demo.returncode == 0


@pytest.mark.parametrize("step", ["Preparing nodes", "Starting control-plane"])
def test_ctrl_c_while_kind_starts_leaves_nothing_behind(demo, step):
    read_until(demo, f"kind: {step}")
    os.killpg(demo.pid, signal.SIGINT)  # as a terminal does
    said, _ = demo.communicate(timeout=300)
    assert "The cluster has been removed" in said
    assert "Traceback" not in said
