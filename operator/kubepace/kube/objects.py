"""The JSON of Kubernetes objects: small readers of its common fields, and a decoder with limits.

The limits keep one huge or odd object from spoiling a list or a watch. A field may be nested 64
levels deep. In our own kinds, a field of the spec may also hold at most 50,000 values, and one of
the status 250,000. A field beyond the limits is never built. A text that says why takes its place,
and no model accepts that text, so the object reads as invalid and not as one that lacks the field.
Oversized `managedFields` are dropped instead.
"""

import re
from typing import Any, TypedDict

import msgspec

from kubepace.api.base import Json
from kubepace.api.names import GROUP, POWER_OFF_TAINT
from kubepace.api.resource import condition_of

VIEW = "view"
"""The key under which `with_view` keeps the parsed view."""
MISREAD = "misread"
"""The key for the error of a parser that fell back on a placeholder. The informer reports it."""


MAX_DEPTH = 64
# A value takes up to 200 bytes of memory, however short its text is.
MAX_VALUES = 50_000
MAX_STATUS_VALUES = 250_000

TOO_DEEP = f"not read, since it is nested more than {MAX_DEPTH} levels deep"
TOO_LARGE = "not read, since it has too many values"
OUT_OF_RANGE = "not read, since it holds a number that is out of range"
NOT_READ = TOO_DEEP, TOO_LARGE, OUT_OF_RANGE

_Fields = dict[str, msgspec.Raw]
_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_NEXT_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+")*+(?:([\[{])|[\]}])', re.DOTALL)
# Group 1 is an escaped backslash or a surrogate pair. Any other match is a lone surrogate.
_ESCAPE = re.compile(rb"(?i)\\(?:(\\|ud[89ab]..\\ud[c-f]..)|ud[89a-f]..)")
# This is far enough beyond the limit that what is cut here is still found to be too deep.
_CUT_DEPTH = 2 * MAX_DEPTH


def pick(whole: Json, *keys: str) -> Json:
    return {key: whole[key] for key in keys if key in whole}


def with_view(item: Json, view: object) -> Json:
    """Trim an object for an informer: keep its identity, and a view that is parsed once."""
    metadata = pick(item["metadata"], "name", "namespace", "uid", "resourceVersion")
    return {"metadata": metadata, VIEW: view}


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def namespace_of(item: Json) -> str:
    return str(item["metadata"]["namespace"])


def full_name(item: Json) -> str:
    meta = item["metadata"]
    return "/".join(filter(None, (meta.get("namespace"), meta["name"])))


def controller_of(item: Json) -> Json:
    """Return the reference to the owner that controls the object, or an empty one."""
    owners = item["metadata"].get("ownerReferences", ())
    return next((owner for owner in owners if owner.get("controller")), {})


def condition(item: Json, kind: str) -> Json:
    return condition_of(item.get("status", {}), kind)


def is_usable_node(node: Json) -> bool:
    """Tell whether a node is Ready and not being powered off. It stays Ready a while after."""
    is_stopping = any(each["key"] == POWER_OFF_TAINT for each in node["spec"].get("taints", ()))
    return condition(node, "Ready").get("status") == "True" and not is_stopping


def decode(data: bytes) -> Json:
    """Decode an object or a list of them. Raise a ValueError if it is not JSON."""
    if (whole := _decode_whole(data)) is not None:
        return whole
    fields = _fields(_valid_unicode(data))
    if "items" not in fields or not _text(fields, "kind").endswith("List"):
        return _within_limits(fields)
    items = msgspec.json.decode(fields.pop("items"), type=list[msgspec.Raw] | None) or []
    return _within_limits(fields) | {"items": [_object(bytes(each)) for each in items]}


class _Identity(TypedDict):
    uid: str


class _Item(TypedDict):
    metadata: _Identity


class _UidPage(TypedDict):
    metadata: Json
    items: list[_Item] | None


def decode_uids(data: bytes) -> Json:
    """Decode a list as `decode` does, but build nothing of an item except its UID."""
    try:
        return dict(msgspec.json.decode(data, type=_UidPage))
    except (ValueError, RecursionError):
        return decode(data)


def decode_event(line: bytes) -> Json:
    if (event := _decode_whole(line)) is not None:
        return event
    fields = _fields(_valid_unicode(line))
    return {"type": _text(fields, "type"), "object": _object(bytes(fields["object"]))}


def _decode_whole(data: bytes) -> Json | None:
    """Decode in one call, or return None for the rare JSON that must be taken apart."""
    try:
        return None if _exceeded_limit(data, MAX_VALUES) else msgspec.json.decode(data, type=dict)
    except ValueError:
        return None


def _object(data: bytes) -> Json:
    return _decode_whole(data) or _within_limits(_fields(data))


def _within_limits(parts: _Fields) -> Json:
    # Other kinds have no free-form fields to swell, and only a little of them is kept.
    is_ours = _text(parts, "apiVersion").startswith(f"{GROUP}/")
    most = {"spec": MAX_VALUES, "status": MAX_STATUS_VALUES} if is_ours else {}
    return {name: _part(name, bytes(raw), most.get(name)) for name, raw in parts.items()}


def _part(name: str, data: bytes, most: int | None) -> Any:
    if not data.startswith(b"{"):
        return _value(data, most)
    fields = {key: bytes(raw) for key, raw in _fields(data).items()}
    # Anybody may write anything here, and an object is whole without it.
    managers = _value(fields.pop("managedFields", b"null"), MAX_VALUES) if name == "metadata" else 0
    part = {key: _value(raw, most) for key, raw in fields.items()}
    return part | {"managedFields": managers} if isinstance(managers, list) else part


def _value(data: bytes, most: int | None) -> Any:
    try:
        return _exceeded_limit(data, most) or msgspec.json.decode(data)
    except ValueError:
        return OUT_OF_RANGE


def _valid_unicode(data: bytes) -> bytes:
    """Replace invalid Unicode, which the API server passes on in some fields."""
    if not data.isascii():
        data = data.decode(errors="replace").encode()
    return _ESCAPE.sub(lambda found: found[0] if found[1] else rb"\ufffd", data)


def _exceeded_limit(data: bytes, most: int | None) -> str | None:
    """Name the limit that the JSON exceeds, using only fast `bytes` methods."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_ONE_BRACKET, _NO_STRUCTURE).replace(b'""', b"")
    structure = b"".join(structure.split(b'"')[::2])
    brackets = structure.replace(b",", b"")
    if most is not None and len(structure) - len(brackets) // 2 > most:
        return TOO_LARGE
    for _ in range(MAX_DEPTH):
        if not brackets:
            break
        brackets = brackets.replace(b"[]", b"")
    return TOO_DEEP if brackets else None


def _fields(data: bytes) -> _Fields:
    try:
        return msgspec.json.decode(data, type=_Fields)
    except RecursionError:
        return msgspec.json.decode(_without_deepest_levels(data), type=_Fields)


def _text(fields: _Fields, name: str) -> str:
    return msgspec.json.decode(fields[name], type=str) if name in fields else ""


def _without_deepest_levels(data: bytes) -> bytes:
    """Cut out the deepest levels, since even skipping over a value recurses."""
    kept, depth, start, at = [], 0, 0, 0
    while found := _NEXT_BRACKET.match(data, at):
        at = found.end()
        if found.lastindex:
            depth += 1
            if depth == _CUT_DEPTH:
                kept.append(data[start:at])
        else:
            if depth == _CUT_DEPTH:
                start = at - 1
            depth -= 1
    if depth:
        raise ValueError("the JSON ends too soon")
    return b"".join((*kept, data[start:]))
