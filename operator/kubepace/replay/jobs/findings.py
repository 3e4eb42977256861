"""The answer in words, losses as well as gains."""

from collections.abc import Iterator, Mapping

from kubepace.replay.jobs.model import DAY, Kind
from kubepace.replay.jobs.scores import ON_THE_DOT, Score, Scorer
from kubepace.replay.series.wording import counted, lasting

NOTICEABLE = 0.0005
# Core-hours that are at least this share of others are as good as the same.
NEARLY_ALL = 0.95
# A quiet stretch longer than a long weekend, and than the rest of the trace, is suspect.
LONG_QUIET = 4 * DAY


def cautions_of(scorer: Scorer) -> Iterator[str]:
    """What would make the figures mislead, so it is said before them."""
    jobs = scorer.workload.jobs
    pairs = zip(jobs, scorer.terms, strict=True)
    if late := sum(bool(terms and job.ended > terms.due + ON_THE_DOT) for job, terms in pairs):
        yield (
            f"Even at the recorded times, {counted(late, 'job')} would be late. A deadline counts"
            f" from submission, and --slack {scorer.options.slack:g} leaves too little for the"
            " wait and start-up that the trace shows."
        )
    quiet, busy_until = 0.0, jobs[0].released
    for job in jobs:
        if job.kind is not Kind.STANDING:
            quiet, busy_until = max(quiet, job.released - busy_until), max(busy_until, job.ended)
    if quiet > max(LONG_QUIET, (busy_until - jobs[0].released) / 2):
        yield (
            f"No job runs for {lasting(quiet)} on end, which is most of this trace. If the cluster"
            " had deleted the jobs of that time, the savings in node-hours and energy are"
            " overstated. Remove the old jobs from the trace."
        )


def _change(what: str, new: float | None, old: float | None) -> str:
    share = new / old - 1 if new is not None and old else 0.0
    if abs(share) < NOTICEABLE:
        return f"leaves {what} unchanged"
    return f"{'raises' if share > 0 else 'cuts'} {what} by {abs(share):.1%}"


def _cost(new: Score, old: Score) -> str:
    later = round(new.turnaround_seconds - old.turnaround_seconds)
    when = f"{abs(later):,} s {'sooner' if later < 0 else 'later'}" if later else "when it did"
    wait = f"On average a job ends {when}"
    if new.deadlines_met_percent is None or old.deadlines_met_percent is None:
        return f"{wait}."
    return (
        f"{wait}, and {new.deadlines_met_percent:.1f}% of deadlines are met, against"
        f" {old.deadlines_met_percent:.1f}% as it ran."
    )


def findings_of(scorer: Scorer, scores: Mapping[str, Mapping[str, Score]]) -> list[str]:
    """`scores` is by comparison, and then by rule."""
    pacing, power, both = (scores[key]["kubepace"] for key in ("pacing", "power", "both"))
    as_ran = scores["power"]["as_ran"]
    theirs = [scores[key]["original"].node_hours for key in ("both", "power")]
    switching = (
        f"Switching machines off {_change('node-hours', power.node_hours, as_ran.node_hours)} and"
        f" {_change('energy', power.kwh, as_ran.kwh)}. {_cost(power, as_ran)}"
    )
    if not any(scorer.terms):
        return ["No job ran to its end with a CPU request, so there is none to pace.", switching]
    changes = [
        _change("core-hours", pacing.core_hours, as_ran.core_hours),
        _change("peak cores", pacing.peak_cores, as_ran.peak_cores),
    ]
    if as_ran.memory_gib_hours:
        changes.append(_change("memory-hours", pacing.memory_gib_hours, as_ran.memory_gib_hours))
    found = [f"Pacing {', '.join(changes[:-1])} and {changes[-1]}. {_cost(pacing, as_ran)}"]
    is_later = (pacing.deadlines_met_percent or 0.0) < (as_ran.deadlines_met_percent or 0.0)
    if is_later and pacing.added_wait_seconds >= 1:
        found.append(
            "Paced jobs hold more, or hold it for longer, so a job waits"
            f" {pacing.added_wait_seconds:,.0f} s more for room on average, which can make it late."
            " Try more room, with --nodes or --node-cores."
        )
    if scorer.options.reserve and pacing.core_hours >= NEARLY_ALL * as_ran.core_hours:
        found.append(
            "A job is shrunk only if its deadline leaves time beyond its reserve, and few of these"
            " deadlines do. Set --slack to what your jobs have, and --earlier-runs if they recur."
        )
    if pacing.core_hours < NEARLY_ALL * scores["pacing"]["hindsight"].core_hours:
        found.append(
            "Core-hours count requests. These jobs also use idle CPU above theirs, so the cut is"
            " room that other pods could have, and only node-hours show what is saved."
        )
    together = (
        f"Doing both {_change('node-hours', both.node_hours, as_ran.node_hours)} and"
        f" {_change('core-hours', both.core_hours, as_ran.core_hours)}. {_cost(both, as_ran)}"
    )
    awake = (
        f"Pacing can keep machines awake: adding the Supervisor to CLUES"
        f" {_change('node-hours', *theirs)}. kubepace runs jobs at cpu.max on a machine that only"
        " they keep on, so its pacing, added to switching,"
        f" {_change('node-hours', both.node_hours, power.node_hours)}."
    )
    return [*found, switching, together, awake]
