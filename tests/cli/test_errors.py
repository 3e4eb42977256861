"""An ordinary error ends any command with its cause, and never with a traceback."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from kubepace import cli
from kubepace.cli import one_line_errors
from tests.support.api_proxy import write_kubeconfig
from tests.support.loopback import Answer, dead_address, serving
from tests.support.waiting import wait_for

CLIENTS = [["release"], ["trace", "--kubernetes"], ["doctor"]]
PAGE = Answer(b"<html>", headers={"Content-Type": "text/html"})


@pytest.fixture
def start(tmp_path):
    def started(*arguments, program=("-m", "kubepace"), shell='"$@"', **options):
        # An empty home and environment, so that no real cluster can be found.
        env = {"HOME": str(tmp_path), "PATH": os.defpath}
        command = ["sh", "-c", f"exec {shell}", "sh", sys.executable, *program, *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        return subprocess.Popen(command, env=env, cwd=tmp_path, text=True, **options)

    return started


def ending(process):
    _, errors = process.communicate(timeout=60)
    return process.returncode, errors


@pytest.fixture
def kubeconfigs(tmp_path):
    """Makes the flags for each error."""
    path = tmp_path / "kubeconfig"

    def holding(content):
        path.write_bytes(content)
        return [str(path)]

    def with_absent_plug_in():
        config = json.loads(Path(write_kubeconfig(path, dead)).read_text())
        program = {"apiVersion": "v1", "command": str(tmp_path / "absent")}
        config["users"][0]["user"] = {"exec": program}
        return holding(json.dumps(config).encode())

    def answering(answer):
        return [write_kubeconfig(path, stack.enter_context(serving(lambda _: answer)).url)]

    with ExitStack() as stack:
        dead = f"https://{stack.enter_context(dead_address(listening=False))}"
        yield {
            "it is missing": lambda: [str(path)],
            "not valid YAML": lambda: holding(b"\xff\x00"),
            "it is empty": lambda: holding(b""),
            "no context 'other'": lambda: [write_kubeconfig(path, dead), "--context", "other"],
            "not an address": lambda: [write_kubeconfig(path, "https://[::1")],
            "log-in program": with_absent_plug_in,
            "did not answer": lambda: [write_kubeconfig(path, dead)],
            "a web page": lambda: answering(PAGE),
            "again": lambda: answering(Answer({"message": "Unauthorized"}, 401)),
        }


@pytest.mark.parametrize("command", CLIENTS, ids=lambda command: command[0])
def test_a_cluster_out_of_reach_is_explained(command, kubeconfigs, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    for cause, flags in kubeconfigs.items():
        monkeypatch.setattr(sys, "argv", ["kubepace", *command, "--kubeconfig", *flags()])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        assert ended.value.code
        assert cause in f"{ended.value.code} {capsys.readouterr().out}"


def test_run_is_not_thrown_by_a_web_page(start, kubeconfigs):
    status, errors = ending(start("run", "--kubeconfig", *kubeconfigs["a web page"]()))
    assert (status, errors.count("\n")) == (1, 1), errors


@pytest.mark.parametrize(
    ("shell", "cause"),
    [
        ('"$@" crds --reference >/dev/full', "the output cannot be written: No space left"),
        ('"$@" crds --reference >&-', "the output cannot be written: Bad file"),
        ('"$@" crds --output-dir /dev/null/crds', "/dev/null/crds: Not a directory"),
        ('"$@" convert - <&-', "standard input: cannot be read: it is closed"),
    ],
)
def test_a_stream_or_folder_that_cannot_be_used(start, shell, cause):
    if "/dev/full" in shell and sys.platform != "linux":
        pytest.skip("only Linux has /dev/full")
    status, errors = ending(start(shell=shell))
    assert (status, errors.count("\n"), cause in errors) == (1, 1, True), errors


def test_a_closed_pipe_ends_it_in_silence(start):
    reader, writer = os.pipe()
    os.close(reader)
    process = start("crds", "--reference", stdout=writer)
    os.close(writer)
    assert ending(process) == (1, "")


def test_ctrl_c_ends_it_in_silence(start, tmp_path):
    released = threading.Event()
    with serving(lambda _: released.wait(60) and Answer()) as server:
        process = start(
            "doctor",
            *("--kubeconfig", write_kubeconfig(tmp_path / "kubeconfig", server.url)),
            # A test run in the background would hand down an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for(lambda: server.requests, "the first call")
        process.send_signal(signal.SIGINT)
        outcome = ending(process)
        released.set()
    assert outcome == (130, "")


def test_a_missing_extra_is_named_and_a_bug_is_not_hidden():
    with pytest.raises(SystemExit, match=r"kubepace\[sandbox\]"), one_line_errors():
        raise ModuleNotFoundError(name="cryptography.x509")
    for bug in (ModuleNotFoundError(name="kubepace.misspelt"), KeyError("spec")):
        with pytest.raises(type(bug)), one_line_errors():
            raise bug


HELP_OF_ALL = """
import sys
from kubepace.cli import main
for words in [[], *([name] for name in sys.argv[1:])]:
    sys.argv = ["kubepace", *words, "--help"]
    try:
        main()
    except SystemExit as ended:
        assert not ended.code, words
print(*sys.modules, file=sys.stderr)
"""


def test_no_help_imports_the_kubernetes_client_or_kopf(start):
    names = list(typer.main.get_command(cli.app).commands)
    process = start(*names, program=("-c", HELP_OF_ALL))
    out, modules = process.communicate(timeout=60)
    assert (process.returncode, out.count("Usage:")) == (0, len(names) + 1), modules
    assert "typer" in modules.split()
    assert not {"kubernetes", "kopf", "aiohttp"} & set(modules.split())
