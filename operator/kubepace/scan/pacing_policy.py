"""The PacingPolicies in Recommend that select the good candidates by the labels that they have.

Each candidate gets tests of labels that keep out the other workloads of its namespace. Selections
are then joined wherever that lets nothing else in, since one selector cannot say "or". A workflow
has no schedule that the operator could read, so its policy also gives its runs a deadline.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import yaml

from kubepace.api.base import API_VERSION, Json
from kubepace.api.pacingpolicy import PACING_POLICY
from kubepace.api.selector import LabelRequirement, matches_labels
from kubepace.api.units import format_duration
from kubepace.common.text import printable
from kubepace.scan.estimate import Estimate, Verdict
from kubepace.scan.model import Recurring
from kubepace.scan.prometheus import NAMING_LABELS
from kubepace.simulate.report import listed

# These are the limits of a selector in the CRD.
_MOST_VALUES, _MOST_TESTS = 64, 32
_USUAL_KEYS = (*NAMING_LABELS, "app.kubernetes.io/name", "app")
Labels = Mapping[str, str]
_Other = tuple[Estimate, Labels]


@dataclass(frozen=True, slots=True)
class _Selection:
    namespaces: frozenset[str]
    tests: tuple[LabelRequirement, ...]
    deadline: str | None = None

    def matching(self, others: Mapping[str, Sequence[_Other]]) -> set[str]:
        near = (other for namespace in self.namespaces for other in others.get(namespace, ()))
        return {each.found.full_name for each, labels in near if matches_labels(self.tests, labels)}


@dataclass(frozen=True, slots=True)
class Policies:
    """The manifests, and a sentence for each candidate that labels cannot single out."""

    manifests: Sequence[Json]
    warnings: Sequence[str]

    def as_yaml(self) -> str:
        lines = [
            "From `kubepace scan`. Recommend changes no pod."
            if self.manifests
            else "`kubepace scan` found no workload to select.",
            *self.warnings,
        ]
        comments = "".join(f"# {printable(line)}\n" for line in lines)
        return comments + yaml.safe_dump_all(self.manifests, sort_keys=False)


def suggest_policies(estimates: Sequence[Estimate]) -> Policies:
    everyone: dict[str, list[_Other]] = defaultdict(list)
    for each in estimates:
        everyone[each.found.namespace].append((each, _lasting_labels(each.found)))
    unwanted = {
        namespace: [other for other in near if _must_be_kept_out(other[0])]
        for namespace, near in everyone.items()
    }
    selections: list[_Selection] = []
    warnings = []
    for namespace, near in sorted(everyone.items()):
        for each, labels in (other for other in near if other[0].verdict is Verdict.WORTH_IT):
            is_workflow = each.found.cron_job is None
            # A workflow's deadline must reach nothing else, not even a good CronJob.
            others = [o for o in near if o[0] is not each] if is_workflow else unwanted[namespace]
            tests, left = _tests_for(labels, others)
            if is_workflow and (left or not labels):
                warnings.append(
                    f"{each.found.full_name} is left out, since no label sets the pods of all its"
                    " runs apart. Opt it in with the label kubepace.io/paced in its pod template."
                )
                continue
            if bad := [o.found.workload for o, _ in left if o.verdict is Verdict.UNSUITABLE]:
                warnings.append(
                    f"Labels cannot tell {each.found.full_name} from the unsuitable {listed(bad)},"
                    " so the policy selects both. Label what is unsuitable kubepace.io/paced=false."
                )
            minutes = max(round((each.timing.period or 0) / 60), 1)
            deadline = format_duration(minutes * 60) if is_workflow else None
            new = _Selection(frozenset([namespace]), tests, deadline)
            _add(selections, new, everyone if is_workflow else unwanted)
    return Policies([_manifest(*each) for each in enumerate(selections, 1)], warnings)


def _must_be_kept_out(each: Estimate) -> bool:
    # A policy with no deadline skips a workflow's pods, unless they bring their own.
    is_skipped = not each.found.cron_job and not any(t.spec for t in each.found.templates)
    return each.verdict is not Verdict.WORTH_IT and not is_skipped


def _lasting_labels(found: Recurring) -> Labels:
    """Return the labels that the pods of every run will have."""
    if found.cron_job:
        return found.templates[0].labels
    by_run = [[pod.labels for pod in run.pods if pod.labels] for run in found.runs]
    seen = [*(each.labels for each in found.templates), *(x for run in by_run for x in run)]
    common = set.intersection(*(set(each.items()) for each in seen)) if seen else set()
    # In a single run, a label may be that run's own.
    has_recurred = sum(map(bool, by_run)) > 1
    return {key: text for key, text in common if has_recurred or key in NAMING_LABELS}


def _tests_for(
    labels: Labels, others: Sequence[_Other]
) -> tuple[tuple[LabelRequirement, ...], Sequence[_Other]]:
    """Choose tests that the labels pass, and return them with the others that pass them too."""

    def passing(test: LabelRequirement) -> list[_Other]:
        return [other for other in others if test.accepts(other[1].get(test.key))]

    def harm(test: LabelRequirement) -> tuple[int, int]:
        left = passing(test)
        return sum(each.verdict is Verdict.UNSUITABLE for each, _ in left), len(left)

    keys = sorted(labels, key=lambda key: (key not in _USUAL_KEYS, key))
    own = [LabelRequirement(key, "In", frozenset([labels[key]])) for key in keys]
    absent = sorted({key for _, theirs in others for key in theirs} - labels.keys())
    choices = own + [LabelRequirement(key, "DoesNotExist") for key in absent]
    # One label of its own also keeps out the Jobs that a scan does not list.
    tests = [min(own, key=harm)] if own else []
    others = passing(tests[0]) if tests else others
    while others and choices and len(tests) < _MOST_TESTS:
        if len(left := passing(best := min(choices, key=harm))) == len(others):
            break
        tests, others = [*tests, best], left
    return tuple(sorted(tests, key=lambda test: test.key)), others


def _add(
    selections: list[_Selection], new: _Selection, others: Mapping[str, Sequence[_Other]]
) -> None:
    for at, old in enumerate(selections):
        joined = _joined(old, new)
        if joined and joined.matching(others) <= old.matching(others) | new.matching(others):
            selections[at] = joined
            return
    selections.append(new)


def _joined(one: _Selection, other: _Selection) -> _Selection | None:
    shapes = [[(test.key, test.operator) for test in each.tests] for each in (one, other)]
    if shapes[0] != shapes[1] or one.deadline != other.deadline:
        return None
    pairs = zip(one.tests, other.tests, strict=True)
    tests = tuple(LabelRequirement(a.key, a.operator, a.values | b.values) for a, b in pairs)
    namespaces = one.namespaces | other.namespaces
    fits = all(len(each) <= _MOST_VALUES for each in (namespaces, *(t.values for t in tests)))
    return _Selection(namespaces, tests, one.deadline) if fits else None


def _expressions(tests: Sequence[LabelRequirement]) -> Iterator[Json]:
    for test in tests:
        values = {"values": sorted(test.values)} if test.values else {}
        yield {"key": test.key, "operator": test.operator} | values


def _manifest(number: int, selection: _Selection) -> Json:
    places = LabelRequirement("kubernetes.io/metadata.name", "In", selection.namespaces)
    spec: Json = {"mode": "Recommend"}
    for part, tests in (("namespaceSelector", [places]), ("selector", selection.tests)):
        spec[part] = {"matchExpressions": list(_expressions(tests))} if tests else {}
    if selection.deadline:
        defaults = {"deadline": selection.deadline, "deadline-scope": "Run"}
        spec |= {"priority": 1, "defaults": defaults}
    name = "scan" if number == 1 else f"scan-{number}"
    head = {"apiVersion": API_VERSION, "kind": PACING_POLICY.name}
    return head | {"metadata": {"name": name}, "spec": spec}
