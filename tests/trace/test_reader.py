"""Traces in JSON and in the Standard Workload Format, and files that are neither."""

import gzip
import io
import json
from pathlib import Path

import pytest

from kubepace.trace import reader
from kubepace.trace.input_files import InputError
from kubepace.trace.reader import read_trace
from kubepace.trace.writer import writing_trace

STORED = Path(__file__).with_name("trace-v1.json")
HEADER = "; MaxProcs: 8\n"
GLOG = "I0304 09:00:00.000100  4242 master.cpp:4000] Launching task web.1"


def line(submitted, run_time, processors, cpu=-1, status=-1):
    return f"1 {submitted} -1 {run_time} {processors} {cpu} -1 -1 -1 -1 {status}{' -1' * 7}\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "file").write_bytes(data.encode() if isinstance(data, str) else data)
        return read_trace(str(tmp_path / "file"))

    return read


def test_a_stored_trace_of_version_1_opens_and_is_what_the_writer_writes(tmp_path):
    trace = read_trace(str(STORED))
    encode, _, web = trace.tasks
    assert (encode.time_ended - encode.time_submitted, encode.cpu_seconds) == (3603, 3600)
    assert (web.kind, web.time_ended) == ("service", None)
    with writing_trace(str(tmp_path / "again.json"), "kubernetes") as writer:
        for entry in (*trace.tasks, *trace.agents):
            writer.add(entry)
    again = read_trace(str(tmp_path / "again.json"))
    assert (again.tasks, again.agents) == (trace.tasks, trace.agents)


def test_the_originals_zeros_are_unknown_and_its_times_may_lack_a_fraction(read):
    times = {"time_started": "1900-01-01T09:00:00", "time_ended": "1900-01-01T09:00:01.500000"}
    (task,) = read(json.dumps({"tasks": [{"task_id": "a", "cpus": 1, "mem": 0, **times}]})).tasks
    assert (task.cpus, task.mem, task.time_ended - task.time_started) == (1, None, 1.5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_swf_jobs_are_sorted_and_those_that_never_ran_are_left_out(read, encoding, pack):
    rows = line(9, 5, 2, cpu=4, status=0), line(1, -1, 2), "\n", line(2, 0, 2), line(3, 7, 8)
    text = "".join(("; Åke\n", HEADER, *rows, line(4, 1, 1, status=2))).replace("\n", "\r\n")
    log = read(pack(text.encode(encoding)))
    jobs = [(j.submitted, j.run_time, j.processors, j.cpu_seconds, j.has_failed) for j in log.jobs]
    assert jobs == [(3, 7, 8, None, False), (9, 5, 2, 4, True)]
    assert (log.processors, log.left_out) == (8, 3)


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(STORED.read_bytes())))
    assert len(read_trace("-").tasks) == 3


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (" \n", "is empty"),
        (HEADER, "no job that ran"),
        (HEADER + "1 2 3\n", "line 2 has 3 columns"),
        (HEADER + line(0, "nan", 1), "line 2 has 'nan' in place of a number"),
        (HEADER + line(0, 5, 9), "line 2 asks for 9 processors, of 8"),
        (GLOG, "a Mesos log.*kubepace trace"),
        (json.dumps({"log": GLOG}), "a Mesos log"),
        ("time;cpu\n2026-01-01 10:00;0,5\n", "looks like CSV"),
        ("<html>", "a web page"),
        ("hello", "neither a trace"),
        ('{"apiVersion": "v1", "items": []}', "kubepace trace --kubernetes"),
        ('{"format_version": 2, "tasks": 1}', "version 2.*Upgrade"),
        ('{"tasks": [{"cpus": "NaN"}]}', r"tasks\[0\].cpus is 'NaN'"),
        ('{"tasks": [\n{"cpus": NaN}]}', "not valid JSON at line 2"),
        ('{"tasks": [{"time_ended": 5}]}', "must be a time"),
        ('{"tasks": [', "not saved whole"),
        pytest.param('{"tasks":' + "[" * 200_000, "nested hundreds of levels", id="deep"),
        pytest.param(gzip.compress(b"; x" * 99)[:-9], "cut short", id="cut"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(read, data, cause):
    with pytest.raises(InputError, match=cause):
        read(data)


def test_the_limit_holds_for_what_a_file_unpacks_to(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_MIB", 1)
    with pytest.raises(InputError, match="over 1 MiB"):
        read(gzip.compress(b";" * 2**21))


def test_a_closed_standard_input_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="standard input cannot be read: it is closed"):
        read_trace("-")
