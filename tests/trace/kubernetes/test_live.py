"""Recording from a stand-in for an API server that misbehaves."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

from kubepace.common.backoff import Backoff
from kubepace.common.errors import TerminalError, TransientError
from kubepace.trace.reader import read_trace
from kubepace.trace.writer import writing_trace
from tests.support.api_proxy import write_kubeconfig
from tests.support.loopback import Answer, dead_address, serving
from tests.support.waiting import wait_for
from tests.trace.kubernetes.objects import listing, pod, traced

FORBIDDEN = Answer({"message": "forbidden\x1b[2J"}, 403)


def recorded(folder, answer, duration="0s"):
    with serving(answer) as server:
        kubeconfig = write_kubeconfig(folder / "kubeconfig", server.url)
        return traced(folder, kubeconfig=kubeconfig, duration=duration)


def events(*pairs):
    lines = (json.dumps({"type": kind, "object": item}) + "\n" for kind, item in pairs)
    return Answer("".join(lines).encode())


def test_it_outlives_broken_watches_and_ends_on_a_signal(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("kubepace.kube.client.RETRY", Backoff(first=0.01, longest=0.1))
    lists = [
        listing(pod("early"), pod("missed"), pod("gone"), pod("stays")),
        listing(
            pod("early", end=20, version=2), pod("missed"), pod("gone"), pod("stays"), version=2
        ),
        listing(pod("early", end=20, version=2), pod("missed", end=30), pod("stays"), version=5),
    ]
    watches = [
        events(("MODIFIED", pod("early", end=20, version=2))),
        Answer(b'{"type": "MODI\n'),
        Answer(b'{"log in": true}\n'),
        events(("ERROR", {"code": 410, "message": "too old"})),
        events(("ADDED", pod("odd", cpu="lots")), ("ADDED", pod("late", end=40, version=6))),
    ]
    versions = []

    def answer(request):
        if request.path != "/api/v1/pods":
            return FORBIDDEN
        if "watch=true" not in request.target:
            return Answer(lists.pop(0))
        if watches:
            versions.append(request.target.partition("resourceVersion=")[2][0])
            return watches.pop(0)
        if versions[-1]:
            versions.append(None)
            os.kill(os.getpid(), signal.SIGTERM)
        return events()

    trace = recorded(tmp_path, answer, duration="30s")
    assert versions == ["1", "2", "2", "2", "5", None]
    assert Counter((task["task_id"], task["terminated"]) for task in trace["tasks"]) == {
        ("early", "TASK_FINISHED"): 1,
        ("missed", "TASK_FINISHED"): 1,
        ("gone", "TASK_LOST"): 1,
        ("late", "TASK_FINISHED"): 1,
    }
    [running] = trace["incomplete_tasks"]
    assert not running.keys() & {"time_ended", "cpu_seconds"}
    summary = capsys.readouterr().err
    for said in ("Cannot list nodes", "watch of pods", "Pod odd", "CPU time could not be read"):
        assert said in summary
    assert "\x1b" not in summary


def test_a_recording_that_is_killed_leaves_a_whole_trace(tmp_path):
    watches = [events(("ADDED", pod("late", end=40, version=6)))]
    output = tmp_path / "trace.json"
    output.write_text("last week")
    (tmp_path / "trace.json.earlier-1").write_text("the week before")

    def answer(request):
        if request.path != "/api/v1/pods":
            return FORBIDDEN
        if "watch=true" not in request.target:
            return Answer(listing(pod("early", end=20), pod("runs")))
        return watches.pop() if watches else events()

    with serving(answer) as server:
        kubeconfig = write_kubeconfig(tmp_path / "kubeconfig", server.url)
        command = ["-m", "kubepace", "trace", "--kubernetes", "--kubeconfig", kubeconfig]
        with subprocess.Popen([sys.executable, *command], cwd=tmp_path) as recorder:
            try:
                wait_for((tmp_path / "trace.json.earlier-2").exists, "the earlier file")
                wait_for(lambda: output.exists() and "late" in output.read_text(), "a checkpoint")
            finally:
                recorder.kill()
    trace = read_trace(str(output))
    ended = [(task.task_id, task.is_complete) for task in trace.tasks]
    assert ended == [("early", True), ("late", True), ("runs", False)]
    assert trace.time_recording_started
    kept = [path.read_text() for path in sorted(tmp_path.glob("trace.json.*"))]
    assert kept == ["the week before", "last week"]


def test_the_earlier_file_goes_once_the_trace_is_finished(tmp_path):
    (tmp_path / "trace.json").write_text("last week")
    with writing_trace(str(tmp_path / "trace.json"), "kubernetes") as writer:
        writer.checkpoint([])
        writer.checkpoint([])
        assert [path.read_text() for path in tmp_path.glob("*.earlier-*")] == ["last week"]
    assert [path.name for path in tmp_path.iterdir()] == ["trace.json"]


@pytest.mark.parametrize("under_nohup", [False, True])
def test_a_closed_terminal_ends_it_with_a_whole_trace_unless_under_nohup(tmp_path, under_nohup):
    watches = [events(("ADDED", pod("late", end=40, version=6)))]

    def answer(request):
        if request.path != "/api/v1/pods":
            return FORBIDDEN
        if "watch=true" not in request.target:
            return Answer(listing(pod("early", end=20)))
        if watches:
            os.kill(os.getpid(), signal.SIGHUP)
            time.sleep(0.3)
            return watches.pop()
        return events()

    before = signal.signal(signal.SIGHUP, signal.SIG_IGN if under_nohup else lambda *_: None)
    try:
        trace = recorded(tmp_path, answer, duration="1s")
    finally:
        signal.signal(signal.SIGHUP, before)
    assert {task["task_id"] for task in trace["tasks"]} == {"early", *["late"] * under_nohup}


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (FORBIDDEN, "needs list and watch on pods"),
        (Answer({"message": "Unauthorized"}, 401), "Log in"),
        (Answer(b"<html>"), "did not answer"),
        (Answer({"hello": 1}), "not that of a Kubernetes API server"),
        (Answer(listing()), "Found no pod or Job"),
    ],
)
def test_nothing_to_record_is_an_error(tmp_path, answer, cause):
    with pytest.raises((TransientError, TerminalError), match=cause):
        recorded(tmp_path, lambda _: answer)
    assert [path.name for path in tmp_path.iterdir()] == ["kubeconfig"]


def test_no_cluster(tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    with pytest.raises(TerminalError, match="cannot be loaded"):
        traced(tmp_path, kubeconfig=str(kubeconfig))
    with pytest.raises(TerminalError, match="--for: 'soon'"):
        traced(tmp_path, kubeconfig=str(kubeconfig), duration="soon")
    with (
        dead_address(listening=False) as address,
        pytest.raises(TransientError, match="not answer"),
    ):
        traced(tmp_path, kubeconfig=write_kubeconfig(kubeconfig, f"http://{address}"))
