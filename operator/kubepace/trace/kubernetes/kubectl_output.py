"""The reader of what `kubectl get -o json` printed: lists, single objects, or a `--watch`.

Lists are read item by item, so a file may have any size. An object that is repeated counts once.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from kubepace.common.text import printable
from kubepace.trace.input_files import (
    CutShortError,
    InputError,
    JsonStream,
    UnreadableError,
    describe_file,
    file_label,
    peek_head,
    read_texts,
)
from kubepace.trace.kubernetes.objects import KINDS, Selection
from kubepace.trace.kubernetes.recording import Recording, recording_to
from kubepace.trace.reader import MAX_ENTRIES

_ADVICE = "Save the output of: kubectl get jobs,pods,nodes -A -o json"
_VERSIONS = {"Pod": "v1", "Node": "v1", "Job": "batch/v1"}
_MAX_FIELDS, _MAX_WITHOUT_KIND = 100, 10_000
_OTHER_OUTPUT = {
    r"\A(NAMESPACE|NAME) ": "looks like kubectl's table",
    r"\AName: ": "looks like the output of kubectl describe",
    r"\A(Error from server|error:|No resources|The connection)": "holds a message from kubectl",
    "": "is not JSON",
}


def record_files(
    paths: list[str], selection: Selection, output: str, say: Callable[[str], None]
) -> None:
    """Write the trace of the objects in these files."""
    with recording_to(output, selection, say) as (recording, _):
        for path in paths:
            _Reader(recording).read(path)
        # A Job of a few hundred bytes can stand for 100,000 tasks.
        if sum(job.pods for job in recording.jobs_without_pods()) > MAX_ENTRIES:
            raise InputError(
                f"The Jobs stand for over {MAX_ENTRIES:,} pods, which is the limit;"
                " narrow them with --namespace or --selector"
            )
        recording.summary.note("usage", "Saved output has no CPU time; record live to get it")


class _Reader:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._taken, self._without_kind, self._other = 0, 0, ""
        self._is_watch = False
        """Whether single objects follow one another, so that those before a cut are whole."""

    def read(self, path: str) -> None:
        name = file_label(path)
        try:
            head, texts = peek_head(_texts(path))
            if not re.match(r"\{|\[\s*[{\]]", head):
                raise UnreadableError(describe_file(head) or describe_file(head, _OTHER_OUTPUT))
            stream = JsonStream(texts)
            while first := stream.peek():
                if first == "start_array":
                    self._take_list(stream, "")
                elif first == "start_map":
                    self._read_object(stream)
                else:
                    raise UnreadableError("is JSON of some other kind")
            if self._other and not self._taken:
                raise UnreadableError(f"holds {self._other}, and no pod, Job or node")
        except UnreadableError as error:
            if not (isinstance(error, CutShortError) and self._is_watch):
                raise InputError(f"{name} {printable(str(error)):.600}. {_ADVICE}") from None
            self._recording.summary.note(name, f"The last object of {name} is cut, and left out")

    def _read_object(self, stream: JsonStream) -> None:
        fields: dict[str, Any] = {}
        is_list = False
        for key in stream.members():
            if key in ("tasks", "slaves"):
                raise UnreadableError("is a trace already, which `kubepace simulate` reads")
            if len(fields) > _MAX_FIELDS:
                raise UnreadableError("is JSON of some other kind")
            if key == "items" and stream.peek() == "start_array":
                # In the API server's own lists, only the list names the kind.
                self._take_list(stream, str(fields.get("kind", "")).removesuffix("List"))
                is_list = True
            else:
                fields[key] = stream.value()
        if not is_list:
            self._take(fields, "")
            self._is_watch = self._taken > 0

    def _take_list(self, stream: JsonStream, kind: str) -> None:
        self._is_watch = False
        for item in stream.elements():
            self._take(item, kind)

    def _take(self, item: Any, default_kind: str) -> None:
        event = None
        if isinstance(item, dict) and "type" in item and "object" in item:
            event, item = item["type"], item["object"]
        if event == "BOOKMARK":
            return
        kind = str(item.get("kind", default_kind)) if isinstance(item, dict) else ""
        self._without_kind += not kind
        if self._without_kind > _MAX_WITHOUT_KIND:
            raise UnreadableError("is JSON of some other kind")
        # Other projects have kinds of the same names.
        if kind not in KINDS or item.get("apiVersion", _VERSIONS[kind]) != _VERSIONS[kind]:
            self._other = f"objects of kind {kind[:60]!r}" if kind else "JSON of some other kind"
            return
        self._taken += 1
        try:
            self._recording.observe(kind, item, None, deleted=event == "DELETED")
        except ValueError as error:
            place = f"a {kind} (object {self._taken:,})"
            raise UnreadableError(f"has {place} that cannot be used: {error}") from None


def _texts(path: str) -> Iterator[str]:
    try:
        yield from read_texts(path)
    except KeyboardInterrupt:
        # Ctrl-C is how a watch that is piped in comes to its end.
        if path != "-":
            raise
