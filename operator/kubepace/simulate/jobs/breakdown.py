"""One comparison's result for each workload: what it frees, and what that costs it in time."""

import math
from collections.abc import Sequence
from statistics import fmean

from kubepace.simulate.jobs.model import HOUR, KIB_PER_MIB, MILLI
from kubepace.simulate.jobs.replay import Outcome
from kubepace.simulate.jobs.scores import TOLERANCE, Scorer
from kubepace.simulate.report import Comparison, Measure, Row

MAX_WORKLOADS = 1000
_OTHERS = "(others)"
_MEASURES = (
    Measure("runs", "Runs", ",.0f"),
    Measure("core_hours_before", "Core-hours before", ",.2f"),
    Measure("core_hours", "Core-hours after", ",.2f"),
    Measure("memory_gib_hours_before", "GiB-hours before", ",.2f"),
    Measure("memory_gib_hours", "GiB-hours after", ",.2f"),
    Measure("deadlines_met_percent", "Deadlines met (%)"),
    Measure("seconds_later", "Ends later by (s)", ",.0f"),
)


def breakdown_of(scorer: Scorer, ours: Outcome, title: str) -> Comparison | None:
    """Return a row for each workload, most core-hours freed first, if the trace names any."""
    jobs, groups = scorer.workload.jobs, dict[str, list[int]]()
    for number, job in enumerate(jobs):
        if scorer.specs[number]:
            groups.setdefault(job.workload or _OTHERS, []).append(number)
    if not groups.keys() - {_OTHERS}:
        return None

    def freed(name: str) -> float:
        return math.fsum(scorer.as_ran.held[n].cpu - ours.held[n].cpu for n in groups[name])

    names = sorted(groups.keys() - {_OTHERS}, key=lambda name: (-freed(name), name))
    rest = [number for name in (*names[MAX_WORKLOADS:], _OTHERS) for number in groups.get(name, ())]
    rows = [_row(name, groups[name], scorer, ours) for name in names[:MAX_WORKLOADS]]
    rows += [_row(_OTHERS, rest, scorer, ours)] if rest else []
    return Comparison("workloads", f"By workload: {title.lower()}", _MEASURES, rows)


def _row(name: str, numbers: Sequence[int], scorer: Scorer, ours: Outcome) -> Row:
    before, specs = scorer.as_ran, scorer.specs

    def core_hours(outcome: Outcome) -> float:
        return math.fsum(outcome.held[n].cpu for n in numbers) / MILLI / HOUR

    def gib_hours(outcome: Outcome) -> float | None:
        kib_seconds = math.fsum(outcome.held[n].memory for n in numbers)
        return kib_seconds / KIB_PER_MIB / 1024 / HOUR or None

    met = [ours.ends[n] <= spec.due + TOLERANCE for n in numbers if (spec := specs[n])]
    figures = (
        len(numbers),
        *(core_hours(before), core_hours(ours), gib_hours(before), gib_hours(ours)),
        100 * fmean(met),
        fmean(ours.ends[n] - before.ends[n] for n in numbers),
    )
    return Row(name, name, {each.key: x for each, x in zip(_MEASURES, figures, strict=True)})
