"""The answer of a job simulation in sentences, with losses as well as gains."""

from collections.abc import Collection, Iterator, Mapping

from kubepace.common.text import plural
from kubepace.simulate.jobs.model import AUTOSCALED, DAY, JobKind, JobOptions
from kubepace.simulate.jobs.replay import Outcome
from kubepace.simulate.jobs.scores import TOLERANCE, Score, Scorer
from kubepace.simulate.report import listed, rough_duration

_NEARLY_ALL = 0.95


def _cautions(scorer: Scorer, *, has_machines: bool) -> Iterator[str]:
    """Yield what would make the figures mislead."""
    jobs = scorer.workload.jobs
    pairs = zip(jobs, scorer.specs, strict=True)
    if late := sum(bool(spec and job.ended > spec.due + TOLERANCE) for job, spec in pairs):
        yield (
            f"Even at the recorded times, {plural(late, 'job')} would be late. A deadline counts"
            " from submission, and these leave too little for the wait and start-up that the trace"
            " shows. Try a larger --slack or --deadline."
        )
    quiet, busy_until = 0.0, jobs[0].released
    for job in jobs:
        if job.kind is not JobKind.LONG_RUNNING:
            quiet, busy_until = max(quiet, job.released - busy_until), max(busy_until, job.ended)
    # A quiet stretch longer than a long weekend, and than the rest of the trace, is suspect.
    if has_machines and quiet > max(4 * DAY, (busy_until - jobs[0].released) / 2):
        yield (
            f"No job runs for {rough_duration(quiet)} on end, which is most of this trace. If"
            " the cluster had deleted the jobs of that time, the savings in node-hours and energy"
            " are overstated. Remove the old jobs from the trace."
        )


def _change(what: str, new: float | None, old: float | None) -> str:
    share = new / old - 1 if new is not None and old else 0.0
    if abs(share) < 0.0005:
        return f"leaves {what} unchanged"
    return f"{'raises' if share > 0 else 'cuts'} {what} by {abs(share):.1%}"


def _cost(
    new: Score, old: Score, named: Collection[str], what: str = "job", baseline: str = "as it ran"
) -> str:
    later = round(new.turnaround_seconds - old.turnaround_seconds)
    wait = f"On average a {what} ends when it did"
    if later:
        wait = f"On average a {what} ends {rough_duration(abs(later))}"
        wait += f" {'sooner' if later < 0 else 'later'}"
        wait += f" ({later / old.turnaround_seconds:+,.1%} turnaround)"
    if new.deadlines_met_percent is None or old.deadlines_met_percent is None:
        return f"{wait}.{_other_costs(new, old, named)}"
    return (
        f"{wait}, and {new.deadlines_met_percent:.1f}% of deadlines are met, against"
        f" {old.deadlines_met_percent:.1f}% {baseline}.{_other_costs(new, old, named)}"
    )


def _other_costs(new: Score, old: Score, named: Collection[str]) -> str:
    """Return a sentence with each measure that has become worse, and has not been named yet."""
    pairs = {
        "node-hours": (new.node_hours, old.node_hours),
        "peak nodes": (new.peak_nodes, old.peak_nodes),
        "core-hours": (new.core_hours, old.core_hours),
        "peak cores": (new.peak_cores, old.peak_cores),
        "memory-hours": (new.memory_gib_hours, old.memory_gib_hours),
    }
    changes = (_change(what, *pair) for what, pair in pairs.items() if what not in named)
    costs = [each for each in changes if each.startswith("raises")]
    if new.added_wait_seconds >= 1:
        costs.append(f"makes a job wait {rough_duration(round(new.added_wait_seconds))} to start")
    return f" It also {listed(costs)}." if costs else ""


def findings_of(scorer: Scorer, scores: Mapping[str, Mapping[str, Score]]) -> Iterator[str]:
    """Yield the answer. `scores` is by comparison, and then by rule."""
    yield from _cautions(scorer, has_machines=bool(scores.keys() - {AUTOSCALED}))
    if not (is_paced := any(scorer.specs)):
        yield "No job ran to its end with a CPU request, so there is none to pace."
    if is_paced and AUTOSCALED in scores:
        yield from _about_autoscaling(scorer, scores[AUTOSCALED])
    if is_paced and "pacing" in scores:
        yield from _about_pacing(scorer.options, scores["pacing"])
    if rows := scores.get("power"):
        power, as_ran = rows["kubepace"], rows["as_ran"]
        yield (
            f"Switching machines off {_change('node-hours', power.node_hours, as_ran.node_hours)}"
            f" and {_change('energy', power.kwh, as_ran.kwh)}."
            f" {_cost(power, as_ran, ['node-hours'])}"
        )
    if is_paced and (rows := scores.get("both")):
        both, as_ran = rows["kubepace"], rows["as_ran"]
        yield (
            "Pacing with machines switched off"
            f" {_change('node-hours', both.node_hours, as_ran.node_hours)} and"
            f" {_change('core-hours', both.core_hours, as_ran.core_hours)}."
            f" {_cost(both, as_ran, ['node-hours', 'core-hours'])}"
        )
        if alone := scores.get("power"):
            yield (
                "Against switching machines off alone, that"
                f" {_change('node-hours', both.node_hours, alone['kubepace'].node_hours)}."
            )


def _about_autoscaling(scorer: Scorer, scores: Mapping[str, Score]) -> Iterator[str]:
    ours, plain, packed = scores["kubepace"], scores["as_ran"], scores["right_sized"]
    what = "workflow" if any(numbers[1:] for numbers in scorer.workflows) else "job"
    yield (
        "On an autoscaled cluster, kubepace"
        f" {_change('node-hours', ours.node_hours, plain.node_hours)} and"
        f" {_change('peak nodes', ours.peak_nodes, plain.peak_nodes)}."
        f" {_cost(ours, plain, ['node-hours', 'peak nodes'], what, 'as submitted')}"
    )
    yield (
        "Right-sizing the requests and packing the nodes needs no deadlines, and"
        f" {_change('node-hours', packed.node_hours, plain.node_hours)}. Against that, kubepace"
        f" {_change('node-hours', ours.node_hours, packed.node_hours)}."
    )
    if scorer.options.start == "Now" and not scorer.options.no_planner:
        yield "No pod was held. If your jobs may start later, try --start Planned."


def _about_pacing(options: JobOptions, scores: Mapping[str, Score]) -> Iterator[str]:
    paced, as_ran = scores["kubepace"], scores["as_ran"]
    changes = [
        _change("core-hours", paced.core_hours, as_ran.core_hours),
        _change("peak cores", paced.peak_cores, as_ran.peak_cores),
    ]
    if as_ran.memory_gib_hours:
        changes.append(_change("memory-hours", paced.memory_gib_hours, as_ran.memory_gib_hours))
    cost = _cost(paced, as_ran, ["core-hours", "peak cores", "memory-hours"])
    yield f"On the same machines, pacing {listed(changes)}. {cost}"
    is_later = (paced.deadlines_met_percent or 0.0) < (as_ran.deadlines_met_percent or 0.0)
    if is_later and paced.added_wait_seconds >= 1:
        yield (
            "Paced jobs hold more, or hold it for longer, so a job waits"
            f" {paced.added_wait_seconds:,.0f} s more for room on average, which can make it late."
            " Try more room, with --nodes or --node-cores."
        )
    if options.reserve and paced.core_hours >= _NEARLY_ALL * as_ran.core_hours:
        yield (
            "A job is shrunk only if its deadline leaves time beyond its reserve, and few of these"
            " deadlines do. Set --slack to what your jobs have, and --earlier-runs if they recur."
        )
    if paced.core_hours < _NEARLY_ALL * scores["hindsight"].core_hours:
        yield (
            "Core-hours count requests. These jobs also use idle CPU above theirs, so the cut is"
            " room that other pods could have, and only node-hours show what is saved."
        )


def notes_of(scorer: Scorer, outcomes: Mapping[str, Mapping[str, Outcome]]) -> Iterator[str]:
    """Yield what a reader may want to know beside the answer."""
    jobs, waits = scorer.workload.jobs, scorer.as_ran.waits
    if killed := max(each["kubepace"].memory_kills for each in outcomes.values()):
        yield f"Tasks that ran again, since the memory learnt for them was too little: {killed:,}."
    if outcomes.keys() - {AUTOSCALED} and (delayed := sum(wait >= 1 for wait in waits)):
        yield (
            f"Jobs that find no room on these machines at the time when they ran: {delayed:,}."
            f" So even in the baseline, a job waits {scorer.mean(waits):,.1f} s more on average."
        )
    known = sum(job.size.memory is not None for job in jobs)
    if not known:
        yield "The trace does not say how much memory the jobs held."
    elif known < len(jobs):
        yield f"Memory-hours cover only the {known:,} of {len(jobs):,} jobs whose memory is known."
