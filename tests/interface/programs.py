"""The parts of the interface that are read from the code: commands, plug-ins, metrics and names."""

import inspect
import tomllib
import typing
from enum import Enum
from importlib import import_module
from pathlib import Path

import typer.main
from prometheus_client.metrics import MetricWrapperBase

import kubepace
from kubepace import plugins
from kubepace.api.base import API_VERSION
from kubepace.api.names import GROUP
from kubepace.cli import app, kubectl
from kubepace.common.troubles import TroubleMetrics
from kubepace.deadlinejob.adoption.policy.annotations import FIELDS
from tests.support.helm import ROOT

PACKAGE = Path(kubepace.__file__).parent


def modules_with(*texts):
    """Found by their source, so that a new one is not overlooked."""
    for file in sorted(PACKAGE.rglob("*.py")):
        if any(text in file.read_text() for text in texts):
            parts = file.relative_to(PACKAGE.parent).with_suffix("").parts
            yield import_module(".".join(parts).removesuffix(".__init__"))


def commands():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    plugin = [f"kubectl-pace {name}" for name in kubectl.COMMANDS]
    return {name: {} for name in (*scripts, *plugin)} | of_app("kubepace", app)


def of_app(name, typer_app):
    return _of_command(name, typer.main.get_command(typer_app))


def _of_command(name, command):
    interface = {name: {}}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for place, argument in enumerate(arguments, 1):
        interface[f"{name} argument-{place}"] = _of_parameter(argument)
    for option in (each for each in command.params if each not in arguments):
        # Each spelling by itself, so that a flag can be renamed if its old name is kept.
        for spelling in (*option.opts, *option.secondary_opts):
            interface[f"{name} {spelling}"] = _of_parameter(option)
    for word, inner in getattr(command, "commands", {}).items():
        interface |= _of_command(f"{name} {word}", inner)
    return interface


def _of_parameter(parameter):
    kind, default = parameter.type_descriptor.annotation, parameter.default
    if typing.get_origin(kind) is list:
        [kind] = typing.get_args(kind)
    choices = None
    if typing.get_origin(kind) is typing.Literal:
        kind, choices = str, list(typing.get_args(kind))
    elif isinstance(kind, type) and issubclass(kind, Enum):
        kind, choices = str, [each.value for each in kind]
    traits = {
        "type": kind.__name__,
        "enum": choices,
        "default": default.value if isinstance(default, Enum) else default,
        "minimum": getattr(parameter, "min", None),
        "maximum": getattr(parameter, "max", None),
        "required": parameter.required,
        "repeatable": parameter.multiple or parameter.nargs == -1,
        "variable": parameter.envvar,
    }
    return {key: value for key, value in traits.items() if value is not None and value is not False}


def plugin_names():
    interface = {}
    for name in plugins.__all__:
        thing = getattr(plugins, name)
        interface |= of_class(thing) if isinstance(thing, type) else {name: {"value": thing}}
    return interface


def of_class(kind):
    """A plug-in has to write all of a protocol, so each of its members is required."""
    name, is_protocol = kind.__name__, typing.Protocol in kind.__bases__
    members = {key: {"type": _text(each)} for key, each in inspect.get_annotations(kind).items()}
    if issubclass(kind, Enum):
        members = {each.name: {"value": each.value} for each in kind}
    for key, member in vars(kind).items():
        is_public = not key.startswith("_") or (key == "__init__" and is_protocol)
        if inspect.isfunction(member) and is_public:
            members[key] = {"signature": str(inspect.signature(member))}
    bases = [each.__name__ for each in kind.__mro__[1:-1]]
    demand = {"required": True} if is_protocol else {}
    return {name: {"bases": bases}} | {f"{name}.{k}": v | demand for k, v in members.items()}


def _text(annotation):
    return annotation.__name__ if type(annotation) is type else str(annotation)


def metrics():
    interface = {}
    for module in modules_with("prometheus_client"):
        for name, thing in vars(module).items():
            if isinstance(thing, MetricWrapperBase):
                interface |= of_metric(thing.describe()[0], thing._labelnames)
            elif (
                name.startswith("collect_")
                and name.endswith("metrics")
                and inspect.isfunction(thing)
            ):
                for family in thing([]):
                    interface |= of_metric(family, family._labelnames)
    for family in TroubleMetrics().collect([], 0.0):
        interface |= of_metric(family, family._labelnames)
    return interface


def of_metric(family, labels):
    name = f"{family.name}_total" if family.type == "counter" else family.name
    return {name: {"type": family.type, "labels": sorted(labels)}}


def labels_and_annotations():
    """Also taints and the finalizer. An annotation of adoption names the field that it sets."""
    prefix = f"{GROUP}/"
    constants = {
        value
        for module in modules_with("GROUP}/", f'"{prefix}')
        for value in vars(module).values()
        if isinstance(value, str) and value.startswith(prefix)
    }
    named = {name: {} for name in constants - {prefix, API_VERSION}}
    return named | {name: {"field": field} for name, (field, _) in FIELDS.items()}
