"""The resources themselves, as `kubectl get -o` writes them."""

import json
import re
from collections.abc import Sequence

import msgspec
import yaml

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.status.terminal.reader import ListedObject

FORMATS = ("json", "yaml", "name")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """Also quotes the text that kubectl would read back as a number or a truth."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?([0-9_]+\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$|^[-+]?0o?[0-9_]+$"),
    list("-+.0123456789"),
)


def whole(found: Sequence[ListedObject], form: str, *, is_single: bool) -> str:
    if form == "name":
        return "".join(streamed(seen, form) for seen in found)
    items = [seen.body for seen in found]
    listed = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}
    return _dumped(items[0] if is_single else listed, form)


def streamed(seen: ListedObject, form: str) -> str:
    if form == "name":
        return f"{seen.entry.kind.lower()}.{GROUP}/{seen.entry.name}\n"
    return ("---\n" if form == "yaml" else "") + _dumped(seen.body, form)


def _dumped(document: Json, form: str) -> str:
    """Both escape all that is not plain ASCII, so no text can steer a terminal."""
    if form == "yaml":
        return yaml.dump(document, Dumper=_Dumper, width=2**20)
    # The standard library is many times slower when it indents.
    return msgspec.json.format(json.dumps(document), indent=4) + "\n"
