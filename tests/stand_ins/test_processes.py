"""Tasks are real processes: held to their cpus, measured, signalled, and never left behind."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mesos import burn_command, mesos_site
from tests.support.mesos.probing import call, deployed, reach, soon


def pid_in(path):
    return soon(lambda: path.exists() and path.read_text().strip(), "the task's pid")


def test_all_of_a_tasks_processes_share_its_cpus(site):
    command = f"{burn_command(0.2)} & {burn_command(0.2)}; wait"
    site.chronos.add({"name": "job", "command": command, "cpus": 0.2})
    (task,) = reach(site, "job", "FINISHED")
    assert task.cpu_seconds == pytest.approx(0.4, abs=0.1)
    assert task.cpu_seconds / (task.ended_at - task.started_at) < 0.3


def test_a_task_that_ignores_sigterm_is_killed_after_its_grace_period(site, tmp_path):
    command = f"trap '' TERM; echo $$ > {tmp_path}/pid; sleep 60"
    site.marathon.add({"id": "app", "cmd": command, "taskKillGracePeriodSeconds": 0.5})
    pid = pid_in(tmp_path / "pid")
    call(site.marathon, "DELETE", "/v2/apps/app")
    (task,) = reach(site, "app", "KILLED")
    assert task.ended_at - task.started_at >= 0.5
    assert not Path("/proc", pid).exists()


def test_work_with_a_checkpoint_survives_a_resize(site, tmp_path):
    command = f"{burn_command(1, tmp_path / 'saved')} && echo done >> {tmp_path}/ends"
    site.marathon.add({"id": "app", "cmd": command, "cpus": 0.2, "backoffSeconds": 300})
    deployed(site, "/app")
    soon(lambda: site.tasks("app")[0].cpu_seconds > 0.3, "some work")
    call(site.marathon, "PATCH", "/v2/apps/app", {"cpus": 1})
    tasks = reach(site, "app", "KILLED", "FINISHED")
    assert sum(task.cpu_seconds for task in tasks) == pytest.approx(1, abs=0.15)
    assert (tmp_path / "ends").read_text() == "done\n"


def test_tasks_end_with_their_site(tmp_path):
    with mesos_site() as site:
        site.marathon.add({"id": "app", "cmd": f"sleep 60 & echo $! > {tmp_path}/pid; wait"})
        pid = pid_in(tmp_path / "pid")
    assert not Path("/proc", pid).exists()


HOST = """
import sys
from tests.support.mesos import mesos_site
with mesos_site() as site:
    site.marathon.add({"id": "app", "cmd": sys.argv[1], "cpus": 0.1})
    sys.stdin.read()
"""


def test_tasks_end_when_the_test_process_is_killed(tmp_path, pytestconfig):
    command = [sys.executable, "-c", HOST, f"{burn_command(60)} & echo $! > {tmp_path}/pid; wait"]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        cwd=pytestconfig.rootpath,
        env={"TMPDIR": str(tmp_path), "PATH": "/usr/bin:/bin"},
    ) as host:
        process = Path("/proc", pid_in(tmp_path / "pid"))
        assert process.exists()
        host.kill()
    soon(lambda: not process.exists(), "the task to end")
