"""Ordinary errors, and the plug-in's arguments, with no cluster."""

import subprocess
import sys
import time

import pytest

from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.cli import kubectl
from kubepace.common.errors import TransientError
from kubepace.kube.client import ApiError
from kubepace.status.terminal import completion
from kubepace.status.terminal.reader import KindCache
from tests.support.api_proxy import write_kubeconfig
from tests.support.loopback import Answer, dead_address, serving


def assert_one_line(ran, cause):
    assert (ran.code, ran.out, len(ran.err.splitlines())) == (1, "", 1), ran
    assert cause in ran.err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "cannot be loaded: it is missing"),
        (["--watch"], "cannot be loaded: it is missing"),
        (["gadget/a"], "'gadget' is not a kind. The kinds are deadlinejobs (dj), "),
        (["cronjobs"], "Name a CronJob"),
        (["cj/a,b"], "is not a name"),
        (["workflow/" + "x" * 254], "up to 253 characters"),
        (["cj/a", "--run", "b"], "--run needs a workflow"),
        (["wf/a", "-l", "b=c"], "-l cannot be used"),
        (["wf/a", "--plan"], "--plan takes no name"),
        (["dj", "a", "b"], "Give one NAME"),
        (["dj/a", "dj/b"], "Give one NAME"),
        (["dj/a,metadata.name!=b"], "is not a name"),
        (["\x1b[2J"], r"'\x1b[2J' is not a name"),
        ([""], "is not a name"),
    ],
)
def test_bad_words(run, words, cause):
    assert_one_line(run("status", *words), cause)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Answer(b"404 page not found", 404), "Run `kubepace crds | kubectl apply -f -`"),
        (Answer({"message": "no"}, 403), "you may not list"),
        (Answer({"message": "no"}, 401), "the cluster refused your credentials"),
        (Answer(b"\x1b[2J down", 503), r"\x1b[2J down"),
        (Answer(b"<html>"), "did not answer"),
        (Answer({"message": "the continue token has expired"}, 410), "token has expired"),
        (Answer({"hello": 1}), "not that of a Kubernetes API server"),
    ],
)
def test_a_server_that_gives_nothing(run, tmp_path, answer, cause):
    with serving(lambda _: answer) as server:
        flags = ("--kubeconfig", write_kubeconfig(tmp_path / "config", server.url))
        assert_one_line(run("status", *flags), cause)
        assert_one_line(run("status", "-w", *flags), cause)


def test_a_server_that_is_not_there(run, tmp_path):
    with dead_address(listening=False) as address:
        flags = ("--kubeconfig", write_kubeconfig(tmp_path / "config", f"http://{address}"))
        assert_one_line(run("status", *flags), f"from http://{address}: the API server did not")
        assert_one_line(run("status", *flags, "--context", "other"), "other")
        assert_one_line(run("status", *flags, "-n", ".."), "'..' is not a name")


@pytest.mark.parametrize(
    ("error", "synced_ago", "is_reported"),
    [
        (TransientError("the watch was ended early"), 0, False),
        (TransientError("the API server did not answer"), 60, True),
        (ApiError(410, "too old"), 60, False),
        (ApiError(403, "no watch"), 0, True),
    ],
)
def test_a_watch_that_the_next_list_restores_is_not_reported(error, synced_ago, is_reported):
    cache = KindCache(None, DEADLINE_JOB, None, {}, keeps_bodies=False)
    cache.reflector.error, cache.reflector.synced_at = error, time.time() - synced_ago
    assert (cache.error is error) == is_reported


def test_completion_is_silent_when_it_cannot_help(run, tmp_path, monkeypatch):
    monkeypatch.setattr(completion, "COMPLETION_SECONDS", 0.1)
    with dead_address(listening=True) as address:
        mute = write_kubeconfig(tmp_path / "config", f"http://{address}")
        for path in (mute, str(tmp_path / "missing")):
            ran = run("--kubeconfig", path, "-n", "", program=kubectl.complete)
            assert (ran.code, ran.out, ran.err) == (0, ":4\n", "")


@pytest.mark.parametrize(
    ("typed", "offers"),
    [
        (["doc"], ["doctor", ":4"]),
        (["status", "doc"], [":4"]),
        (["--wa"], ["--watch", ":4"]),
        (["--context", ""], ["test", ":4"]),
        (["--output=j"], ["json", ":4"]),
        (["--kubeconfig", ""], [":0"]),
    ],
)
def test_completion_without_a_cluster(run, tmp_path, monkeypatch, typed, offers):
    with dead_address(listening=False) as address:
        monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "c", f"http://{address}"))
        assert run(*typed, program=kubectl.complete).out.split() == offers


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ([], "status"),
        (["status", "doctor"], "status"),
        (["-n", "doctor"], "status"),
        (["dj", "doctor"], "status"),
        (["doctor"], "doctor"),
        (["--context", "a", "doctor"], "doctor"),
    ],
)
def test_the_plug_in_picks_its_command(run, words, command):
    usage = run(*words, "--help", program=kubectl.main).out
    assert f" {command} [OPTIONS]" in usage


def test_help_does_not_import_the_kubernetes_client():
    script = (
        "import atexit, sys; atexit.register(lambda: print('kubernetes' in sys.modules));"
        "from kubepace.cli.kubectl import main; main()"
    )
    ran = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, timeout=60)
    assert b"--all-namespaces" in ran.stdout
    assert ran.stdout.split()[-1] == b"False"
