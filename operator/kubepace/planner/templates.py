"""The search for workloads whose pod templates carry the gate, with advice on each.

Once no operator runs, nothing lifts the gates of their new pods. kubepace never edits a template
that it did not write, so it can only name them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product

from kubepace.api.base import Json
from kubepace.api.names import PLAN_GATE
from kubepace.common.errors import TransientError
from kubepace.kube.client import CRON_JOBS, DEADLINE_JOBS, JOBS, ApiError, KubeClient, Resource
from kubepace.kube.objects import condition, full_name
from kubepace.planner.policy.gate import has_gate

_EDIT = "Remove the gate from it"
_IMMUTABLE = (
    "A Job's template cannot change, so create the Job again without the gate, or run"
    " `kubepace release --jobs` whenever it has a new pod"
)


@dataclass(frozen=True, slots=True)
class TemplateKind:
    """A kind that has a pod template."""

    name: str
    resource: Resource
    path: str = "spec.template"
    advice: str = _EDIT


JOB_KINDS = (
    TemplateKind("Job", JOBS, advice=_IMMUTABLE),
    TemplateKind("CronJob", CRON_JOBS, "spec.jobTemplate.spec.template"),
)
ALL_KINDS = (
    *JOB_KINDS,
    TemplateKind("DeadlineJob", DEADLINE_JOBS, "spec.job.template"),
    TemplateKind("Deployment", Resource("apps/v1", "deployments")),
    TemplateKind("StatefulSet", Resource("apps/v1", "statefulsets")),
    TemplateKind("DaemonSet", Resource("apps/v1", "daemonsets")),
    TemplateKind("PodTemplate", Resource("v1", "podtemplates"), "template"),
)


@dataclass(slots=True)
class GatedTemplates:
    """The result of a search."""

    found: list[str] = field(default_factory=list)
    """A line for each workload, which says what to do about it."""
    unchecked: set[str] = field(default_factory=set)
    """The plurals of the kinds that could not be listed."""


async def gated_templates(
    kube: KubeClient, namespaces: Sequence[str], kinds: Sequence[TemplateKind] = ALL_KINDS
) -> GatedTemplates:
    """Search these namespaces, or all, for workloads that can still make a gated pod."""
    result = GatedTemplates()
    for kind, namespace in product(kinds, namespaces or [""]):
        try:
            async for page in kube.pages(kind.resource.path(namespace)):
                result.found += [
                    f"{kind.name} {full_name(item)} has the gate {PLAN_GATE} in {kind.path}, so"
                    f" its new pods wait while no operator runs. {kind.advice}."
                    for item in page["items"]
                    if _carries_gate(item, kind) and not _has_ended(item)
                ]
        except TransientError as error:
            # A kind that is not installed has no objects.
            if not (isinstance(error, ApiError) and error.code == 404):
                result.unchecked.add(kind.resource.plural)
    return result


def _carries_gate(item: Json, kind: TemplateKind) -> bool:
    # The template in a DeadlineJob is free-form, so it can have any shape.
    try:
        return has_gate(reduce(lambda part, key: part[key], kind.path.split("."), item)["spec"])
    except (KeyError, TypeError, AttributeError):
        return False


def _has_ended(item: Json) -> bool:
    is_over = any(condition(item, each).get("status") == "True" for each in ("Complete", "Failed"))
    is_over = is_over or "finishedAt" in item.get("status", ())
    return is_over or "deletionTimestamp" in item["metadata"]
