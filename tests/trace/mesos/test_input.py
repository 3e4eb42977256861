"""Files as people keep them, wrong files, and the command around the reader."""

import bz2
import gzip
import io
import json
import lzma
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner
from xopen import xopen

from kubepace.cli import app
from kubepace.trace.input_files import InputError
from kubepace.trace.mesos.log_files import MAX_LINE
from kubepace.trace.mesos.messages import READERS
from tests.trace.mesos.rendering import NOON, Mesos, glog, header, log_of, traced, whole_task


def zstd_compress(data):
    packed = io.BytesIO()
    with xopen(packed, "wb", format="zst", threads=0) as stream:
        stream.write(data)
    return packed.getvalue()


LOG = header(NOON) + log_of(*whole_task())
FORMS = {
    "gzip": gzip.compress(LOG.encode(), mtime=0),
    "bzip2": bz2.compress(LOG.encode()),
    "xz": lzma.compress(LOG.encode()),
    "zstd": zstd_compress(LOG.encode()),
    "utf-16": LOG.encode("utf-16"),
    "bom": LOG.encode("utf-8-sig"),
    "cr": LOG.replace("\n", "\r").encode(),
    "no-last-newline": LOG.rstrip().encode(),
    "holes-and-latin-1": b"\0" * 99 + b"caf\xe9\n" + LOG.encode(),
    "twice": LOG.encode() * 2,
}


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, ["trace", *map(str, arguments)], stdin, catch_exceptions=False)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trace_from_a_file_or_a_pipe(tmp_path, form):
    clean, _ = traced(tmp_path, LOG)
    assert len(clean["tasks"]) == 1
    assert traced(tmp_path, FORMS[form])[0] == clean
    assert json.loads(run("-", "-o", "-", stdin=FORMS[form]).stdout) == clean


def test_lines_that_a_runtime_cut_into_pieces_are_joined(tmp_path):
    lines = log_of(*whole_task("x" * 17_000)).splitlines()
    pieces = [piece for line in lines for piece in (line[:16384], f"{line[16384:]}\n")]
    docker = "".join(f"{json.dumps({'log': piece})}\n" for piece in pieces)
    cri = "".join(
        f"2017-03-04T12:00:00Z stderr {'F' if piece.endswith(chr(10)) else 'P'} {piece.rstrip()}\n"
        for piece in pieces
    )
    for log in (docker, cri):
        assert [len(task["task_id"]) for task in traced(tmp_path, log)[0]["tasks"]] == [17_000]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (glog(NOON, "Launching task 1 for framework f", "slave.cpp"), "agent's log"),
        (glog(NOON, "Elected as the leading master!"), "in which no task"),
        (glog(NOON, "Registered", "sched.cpp"), "framework or task"),
        (glog(NOON, "Starting", "kubelet.go"), "another program's log"),
        (glog(NOON, "Launching task t"), "1 event line not understood, such as"),
        ('{"tasks": []}', "a trace already"),
        ('{"apiVersion": "v1"}', "add --kubernetes"),
        ("; Version: 2.2\n", "Standard Workload Format"),
        ("a,b\n1,2\n", "looks like text"),
        (b"\x7fELF\0\0", "binary"),
        (b"\x04\x22\x4d\x18", "lz4cat"),
        ("x" * (MAX_LINE + 1), "were skipped"),
        *((FORMS[form][:-9], "cut short or damaged") for form in ("gzip", "bzip2", "xz", "zstd")),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_wrong_file_is_named_and_the_old_trace_stays(tmp_path, content, cause):
    (tmp_path / "trace.json").write_text("old")
    with pytest.raises(InputError, match=cause) as refusal:
        traced(tmp_path, content)
    assert "0.log" in str(refusal.value)
    assert (tmp_path / "trace.json").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.log", "trace.json"]


def test_the_summary_counts_what_was_left_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cut = log_of("Status update \x1b]0;x\x07 for", Mesos().launch("open"))
    (tmp_path / "a").write_text(f"{LOG}{'x' * 3 * MAX_LINE}\n{cut}")
    (tmp_path / "link").symlink_to("a")
    (tmp_path / "b").write_text(glog(NOON, "Recovering", "slave.cpp"))

    result = run("a", "link", "b")

    assert result.stdout == ""
    assert result.stderr.splitlines()[:4] == [
        "Read 9 lines from 2 files, and skipped 1 overlong line.",
        "Wrote 1 task, 1 incomplete task and 0 agents to trace.json.",
        "1 event line not understood, such as:",
        "  a:7: Status update \\x1b]0;x\\x07 for",
    ]
    assert "Skipped: b looks like a Mesos agent's log" in result.stderr
    assert json.loads((tmp_path / "trace.json").read_text())["format_version"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log", "-o", "./log"], "also an input"),
        (["log", "--for", "1h"], "--for is for a cluster"),
        (["--kubernetes", "--year", "2016"], "--year is for Mesos logs"),
        (["log", "missing"], "missing cannot be read"),
        (["."], "is a directory"),
        (["log", "-o", "missing/trace.json"], "cannot be written"),
    ],
)
def test_mistakes_on_the_command_line(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log").write_text(LOG)
    with pytest.raises(InputError, match=cause):
        run(*arguments)
    assert (tmp_path / "log").read_text() == LOG


WORDS = [" of framework ", " with resources ", " on agent ", " for task ", " from ", " with "]
SCRAPS = ["TASK_LOST ", "cpus:", "nan", "1", "[", "[1]", '[{"name":"mem"}]', " ", "(", "\x1b", "{"]


@given(st.sampled_from(list(READERS)), st.lists(st.sampled_from(WORDS + SCRAPS)).map("".join))
def test_no_message_spoils_the_rest(tmp_path_factory, opening, rest):
    trace, _ = traced(tmp_path_factory.mktemp("log"), LOG + log_of(opening + rest))
    assert [task["task_id"] for task in trace["tasks"]] == ["t"]


def test_a_terminal_gets_a_progress_bar(tmp_path):
    (tmp_path / "log").write_text(LOG)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "kubepace", "trace", "log", "-o", "-"]
    env = os.environ | {"TERM": "xterm"}
    result = subprocess.run(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=theirs, timeout=60
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while text := terminal.read(4096):
            shown += text
    assert b"Reading" in shown
    assert b"Wrote 1 task" in shown
    assert len(json.loads(result.stdout)["tasks"]) == 1
