"""A sandbox leaves nothing behind, however its owner ends."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from kubepace.sandbox import cgroups
from kubepace.sandbox.commands import wait_until
from kubepace.sandbox.launch import workspace
from tests.sandbox.leftovers import heed_ctrl_c, leftovers_of, processes_of

OWNER = """
import sys
from kubepace.sandbox import BUSYBOX_IMAGE, throwaway_cluster
with throwaway_cluster() as cluster:
    cluster.kubectl("run", "sleeper", f"--image={BUSYBOX_IMAGE}")
    cluster.kubectl("wait", "pod/sleeper", "--for=condition=Ready", "--timeout=90s")
    print(cluster.folder, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def owner():
    """A process that holds a sandbox with a running pod, and that sandbox's folder."""
    command = [sys.executable, "-c", OWNER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            line = process.stdout.readline().decode().strip()
            assert line, "the sandbox did not start"
            folder = Path(line)
            assert processes_of(folder)
            assert cgroups.find(folder.name)
            yield process, folder
        finally:
            process.kill()


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "stop",
    [
        pytest.param(signal.SIGTERM, id="SIGTERM"),
        pytest.param(signal.SIGINT, id="Ctrl-C", marks=pytest.mark.e2e),
        pytest.param(None, id="end of the block", marks=pytest.mark.e2e),
    ],
)
def test_nothing_is_left(owner, stop):
    process, folder = owner
    if stop:
        process.send_signal(stop)
    else:
        process.stdin.close()
    process.wait(timeout=60)
    assert leftovers_of(folder) == []


@pytest.mark.sandbox
def test_after_sigkill_the_processes_die_and_the_next_start_sweeps_the_rest(owner):
    process, folder = owner
    process.kill()
    wait_until(lambda: not processes_of(folder), "the sandbox's processes to die", timeout=30)
    with workspace():
        assert leftovers_of(folder) == []


def test_a_workspace_in_use_is_not_swept(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with workspace() as first:
        orphan = first.with_name("kubepace-orphan")
        orphan.mkdir()
        with workspace() as second:
            assert set(first.parent.iterdir()) == {first, second}
    assert list(first.parent.iterdir()) == []
