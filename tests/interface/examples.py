"""The stored examples. Run as a program, it stores this version's, which are never rewritten."""

import sys
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import yaml

from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.crds import KINDS
from kubepace.api.units import format_time, parse_time

FOLDER = Path(__file__).with_name("stored")
STORED_AT = "example.kubepace.io/stored-at"


@dataclass(frozen=True)
class Example:
    file: Path
    body: Json

    def __str__(self):
        return f"{self.file.parent.name}/{self.file.stem}"

    @property
    def kind(self) -> Kind:
        return next(each for each in KINDS if each.name == self.body["kind"])

    @property
    def stored_at(self):
        return parse_time(self.body["metadata"]["annotations"][STORED_AT])

    @property
    def content(self):
        return {key: self.body[key] for key in ("spec", "status") if key in self.body}

    def load(self):
        return self.kind.model.model_validate(self.body)


def stored(kind=None):
    files = sorted(FOLDER.glob(f"*/{kind.lower() + '-' if kind else ''}*.yaml"))
    return [Example(file, yaml.load(file.read_text(), yaml.CSafeLoader)) for file in files]


def lost(before, after, path=""):
    """The paths at which `after` lacks or has changed something. It may hold more."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = [(value, after.get(key), f"{path}.{key}") for key, value in before.items()]
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        pairs = [(value, after[i], f"{path}[{i}]") for i, value in enumerate(before)]
    else:
        return [] if before == after else [path]
    return [each for pair in pairs for each in lost(*pair)]


def store(folder):
    from tests.interface.scenes import scenes

    texts = {}
    for name, resource, now in scenes():
        kind = type(resource).__name__
        body = {"apiVersion": API_VERSION, "kind": kind} | resource.to_json()
        body["metadata"] = {key: value for key, value in body["metadata"].items() if value}
        body["metadata"]["annotations"] = {STORED_AT: format_time(now)}
        text = yaml.safe_dump(body, sort_keys=False, default_flow_style=None, width=100)
        texts[f"{kind.lower()}-{name}.yaml"] = f"# As this version stored it. Never edit.\n{text}"
    folder.mkdir(parents=True)
    for name, text in texts.items():
        (folder / name).write_text(text)


if __name__ == "__main__":
    if (own := FOLDER / version("kubepace")).exists():
        sys.exit(f"{own.name} has its examples, and they stand for what its users have stored.")
    store(own)
