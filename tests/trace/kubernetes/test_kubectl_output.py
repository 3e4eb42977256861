"""kubectl's output, as people save it."""

import gzip
import io
import json
import sys

import pytest
from typer.testing import CliRunner

from kubepace.cli import app
from kubepace.trace import input_files
from kubepace.trace.input_files import InputError
from tests.trace.kubernetes.objects import job, listing, node, pod, traced

ITEMS = [job(), pod(end=70, labels={"app": "etl", "é": "😀"}), pod("two"), node()]
CLEAN = json.dumps(listing(*ITEMS), indent=4, ensure_ascii=False)
WATCH = "".join(json.dumps(item, indent=4) + "\n" for item in ITEMS)


def saved_as(folder, content, name="saved.json"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def raw_list(item):
    bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
    return json.dumps({"kind": f"{item['kind']}List", "items": [bare]})


FORMS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": CLEAN.encode("utf-16-be"),
    "code page": CLEAN.encode("cp1252", errors="replace"),
    "gzip": gzip.compress(CLEAN.encode()),
    "appended": CLEAN.encode("utf-8-sig") * 2,
    "array": json.dumps(ITEMS),
    "watch": WATCH,
    "interrupted watch": WATCH + WATCH[:200],
    "events": "\n".join(json.dumps({"type": "ADDED", "object": item}) for item in ITEMS),
    "raw": "".join(map(raw_list, ITEMS)),
    "get all": json.dumps(listing({"kind": "Service"}, job("x") | {"apiVersion": "o/v1"}, *ITEMS)),
}


@pytest.mark.parametrize("chunk", [1, input_files.CHUNK])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trace(tmp_path, monkeypatch, form, chunk):
    clean = traced(tmp_path, saved_as(tmp_path, CLEAN))
    assert [len(clean[key]) for key in ("tasks", "incomplete_tasks", "slaves")] == [2, 1, 1]
    monkeypatch.setattr(input_files, "CHUNK", chunk)
    assert traced(tmp_path, saved_as(tmp_path, FORMS[form])) == clean


@pytest.mark.parametrize("form", ["bom", "powershell", "gzip"])
def test_it_is_recognised_without_the_flag(tmp_path, form):
    arguments = ["trace", str(saved_as(tmp_path, FORMS[form])), "-o", "-"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert json.loads(result.stdout) == traced(tmp_path, saved_as(tmp_path, CLEAN))


def test_files_and_standard_input_are_read_together(tmp_path, monkeypatch, capsys):
    piped = io.BufferedReader(io.BytesIO(json.dumps(pod(end=70, version=2)).encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    trace = traced(tmp_path, "-", saved_as(tmp_path, json.dumps(listing(pod(), node()))))
    assert (trace["source"], len(trace["tasks"]), trace["incomplete_tasks"]) == (
        "kubernetes",
        1,
        [],
    )
    assert "Tasks with CPU time: 0 of 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("selector", "names"),
    [
        ("app=etl", ["one"]),
        ("app in (web, etl),!tier", ["one"]),
        ("app!=etl", ["nightly", "two"]),
        ("app notin (etl)", ["nightly", "two"]),
    ],
)
def test_a_selector_chooses_as_the_server_would(tmp_path, selector, names):
    trace = traced(tmp_path, saved_as(tmp_path, CLEAN), selector=selector, namespaces=["batch"])
    assert [task["task_id"] for task in trace["tasks"] + trace["incomplete_tasks"]] == names


WRONG = {
    "is empty": "\n",
    "looks like YAML": "apiVersion: v1\nitems: []\n",
    "kubectl's table": "NAME   READY   STATUS\n",
    "without --kubernetes": "I0102 03:04:05.000006 7 master.cpp:1] Elected\n",
    "message from kubectl": "Error from server (Forbidden): no\n",
    "is not text": b"\x7fELF\0\1\2",
    "is a trace already": '{"tasks": [], "slaves": []}',
    "objects of kind 'Deployment'": json.dumps(listing({"kind": "Deployment"})),
    "some other kind": '{"a": 1}',
    "not saved whole": CLEAN[:-300],
    "not valid JSON at line 3": CLEAN.replace('"items":', '"items";'),
    "nested": '{"a": ' + "[" * 100_000,
    "single value": '{"a": "' + "x" * 300_000,
    "never applied": json.dumps(pod(creationTimestamp=None)),
    r"Pod \(object 1\).*'lots'": json.dumps(pod(cpu="lots")),
    "out of range": json.dumps(pod(cpu="-1")),
    r"\$.spec.containers": json.dumps(pod(spec={"containers": 3})),
    "cut short or damaged": gzip.compress(CLEAN.encode())[:-20],
    "stand for over": json.dumps(
        listing(*(job(f"j{n}", 10**5, succeeded=10**5) for n in range(21)))
    ),
    "Found no pod or Job": json.dumps(listing(node())),
}


@pytest.mark.parametrize("cause", WRONG)
def test_a_wrong_file_is_named_and_the_old_trace_stays(tmp_path, monkeypatch, cause):
    monkeypatch.setattr(input_files, "LARGEST_VALUE", 200_000)
    old = saved_as(tmp_path, "old", "trace.json")
    with pytest.raises(InputError, match=cause):
        traced(tmp_path, saved_as(tmp_path, WRONG[cause]))
    assert old.read_text() == "old"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"duration": "1h"}, "does not go with files"),
        ({"selector": "a=(b"}, "--selector"),
        ({"namespaces": ["../x"]}, "--namespace"),
        ({"namespaces": ["other"]}, "that --namespace and --selector match"),
    ],
)
def test_wrong_options(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        traced(tmp_path, saved_as(tmp_path, CLEAN), **options)


def test_a_missing_file_is_not_blamed_on_the_output(tmp_path):
    with pytest.raises(InputError, match=r"gone\.json cannot be read"):
        traced(tmp_path, tmp_path / "gone.json")


def test_a_closed_standard_input_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    with pytest.raises(InputError, match="it is closed"):
        traced(tmp_path, "-")
