"""The series that name a resource while it is in trouble, from which the alerts are made.

A label's value is part of a series' identity, so nothing that changes with each reconcile may be
one. The time in trouble and the advised figures are sample values. The cause is quoted as it was
first seen, with that time, until its reason, the advice or the resource's spec changes.

The namespace is exported as `resource_namespace`, since a scrape sets `namespace` to the
operator's own. The rules copy it back.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client.metrics_core import GaugeMetricFamily, Metric

from kubepace.api.base import Json
from kubepace.api.resource import condition_of
from kubepace.api.units import format_time, parse_time
from kubepace.common.metrics import labelled_gauge
from kubepace.common.text import printable

MAX_TROUBLES = 500
MAX_TEXT = 600

STALLED_ADVICE = "mend what the cause names, since the operator cannot"
_FIGURE = re.compile(r"\d[\w.:]*")


class Subject(NamedTuple):
    """The labels that say which resource is in trouble."""

    kind: str
    resource_namespace: str
    name: str
    workload: str
    workflow: str = ""
    run: str = ""

    @classmethod
    def of(cls, kind: str, body: Json) -> "Subject":
        meta = body["metadata"]
        return cls(kind, meta.get("namespace", ""), meta["name"], f"{kind.lower()}/{meta['name']}")


@dataclass(frozen=True, slots=True)
class Trouble:
    """One thing that is wrong with one resource."""

    subject: Subject
    condition: str
    reason: str
    cause: str
    advice: str
    since: float | None = None
    """When it began. Without this, it counts from the first scrape that finds it."""
    revision: Hashable = None
    """The resource's UID and generation, with which the cause is quoted anew."""
    advised_cpu: float | None = None
    advised_deadline: float | None = None

    @property
    def key(self) -> tuple[Subject, str]:
        return self.subject, self.condition


def trouble_from(subject: Subject, body: Json, name: str, condition: Json, advice: str) -> Trouble:
    """Describe a trouble by the reason, the message and the age of a status's condition."""
    meta, changed_at = body["metadata"], condition.get("lastTransitionTime")
    return Trouble(
        subject,
        name,
        condition.get("reason", ""),
        condition.get("message", ""),
        advice,
        since=parse_time(changed_at) if changed_at else None,
        revision=(meta.get("uid"), meta.get("generation")),
    )


def true_conditions(kind: str, body: Json, advice: Mapping[str, str]) -> Iterator[Trouble]:
    """Yield a trouble for `Stalled` and for each condition in `advice`, where they are true."""
    for name, what_to_do in {"Stalled": STALLED_ADVICE, **advice}.items():
        if (condition := condition_of(body["status"], name)).get("status") == "True":
            yield trouble_from(Subject.of(kind, body), body, name, condition, what_to_do)


def in_fair_order(troubles: Iterable[Trouble]) -> list[Trouble]:
    """Order troubles so that namespaces take turns, as do the workloads within each.

    Missed deadlines come last in a turn, since nothing can save them. Otherwise the oldest is
    first, so that a new trouble does not end the alert of an earlier one.
    """
    ordered = sorted(troubles, key=lambda t: (t.condition == "Missed", t.since or 0.0, t.key))
    ordered = _taking_turns(ordered, lambda t: (t.subject.resource_namespace, t.subject.workload))
    return _taking_turns(ordered, lambda t: t.subject.resource_namespace)


def _taking_turns(troubles: list[Trouble], group_of: Callable[[Trouble], object]) -> list[Trouble]:
    taken: Counter[object] = Counter()

    def turn(trouble: Trouble) -> int:
        taken[group_of(trouble)] += 1
        return taken[group_of(trouble)]

    return sorted(troubles, key=turn)


class _Quote(NamedTuple):
    """The texts that are exported for a trouble, for as long as `occasion` stays the same."""

    occasion: Hashable
    first_seen: float
    cause: str
    advice: str


class TroubleMetrics:
    """The exporter of troubles, which remembers the texts of those that it last exported."""

    def __init__(self) -> None:
        self._quotes: dict[tuple[Subject, str], _Quote] = {}

    def collect(self, troubles: Iterable[Trouble], now: float) -> Iterator[Metric]:
        """Yield the metrics of one scrape. Of two troubles with one key, the later counts."""
        ordered = in_fair_order({each.key: each for each in troubles}.values())
        named, omitted = ordered[:MAX_TROUBLES], ordered[MAX_TROUBLES:]
        self._quotes = {each.key: self._quote(each, now) for each in named}
        labels = [*Subject._fields, "condition", "reason", "cause", "advice"]
        seconds = GaugeMetricFamily(
            "kubepace_trouble_seconds", "How long a resource has been in trouble.", labels=labels
        )
        of_job = ["resource_namespace", "name"]
        cpu = GaugeMetricFamily(
            "kubepace_advised_cpu_cores", "The cpu.max that would save a job.", labels=of_job
        )
        deadline = GaugeMetricFamily(
            "kubepace_advised_deadline_timestamp_seconds", "A deadline it can meet.", labels=of_job
        )
        for each in named:
            quote, subject = self._quotes[each.key], each.subject
            # The names are not shortened or escaped, or two of them could become one series.
            values = [*subject, each.condition, _as_label(each.reason), quote.cause, quote.advice]
            seconds.add_metric(values, max(0.0, now - (each.since or quote.first_seen)))
            for gauge, figure in ((cpu, each.advised_cpu), (deadline, each.advised_deadline)):
                if figure is not None:
                    gauge.add_metric([subject.resource_namespace, subject.name], figure)
        yield from (seconds, cpu, deadline)
        counts = Counter(each.subject.resource_namespace for each in omitted)
        yield labelled_gauge(
            "kubepace_troubles_omitted",
            "Troubles that have no series, since there are too many.",
            "resource_namespace",
            {"": 0} | dict(counts.most_common(MAX_TROUBLES)),
        )

    def _quote(self, trouble: Trouble, now: float) -> _Quote:
        occasion = trouble.revision, trouble.reason, _FIGURE.sub("", trouble.advice)
        earlier = self._quotes.get(trouble.key)
        if earlier and earlier.occasion == occasion:
            return earlier
        cause = f"{_as_label(trouble.cause)} (as of {format_time(int(now))})"
        first_seen = earlier.first_seen if earlier else now
        return _Quote(occasion, first_seen, cause, _as_label(trouble.advice))


def _as_label(text: str) -> str:
    text = printable(text).rstrip(". ")
    return text if len(text) <= MAX_TEXT else f"{text[: MAX_TEXT - 3]}..."
