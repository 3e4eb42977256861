"""What the command line asks for, read as kubectl would read it."""

import re
from dataclasses import dataclass

from kubepace.api.base import Kind
from kubepace.api.crds import KINDS
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import GROUP, VERSION
from kubepace.common.errors import TerminalError

OWN_NAME = "metadata.name"
JOB_NAME, POD_NAME = "spec.jobRef.name", "spec.podRef.name"

_SPELLINGS = {
    spelling + suffix: kind
    for kind in KINDS
    for spelling in (kind.name.lower(), kind.plural, kind.short_name)
    for suffix in ("", f".{GROUP}", f".{VERSION}.{GROUP}")
}
# Whoever has labelled a Job knows its name, and not that of the DeadlineJob that was made for it.
_STEERED = {
    **dict.fromkeys(("job", "jobs", "job.batch", "jobs.batch"), JOB_NAME),
    **dict.fromkeys(("pod", "pods", "po"), POD_NAME),
}


@dataclass(frozen=True)
class Selection:
    kinds: tuple[Kind, ...] = KINDS
    name: str | None = None
    fields: tuple[str, ...] = (OWN_NAME,)
    """Where the name may stand."""

    @property
    def is_exact(self) -> bool:
        return self.name is not None and len(self.kinds) == 1 and self.fields == (OWN_NAME,)

    def field_selectors(self, kind: Kind) -> list[str]:
        if self.name is None:
            return [""]
        known = (OWN_NAME, *(path[1:] for path in kind.selectable))
        return [f"{field}={self.name}" for field in self.fields if field in known]


@dataclass(frozen=True, kw_only=True)
class Arguments:
    wanted: Selection = Selection()
    namespace: str | None = None
    all_namespaces: bool = False
    selector: str | None = None
    output: str | None = None
    watch: bool = False
    kubeconfig: str | None = None
    context: str | None = None
    command: str = "kubepace status"

    @property
    def is_detailed(self) -> bool:
        return self.wanted.name is not None and self.output is None

    @property
    def cluster_flags(self) -> list[str]:
        """What a suggested command needs to reach the same cluster."""
        given = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return [f"{flag}={value}" for flag, value in given.items() if value]

    def scope(self, of_context: str) -> str | None:
        """None stands for every namespace."""
        return None if self.all_namespaces else _checked(self.namespace or of_context or "default")


def kinds_named(word: str) -> tuple[Kind, ...]:
    """Empty unless every part between commas is a kind."""
    parts = word.lower().split(",")
    if parts in (["all"], ["kubepace"]):
        return KINDS
    if not all(part in _SPELLINGS for part in parts):
        return ()
    return tuple({_SPELLINGS[part].name: _SPELLINGS[part] for part in parts}.values())


def parse_selection(words: list[str]) -> Selection:
    match words[0].split("/", 1) if len(words) == 1 else words:
        case []:
            return Selection()
        case [word] | [word, ""] if kinds := kinds_named(word):
            return Selection(kinds)
        case [name]:
            return Selection(KINDS, _checked(name), (OWN_NAME, JOB_NAME, POD_NAME))
        case [word, name] if word.lower() in _STEERED:
            return Selection((DEADLINE_JOB,), _checked(name), (_STEERED[word.lower()],))
        case [word, name] if kinds := kinds_named(word):
            return Selection(kinds, _checked(name))
        case [word, _] if len(words) == 1 or "/" not in word:
            choices = ", ".join(f"{kind.plural} ({kind.short_name})" for kind in KINDS)
            raise TerminalError("UnknownKind", f"{word!r} is not a kind. The kinds are {choices}")
    raise TerminalError("TooManyNames", "Give one NAME, KIND/NAME or KIND, or choose many with -l")


def _checked(name: str) -> str:
    """A name becomes part of a path or a selector, where other characters have a meaning."""
    if not re.fullmatch("[a-z0-9][-a-z0-9.]{0,252}", name):
        rule = "up to 253 lower-case letters, digits, - and ."
        raise TerminalError("BadName", f"{name[:80]!r} is not a name, which has {rule}")
    return name
