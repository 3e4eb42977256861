"""The resolution of a workload's opt-in, from its labels, its annotations and the PacingPolicies.

For each annotation the nearest wins: the pod template, then the Job, then the CronJob, and then a
policy's defaults. A Job's pod template cannot be edited, so an annotation that was put on the Job
later beats it. The label `false` opts out wherever it is.

Of the policies that select a workload, the first applies. A workload with a label of its own takes
only defaults, and only from a policy in `Enforce`, so that one in `Recommend` changes nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kubepace.api.names import INSTANCE_LABEL, PACED_LABEL
from kubepace.api.resource import Mode, Reason
from kubepace.api.selector import matches_labels
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, PREFIX, parse_bool
from kubepace.deadlinejob.adoption.policy.deadline import zone_of
from kubepace.deadlinejob.adoption.policy.snapshot import (
    CRON_JOB,
    JOB,
    NO_METADATA,
    POD,
    Candidate,
    Metadata,
    Policy,
    Snapshot,
)

HOOK_ANNOTATIONS = {"helm.sh/hook": "Helm", "argocd.argoproj.io/hook": "Argo CD"}
_OWN_PLACE = {JOB: "the Job", POD: "the pod", CRON_JOB: "the job template"}


@dataclass(frozen=True, slots=True)
class OptIn:
    """A workload's opt-in, with all of its levels taken together."""

    candidate: Candidate
    """It has the merged labels and annotations."""
    label_values: Mapping[str, str]
    """The value of the label in each place that has it, nearest first."""
    selecting: tuple[Policy, ...]
    """The policies that select it, in their order of precedence."""
    policy: Policy | None
    """The policy that opts it in, or whose defaults it takes."""
    exclusion: Reason | None
    """Why no policy may opt it in."""
    has_policys_deadline: bool

    @property
    def is_labelled(self) -> bool:
        return bool(self.label_values)

    @property
    def opting_policy(self) -> Policy | None:
        """The policy, if nothing else opts the workload in."""
        return None if self.is_labelled else self.policy

    def place_of(self, value: bool | None) -> str | None:
        """Name the nearest place whose label has that value, where None is an unreadable one."""
        places = (place for place, text in self.label_values.items() if label_value(text) is value)
        return next(places, None)


def label_value(text: str) -> bool | None:
    try:
        return parse_bool(text)
    except ValueError:
        return None


def resolve(candidate: Candidate, seen: Snapshot) -> OptIn:
    own = Metadata(candidate.labels, candidate.annotations)
    template, outer = candidate.template, seen.cron_job.metadata if seen.cron_job else NO_METADATA
    places = {
        "the pod template": template,
        _OWN_PLACE[candidate.ref.kind]: own,
        "the CronJob": outer,
    }
    values = {
        place: at.labels[PACED_LABEL] for place, at in places.items() if PACED_LABEL in at.labels
    }
    # The Job's labels come first, since only they can be edited to move it to another selector.
    labels = {**outer.labels, **template.labels, **own.labels}
    later = {key: text for key, text in own.annotations.items() if key in candidate.added_later}
    written = _merged(outer.annotations, own.annotations, template.annotations, later)

    policies = seen.namespace.policies or ()
    selecting = tuple(each for each in policies if matches_labels(each.selector, labels))
    exclusion = _exclusion(labels, written, seen.named_by)
    eligible = (each for each in selecting if not values or each.spec.mode is Mode.ENFORCE)
    policy = None if exclusion else next(eligible, None)
    defaults = dict(policy.annotations) if policy and not policy.error else {}
    if DEADLINE in written and zone_of(seen.cron_job):
        # The owner's clock time is in the owner's zone.
        defaults.pop(f"{PREFIX}time-zone", None)
    merged = replace(candidate, labels=labels, annotations=_merged(defaults, written))
    return OptIn(
        merged, values, selecting, policy, exclusion, DEADLINE in defaults.keys() - written
    )


def _merged(*levels: Mapping[str, str]) -> dict[str, str]:
    """Merge annotations, farthest first. An empty one, as a chart leaves it, counts as unset."""
    return {key: text for level in levels for key, text in level.items() if text.strip()}


def _exclusion(
    labels: Mapping[str, str], annotations: Mapping[str, str], named_by: str | None
) -> Reason | None:
    for key, tool in HOOK_ANNOTATIONS.items():
        if key in annotations:
            return Reason("Hook", f"it is a hook of {tool}, for which a release waits")
    if labels.get("app.kubernetes.io/name") == "kubepace" or INSTANCE_LABEL in labels:
        return Reason("PartOfKubepace", "it is a part of kubepace itself")
    return has_deadline_job(named_by) if named_by else None


def has_deadline_job(name: str) -> Reason:
    return Reason("HasDeadlineJob", f"DeadlineJob {name} was written for it")
