"""The checker catches each sort of break in a real definition, and lets additions through."""

import copy
from enum import StrEnum
from typing import Annotated, Protocol

import pytest
import typer
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from tests.interface import snapshot
from tests.interface.listeners import of_method
from tests.interface.outputs import keys_of
from tests.interface.programs import of_app, of_class, of_metric
from tests.interface.schemas import crds, flatten, of_crd
from tests.interface.snapshot import BrokenPromiseError

TEXT = {"type": "string"}
RULES = "x-kubernetes-validations"


@pytest.fixture(scope="module")
def crd():
    return next(each for each in crds() if each["spec"]["names"]["kind"] == "CapacityRequest")


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Takes a snapshot of one interface and regenerates it with another. Returns any refusal."""
    monkeypatch.setattr(snapshot, "CHANGELOG", tmp_path / "CHANGELOG.md")

    def regenerated(old, new, changelog=""):
        assert old != new
        snapshot.CHANGELOG.write_text(f"# Changelog\n\n{changelog}")
        file = tmp_path / "part.txt"
        file.write_text(before := snapshot.dump(old))
        try:
            snapshot.extend(file, new)
        except BrokenPromiseError as error:
            assert file.read_text() == before
            return str(error)
        assert file.read_text() == snapshot.dump(new)
        return ""

    return regenerated


def edited(crd, path, changes):
    """A path leads through the fields, or is `names`. None removes a key."""
    crd = copy.deepcopy(crd)
    node = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    for key in path.split("."):
        node = crd["spec"]["names"] if key == "names" else node.get(key) or node["properties"][key]
    node.update(changes)
    for key in [key for key, value in changes.items() if value is None]:
        del node[key]
    return of_crd(crd)


@pytest.mark.parametrize(
    ("path", "changes", "cause"),
    [
        ("spec.properties", {"holdFor": None}, "spec.holdFor is gone"),
        ("spec.properties", {"count": None, "tasks": {"type": "integer"}}, "spec.count is gone"),
        ("status.properties", {"phase": None}, "status.phase is gone"),
        ("spec.count", TEXT, 'count: type was "integer" and is "string"'),
        ("spec.count", {"default": 2}, "default was 1 and is 2"),
        ("spec.count", {"default": None}, "default was 1 and is absent"),
        ("spec.maxPerNode", {"default": 4}, "default was absent"),
        ("spec.count", {"minimum": 2}, "minimum was 1"),
        ("spec.count", {"maximum": 2}, "maximum was"),
        ("spec.count", {"exclusiveMinimum": True}, "exclusiveMinimum was absent"),
        ("spec.count", {"multipleOf": 2}, "multipleOf was absent"),
        ("spec.pool", {"maxLength": 63}, "maxLength was 253"),
        ("spec.pool", {"minLength": 3}, "minLength was absent"),
        ("spec.pool", {"pattern": "^[a-z]+$"}, "pattern was"),
        ("spec.pool", {"enum": ["rack"]}, "enum was absent"),
        ("spec.mode", {"enum": ["Enforce"]}, "enum was"),
        ("spec.nodeNames", {"maxItems": 1}, "maxItems was"),
        ("spec.nodeNames.items", {"maxLength": 1}, "nodeNames[]: maxLength"),
        ("spec", {"required": ["pool", "selector"]}, "selector: required was absent"),
        ("spec.count", {RULES: [{"rule": "self < 9"}]}, "rules was absent"),
        ("names", {"shortNames": ["other"]}, "aliases was"),
        ("names", {"kind": "Request"}, "CapacityRequest is gone"),
    ],
)
def test_a_break_of_a_resource_cannot_be_regenerated_away(crd, judge, path, changes, cause):
    assert cause in judge(of_crd(crd), edited(crd, path, changes))


@pytest.mark.parametrize(
    ("path", "changes"),
    [
        ("spec.properties", {"note": TEXT}),
        ("spec.properties", {"owner": {"properties": {"name": TEXT}, "required": ["name"]}}),
        ("spec.mode", {"enum": ["Enforce", "Recommend", "Ask"]}),
        ("spec.count", {"minimum": 0, "maximum": None}),
        ("spec.pool", {"maxLength": 500, "pattern": None}),
        ("spec.pool", {"default": "rack"}),
        ("spec", {"required": None, RULES: None}),
    ],
)
def test_an_addition_only_needs_regenerating(crd, judge, tmp_path, path, changes):
    old, new, file = of_crd(crd), edited(crd, path, changes), tmp_path / "stale.txt"
    assert judge(old, new) == ""
    snapshot.extend(file, old)
    assert (snapshot.check(file, old), snapshot.check(file, new)) == (True, False)
    assert judge(new, old) != "", "once added, it is promised too"


STEPS = "## Unreleased\n\n### Upgrade steps\n\n"
GONE = "v1alpha1/CapacityRequest.spec.tolerations"


@pytest.mark.parametrize(
    ("changelog", "passes"),
    [
        (f"{STEPS}Remove `{GONE}` from your requests.\n", True),
        (f"{STEPS}Remove `{GONE[:-1]}` from your requests.\n", False),
        (f"{STEPS}Remove `tolerations` from your pods.\n", False),
        (f"{STEPS}None.\n\n### Fixed\n\n- `{GONE}`\n", False),
        (f"## Unreleased\n\n## 0.2.0\n\n### Upgrade steps\n\nRemove `{GONE}`.\n", False),
    ],
)
def test_a_deliberate_break_passes_only_with_its_upgrade_step(crd, judge, changelog, passes):
    new = edited(crd, "spec.properties", {"tolerations": None})
    assert (judge(of_crd(crd), new, changelog) == "") == passes


def test_an_upgrade_step_excuses_no_other_break(crd, judge):
    new = edited(crd, "spec.properties", {"tolerations": None, "holdFor": None})
    refusal = judge(of_crd(crd), new, f"{STEPS}Remove `{GONE}`.\n")
    assert ("holdFor is gone" in refusal, "tolerations" in refusal) == (True, False)


def test_a_new_field_must_not_be_required(judge):
    old = {"properties": {"a": TEXT}}
    new = {"properties": {"a": TEXT, "b": TEXT}, "required": ["b"]}
    assert "spec.b is new and required" in judge(flatten("spec", old), flatten("spec", new))
    assert "b is new and required" in judge(flatten("", old), flatten("", new))


def test_a_section_must_not_start_to_refuse_other_keys(judge):
    closed = flatten("log", {"additionalProperties": False})
    assert "closed was absent" in judge(flatten("log", {}), closed)


Both, One = StrEnum("Both", ["json", "yaml"]), StrEnum("One", ["json"])
Wait = Annotated[int, typer.Option("--wait", "-w", min=0)]


def usual(name: str, wait: Wait = 5, output: Both = Both.json): ...
def no_short(name: str, wait: Annotated[int, typer.Option(min=0)] = 5, output: Both = "json"): ...
def slower(name: str, wait: Wait = 9, output: Both = Both.json): ...
def narrower(name: str, wait: Wait = 5, output: One = One.json): ...
def retyped(name: int, wait: Wait = 5, output: Both = Both.json): ...
def demanding(name: str, kind: str, wait: Wait = 5, output: Both = Both.json): ...
def richer(title: str, wait: Wait = 5, output: Both = Both.json, quiet: bool = False): ...


def command(function):
    app = typer.Typer()
    app.command()(function)
    return of_app("show", app)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (no_short, "show -w is gone"),
        (slower, "--wait: default was 5"),
        (narrower, "--output: enum was"),
        (retyped, "argument-1: type was"),
        (demanding, "argument-2 is new and required"),
    ],
)
def test_a_break_of_a_command(judge, function, cause):
    assert cause in judge(command(usual), command(function))


def test_a_command_may_gain_a_flag_and_call_its_argument_otherwise(judge):
    assert judge(command(usual), command(richer)) == ""


def test_a_metric_keeps_its_type_and_labels(judge):
    gauge, counter = GaugeMetricFamily("jobs_total", ""), CounterMetricFamily("jobs", "")
    assert "type was" in judge(of_metric(gauge, ["phase"]), of_metric(counter, ["phase"]))
    assert "labels was" in judge(of_metric(gauge, ["phase"]), of_metric(gauge, ["phase", "pace"]))


def test_a_method_may_gain_only_optional_arguments(judge):
    def old(call, token) -> str: ...
    def optional(call, token, node="") -> str: ...
    def required(call, token, node) -> str: ...

    assert judge(of_method("status", old), of_method("status", optional)) == ""
    assert "new and required" in judge(of_method("status", old), of_method("status", required))


def test_a_plugin_is_asked_for_no_new_method(judge):
    class Driver(Protocol):
        def power(self) -> bool: ...

    old = of_class(Driver)
    Driver.reboot = lambda self: None
    assert "Driver.reboot is new and required" in judge(old, of_class(Driver))


def test_output_keeps_its_keys_and_their_types(judge):
    old = keys_of("trace", {"tasks": [{"cpus": 1}]})
    assert "tasks[].cpus is gone" in judge(old, keys_of("trace", {"tasks": [{"cores": 1}]}))
    assert "type was" in judge(old, keys_of("trace", {"tasks": [{"cpus": "1"}]}))


def test_the_text_keeps_awkward_values():
    interface = {"a b": {"pattern": '^ =  "\\n$', "default": {"x": [0.5]}}, "c": {}}
    assert snapshot.load(snapshot.dump(interface)) == interface
