"""The output of `kubepace status` with `-o json`, `yaml` or `name`, as kubectl would write it."""

import json
import re
from collections.abc import Sequence

import msgspec
import yaml

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.status.terminal.reader import CachedResource

DOCUMENT_FORMATS = ("json", "yaml", "name")


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    """A YAML writer that also quotes the text that kubectl would read as a number or a boolean."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?([0-9_]+\.?[0-9_]*|\.[0-9]+)[eE][-+]?[0-9]+$|^[-+]?0o?[0-9_]+$"),
    list("-+.0123456789"),
)


def as_document(resources: Sequence[CachedResource], form: str, *, is_single: bool) -> str:
    if form == "name":
        return "".join(as_stream_item(each, form) for each in resources)
    items = [each.body for each in resources]
    as_list = {"apiVersion": "v1", "items": items, "kind": "List", "metadata": {}}
    return dump(items[0] if is_single else as_list, form)


def as_stream_item(resource: CachedResource, form: str) -> str:
    if form == "name":
        return f"{resource.summary.kind.lower()}.{GROUP}/{resource.summary.name}\n"
    return dump(resource.body, form, is_streamed=True)


def dump(document: Json, form: str, *, is_streamed: bool = False) -> str:
    """Write plain ASCII in either format, so that no escape code can reach a terminal."""
    if form == "yaml":
        return ("---\n" if is_streamed else "") + yaml.dump(document, Dumper=_Dumper, width=2**20)
    # The standard library is many times slower when it indents.
    return msgspec.json.format(json.dumps(document), indent=4) + "\n"
