"""The installed programs, on terminals and in pipes, and for as long as they watch."""

import json
import os
import pty
import re
import signal
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from tests.status.terminal.objects import held_job, job, job_at_risk, job_on, store
from tests.status.workloads import workflow
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

CLEAR, LEAVE_SCREEN = "\x1b[2J", "\x1b[?1049l"


class Running:
    def __init__(self, words, env, on_terminal):
        ours, theirs = pty.openpty() if on_terminal else os.pipe()
        self.process = subprocess.Popen(
            ["kubectl", "pace", *words],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
        )
        os.close(theirs)
        self._bytes = b""
        self._reader = threading.Thread(target=self._read, args=(ours,), daemon=True)
        self._reader.start()

    def _read(self, source):
        # A terminal ends with an error.
        with suppress(OSError), os.fdopen(source, "rb", buffering=0) as stream:
            while chunk := stream.read(65536):
                self._bytes += chunk

    @property
    def text(self):
        return self._bytes.decode(errors="replace")

    def wait(self, pattern):
        wait_for(lambda: re.search(pattern, self.text), pattern, 30, lambda: self.text)

    def end(self):
        code = self.process.wait(30)
        self._reader.join(30)
        assert "Traceback" not in self.text, self.text
        return code


@contextmanager
def running(env, *words, on_terminal=False):
    started = Running(words, env, on_terminal)
    try:
        yield started
    finally:
        started.process.kill()
        started.process.wait()


@pytest.mark.parametrize(
    ("env", "has_colour", "bar"),
    [({}, True, "█"), ({"NO_COLOR": "1", "LC_ALL": "C"}, False, "###")],
)
def test_a_terminal_gets_what_it_can_show(scene, installed, env, has_colour, bar):
    with running(installed | env, "backup", "-n", scene.name, on_terminal=True) as shown:
        assert shown.end() == 0
    assert ("\x1b[" in shown.text) == has_colour
    assert bar in shown.text


def test_a_list_on_a_terminal_ends_with_the_next_step(scene, installed):
    env = installed | {"NO_COLOR": "1"}
    with running(env, "dj", "-n", scene.name, on_terminal=True) as shown:
        assert shown.end() == 0
    assert shown.text.splitlines()[-2:] == [
        "1 in trouble, 1 fine, 1 done",
        f"Next: kubectl pace status deadlinejob/encode -n {scene.name}",
    ]


def test_a_closed_pipe_ends_it_quietly(scene, installed):
    ours, theirs = os.pipe()
    os.close(ours)
    with os.fdopen(theirs, "wb") as closed:
        for more in ([], ["-w"], ["-o", "json"]):
            words = ["kubepace", "status", "-n", scene.name, *more]
            options = {"stdout": closed, "stderr": subprocess.PIPE, "timeout": 30}
            assert subprocess.run(words, env=installed, **options).stderr == b""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_watch_redraws_a_terminal_and_gives_it_back(stage, installed, stop):
    now = int(time.time())
    store(stage, job("first", now))
    with running(installed, "dj", "-w", "-n", stage.name, on_terminal=True) as shown:
        shown.wait("deadlinejob/first")
        store(stage, job_at_risk("second", now))
        shown.wait("NeedsMoreCpu")
        shown.process.send_signal(stop)
        assert shown.end() == 128 + stop
    last = shown.text.rpartition(CLEAR)[2]
    assert re.findall(r"deadlinejob/(\w+)", last) == ["second", "first"]
    assert LEAVE_SCREEN in last


def test_a_watch_in_a_pipe_outlives_an_outage_and_an_expired_version(
    api, stage, installed, tmp_path
):
    now, faults = int(time.time()), []
    store(stage, job("first", now))
    expired = {"type": "ERROR", "object": {"code": 410, "message": "too old"}}
    is_down = threading.Event()

    def intercept(request):
        if is_down.is_set():
            return Answer(b"down", 503)
        if "watch=true" in request.target and len(faults) < 2:
            faults.append(request)
            if len(faults) == 1:
                stage.delete("deadlinejobs", "first")
                return Answer(json.dumps(expired).encode() + b"\n")
            is_down.set()
            return Answer(b'{"type": "ADD')
        return None

    with (
        api_proxy(api, tmp_path, intercept) as proxy,
        running(installed | proxy.env, "dj", "-w", "-n", stage.name) as shown,
    ):
        shown.wait("first +Gone")
        shown.wait("down. Still trying")
        store(stage, job_at_risk("second", now))
        is_down.clear()
        shown.wait("second +AtRisk")
        stage.delete("deadlinejobs", "second")
        shown.wait("second +Gone")
    assert [shown.text.count(each) for each in ("NAME", "first", "Still", "\x1b")] == [1, 2, 1, 0]


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_watch_of_the_plan_follows_a_job_from_its_hold_to_its_node(stage, installed, on_terminal):
    now = int(time.time())
    store(stage, held_job("first", now))
    with running(installed, "--plan", "-w", "-n", stage.name, on_terminal=on_terminal) as shown:
        shown.wait("1 job waits by plan")
        stage.delete("deadlinejobs", "first")
        store(stage, job_on("worker", "first", now))
        shown.wait(r"1 paced job runs on 1 node\.")


def test_a_watch_of_a_name_waits_for_it_and_streams_json(stage, installed):
    with running(installed, "dj/late", "-w", "-o", "json", "-n", stage.name) as shown:
        shown.wait("Watching")
        store(stage, job_at_risk("late", int(time.time())))
        shown.wait(r'(?s)"advice".*\n}\n')
    last = shown.text[shown.text.rindex("\n{\n") :]
    assert json.loads(last)["status"]["advice"]["cpuMax"] == "2600m"


@pytest.mark.parametrize("on_terminal", [True, False])
@pytest.mark.parametrize("words", [[], ["workflow/nightly"]])
def test_a_watch_follows_a_run_into_risk(stage, installed, words, on_terminal):
    history, jobs = workflow(int(time.time()))
    for body in (history, *jobs):
        store(stage, body)
    with running(installed, *words, "-w", "-n", stage.name, on_terminal=on_terminal) as shown:
        shown.wait("2 of 4 steps done")
        risky = workflow(int(time.time()), at_risk=True)[0]["status"]
        changed = stage.find("workflowhistories", "nightly") | {"status": risky}
        stage.api.call("PUT", "workflowhistories", stage.name, "nightly", json=changed)
        shown.wait("CpuMaxTooLow")
    assert "deadlinejob/" not in shown.text
