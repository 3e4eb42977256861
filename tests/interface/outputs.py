"""The keys of the JSON that commands write, taken from what they really write."""

import json
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory

from typer.testing import CliRunner

from kubepace.cli import app
from kubepace.trace.model import Agent, Task
from kubepace.trace.writer import writing_trace
from tests.support.helm import ROOT

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number"}
SERIES = "time [s],load\n0,20\n60,90\n120,5\n"


def keys_of(name, value):
    """A null says nothing of the type."""
    interface = {name: {} if value is None else {"type": _TYPES.get(type(value), "number")}}
    if isinstance(value, dict):
        for key, inner in value.items():
            interface |= keys_of(f"{name}.{key}", inner)
    elif isinstance(value, list):
        # Whether a list of sentences is empty depends on the input.
        for inner in (each for each in value if isinstance(each, dict)):
            interface |= keys_of(f"{name}[]", inner)
    return interface


def _of_document(name, text):
    document = json.loads(text)
    interface = keys_of(name, document)
    interface[f"{name}.format_version"]["value"] = document["format_version"]
    return interface


def _filled(kind, **changes):
    values = {each.name: "text" if "str" in str(each.type) else 1.5 for each in fields(kind)}
    return kind(**values | changes)


def trace():
    with TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        with writing_trace(str(file), "kubernetes") as writer:
            writer.recording_started = 1.5
            incomplete = _filled(Task, time_ended=None), _filled(Task, cpus=None)
            for entry in (_filled(Task), _filled(Agent), *incomplete):
                writer.add(entry)
        return _of_document("trace", file.read_text())


def simulate():
    def series(manifest, unit):
        return "-", "--manifest", str(ROOT / "examples" / manifest), "--unit", unit

    studies = {
        "jobs": ("--first", "3"),
        "bandwidth": series("bandwidthpool.yaml", "Mbit/s"),
        "load": series("loadscaler.yaml", "percent"),
    }
    interface = {}
    for name, arguments in studies.items():
        command = ["simulate", "--json", *arguments]
        result = CliRunner().invoke(app, command, input=SERIES, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        interface |= _of_document(name, result.stdout)
    return interface
