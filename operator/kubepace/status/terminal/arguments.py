"""The command line of `kubepace status`, read as kubectl reads it."""

import re
import shlex
from dataclasses import dataclass, replace
from typing import NamedTuple

from kubepace.api.base import API_VERSION, Kind
from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import GROUP, VERSION
from kubepace.api.workflowhistory import WORKFLOW_HISTORY
from kubepace.api.workhistory import WORK_HISTORY
from kubepace.common.errors import TerminalError
from kubepace.kube.client import Resource
from kubepace.status.runs import WORKFLOW
from kubepace.status.summary import SHOWN_KINDS, Summary

OWN_NAME = "metadata.name"
JOB_NAME, POD_NAME = "spec.jobRef.name", "spec.podRef.name"

_SPELLINGS = {
    spelling + suffix: kind
    for kind in SHOWN_KINDS
    for spelling in (kind.name.lower(), kind.plural, kind.short_name)
    for suffix in ("", f".{GROUP}", f".{VERSION}.{GROUP}")
}
# A user who labelled a Job knows its name, and not that of the DeadlineJob that was made for it.
_TARGET_FIELDS = {
    **dict.fromkeys(("job", "jobs", "job.batch", "jobs.batch"), JOB_NAME),
    **dict.fromkeys(("pod", "pods", "po"), POD_NAME),
}
CRON_JOB = "CronJob"
WORKLOAD_KINDS = {
    **{
        spelling + suffix: CRON_JOB
        for spelling in ("cronjob", "cronjobs", "cj")
        for suffix in ("", ".batch", ".v1.batch")
    },
    **dict.fromkeys(("workflow", "workflows", "wf"), WORKFLOW),
}


class Workload(NamedTuple):
    """A CronJob or a workflow, whose runs are shown together."""

    kind: str
    name: str


@dataclass(frozen=True)
class Selection:
    """The kinds to show, and perhaps one name among them."""

    kinds: tuple[Kind, ...] = SHOWN_KINDS
    name: str | None = None
    fields: tuple[str, ...] = (OWN_NAME,)
    """The fields that may hold the name."""
    workload: Workload | None = None
    """What the resources must belong to. It takes the place of `name`."""

    @property
    def is_exact(self) -> bool:
        return self.name is not None and len(self.kinds) == 1 and self.fields == (OWN_NAME,)

    def field_selectors(self, kind: Kind) -> list[str]:
        if self.workload and self.workload.kind == WORKFLOW and kind is DEADLINE_JOB:
            return ["spec.workflow.name=" + re.sub(r"([\\,=])", r"\\\1", self.workload.name)]
        if self.name is None:
            return [""]
        known = (OWN_NAME, *(path[1:] for path in kind.selectable))
        return [f"{field}={self.name}" for field in self.fields if field in known]


@dataclass(frozen=True, kw_only=True)
class Arguments:
    """The arguments and flags of `kubepace status`."""

    selection: Selection = Selection()
    namespace: str | None = None
    all_namespaces: bool = False
    selector: str | None = None
    output: str | None = None
    watch: bool = False
    plan: bool = False
    kubeconfig: str | None = None
    context: str | None = None
    run: str | None = None
    command: str = "kubepace status"

    def __post_init__(self) -> None:
        workload = self.selection.workload
        if self.run is not None and not (workload and workload.kind == WORKFLOW):
            raise TerminalError("BadFlags", "--run needs a workflow, as in workflow/nightly")
        if workload and self.selector:
            raise TerminalError("BadFlags", f"-l cannot be used with the name of a {workload.kind}")

    @property
    def shows_details(self) -> bool:
        return self.selection.name is not None and self.output is None

    @property
    def shows_bodies(self) -> bool:
        if workload := self.selection.workload:
            return workload.kind == CRON_JOB
        return self.shows_details or (self.output in ("json", "yaml") and not self.plan)

    def for_plan(self) -> "Arguments":
        """Return the arguments with `--plan`, which reads only DeadlineJobs."""
        chosen = self.selection
        if chosen.name or chosen.workload or DEADLINE_JOB not in chosen.kinds:
            raise TerminalError(
                "BadFlags", "--plan takes no name or kind. Choose jobs with -n or -l"
            )
        if self.output == "name":
            raise TerminalError("BadFlags", "--plan has no -o name. Use json, yaml or wide")
        return replace(self, selection=Selection((DEADLINE_JOB,)), plan=True)

    @property
    def kubectl_flags(self) -> list[str]:
        """The flags with which a suggested command reaches the same cluster."""
        given = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return [f"{flag}={value}" for flag, value in given.items() if value]

    def command_for(self, summary: Summary) -> str:
        """Return the command that shows a row in detail."""
        run = [f"--run={summary.run.run}"] if summary.run and summary.kind == WORKFLOW else []
        place = ["-n", summary.namespace] if summary.namespace else []
        words = [reference(summary), *run, *place, *self.kubectl_flags]
        return f"{self.command} {shlex.join(words)}"

    def scope(self, context_namespace: str) -> str | None:
        """Return the namespace to list, or None for all of them."""
        if self.all_namespaces:
            return None
        return valid_name(self.namespace or context_namespace or "default")


def reference(summary: Summary) -> str:
    return f"{summary.kind.lower()}/{summary.name}"


def kinds_named(word: str) -> tuple[Kind, ...]:
    """Parse a list of kinds such as `dj,lsc`. Return nothing if any part is not a kind."""
    parts = word.lower().split(",")
    if parts in (["all"], ["kubepace"]):
        return SHOWN_KINDS
    if not all(part in _SPELLINGS for part in parts):
        return ()
    return tuple({_SPELLINGS[part].name: _SPELLINGS[part] for part in parts}.values())


def parse_selection(words: list[str]) -> Selection:
    match words[0].split("/", 1) if len(words) == 1 else words:
        case []:
            return Selection()
        case [word] | [word, ""] if kinds := kinds_named(word):
            return Selection(kinds)
        case [word] | [word, ""] if WORKLOAD_KINDS.get(word.lower()) == WORKFLOW:
            return Selection((WORKFLOW_HISTORY,))
        case [word] | [word, ""] if word.lower() in WORKLOAD_KINDS:
            raise TerminalError("NoName", "Name a CronJob, as in cronjob/backup")
        case [word, name] if word.lower() in WORKLOAD_KINDS:
            return _select_workload(Workload(WORKLOAD_KINDS[word.lower()], name))
        case [name]:
            return Selection(SHOWN_KINDS, valid_name(name), (OWN_NAME, JOB_NAME, POD_NAME))
        case [word, name] if word.lower() in _TARGET_FIELDS:
            return Selection((DEADLINE_JOB,), valid_name(name), (_TARGET_FIELDS[word.lower()],))
        case [word, name] if kinds := kinds_named(word):
            return Selection(kinds, valid_name(name))
        case [word, _] if len(words) == 1 or "/" not in word:
            choices = ", ".join(f"{kind.plural} ({kind.short_name})" for kind in SHOWN_KINDS)
            choices += ", cronjobs (cj), workflows (wf), jobs and pods"
            raise TerminalError("UnknownKind", f"{word!r} is not a kind. The kinds are {choices}")
    raise TerminalError("TooManyNames", "Give one NAME, KIND/NAME or KIND, or choose many with -l")


def _select_workload(workload: Workload) -> Selection:
    if workload.kind == CRON_JOB:
        valid_name(workload.name)
        return Selection((DEADLINE_JOB, WORK_HISTORY), workload=workload)
    # A workflow's name may be any text that can be encoded.
    if len(workload.name) > 253 or re.search("[\ud800-\udfff]", workload.name):
        raise TerminalError("BadName", "A workflow's name has up to 253 characters of UTF-8")
    return Selection((DEADLINE_JOB, WORKFLOW_HISTORY), workload=workload)


def valid_name(name: str) -> str:
    """Refuse other characters, which have a meaning in the paths and selectors that names go in."""
    if not re.fullmatch("[a-z0-9][-a-z0-9.]{0,252}", name):
        rule = "up to 253 lower-case letters, digits, - and ."
        raise TerminalError("BadName", f"{name[:80]!r} is not a name, which has {rule}")
    return name


def path_of(kind: Kind, namespace: str | None) -> str:
    return Resource(API_VERSION, kind.plural).path(namespace if kind.is_namespaced else None)
