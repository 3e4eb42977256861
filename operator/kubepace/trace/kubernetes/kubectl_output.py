"""Reads what `kubectl get -o json` printed, however it was saved."""

import re
from collections.abc import Iterator
from typing import Any

from kubepace.trace.input_files import InputError, UnreadableError, decoded, read_chunks
from kubepace.trace.json_stream import BrokenJsonError, CutShortError, JsonStream
from kubepace.trace.kubernetes.objects import KINDS
from kubepace.trace.kubernetes.recording import Recording, printable

HOW = "Save the output of: kubectl get jobs,pods,nodes -A -o json"
_VERSIONS = {"Pod": "v1", "Node": "v1", "Job": "batch/v1"}
_MOST_FIELDS = 100
_MOST_WITHOUT_KIND = 10_000
_LOOKS = {
    r"\A\Z": "is empty",
    r"[IWEF]\d{4} \d\d:\d\d:\d\d\.\d+ ": "looks like a log. Read a Mesos log without --kubernetes",
    r"(?m)^(apiVersion|kind|items):": "looks like YAML",
    r"\A(NAMESPACE|NAME) ": "looks like kubectl's table",
    r"\AName: ": "looks like the output of kubectl describe",
    r"\A(Error from server|error:|No resources|The connection)": "holds a message from kubectl",
    r"\A;": "looks like Standard Workload Format, which kubepace simulate reads as it is",
    r"[\x00-\x08]": "is not text",
    "": "is not JSON",
}


def read_kubectl_output(path: str, recording: Recording) -> None:
    name = "Standard input" if path == "-" else printable(path)
    reader = _Reader(JsonStream(_text_of(path, name)), recording)
    try:
        reader.read()
    except BrokenJsonError as error:
        if not (isinstance(error, CutShortError) and reader.is_watch):
            raise InputError(f"{name} {printable(str(error))}. {HOW}") from None
        recording.summary.note(name, f"{name} ends in the middle of an object, which is left out")
    if reader.other and not reader.taken:
        raise InputError(f"{name} holds {reader.other}, and no pod, Job or node. {HOW}")


class _Reader:
    def __init__(self, stream: JsonStream, recording: Recording) -> None:
        self._stream, self._recording = stream, recording
        self.taken, self.other = 0, ""
        self._without_kind = 0
        self.is_watch = False
        """Objects follow one another, so those before a cut are whole."""

    def read(self) -> None:
        stream = self._stream
        if not re.match(r"\{|\[\s*[{\]]", head := stream.peek(2000)):
            raise BrokenJsonError(
                next(say for rule, say in _LOOKS.items() if re.search(rule, head))
            )
        while first := stream.peek():
            if first == "[":
                self._take_list("")
            else:
                self._read_object()

    def _read_object(self) -> None:
        fields: dict[str, Any] = {}
        is_list = False
        for key in self._stream.keys():  # noqa: SIM118 - not a mapping
            if key in ("tasks", "slaves"):
                raise BrokenJsonError("is a trace already, which kubepace simulate reads")
            if len(fields) > _MOST_FIELDS:
                raise BrokenJsonError("is JSON of some other kind")
            if key == "items" and self._stream.peek() == "[":
                # In the API server's own lists, only the list names the kind.
                self._take_list(str(fields.get("kind", "")).removesuffix("List"))
                is_list = True
            else:
                fields[key] = self._stream.value()
        if not is_list:
            self._take(fields, "")
            self.is_watch = self.taken > 0

    def _take_list(self, kind: str) -> None:
        self.is_watch = False
        for item in self._stream.elements():
            self._take(item, kind)

    def _take(self, item: Any, usual_kind: str) -> None:
        event = None
        if isinstance(item, dict) and "type" in item and "object" in item:
            event, item = item["type"], item["object"]
        if event == "BOOKMARK":
            return
        kind = str(item.get("kind", usual_kind)) if isinstance(item, dict) else ""
        self._without_kind += not kind
        if self._without_kind > _MOST_WITHOUT_KIND:
            raise BrokenJsonError("is JSON of some other kind")
        # Other projects have kinds of the same names.
        if kind not in KINDS or item.get("apiVersion", _VERSIONS[kind]) != _VERSIONS[kind]:
            self.other = f"objects of kind {kind[:60]!r}" if kind else "JSON of some other kind"
            return
        self.taken += 1
        try:
            self._recording.see(kind, item, None, deleted=event == "DELETED")
        except ValueError as error:
            place = f"a {kind} (object {self.taken:,})"
            raise BrokenJsonError(f"has {place} that cannot be used: {error}") from None


def _text_of(path: str, name: str) -> Iterator[str]:
    try:
        yield from decoded(read_chunks(path))
    except KeyboardInterrupt:
        # That is how a watch that is piped in comes to its end.
        if path != "-":
            raise
    except UnreadableError as error:
        raise InputError(f"{name} {error}") from error
