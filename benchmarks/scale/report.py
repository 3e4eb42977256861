"""Prints the measurements, and each ratio beside its target."""

from dataclasses import dataclass

from benchmarks.scale.latencies import Delays
from benchmarks.scale.nodes import POLL_SECONDS, SAMPLE_SECONDS
from benchmarks.scale.processes import Cost
from benchmarks.scale.trial import Answers, Steady
from benchmarks.scale.writes import Writes


@dataclass(frozen=True, slots=True)
class Result:
    size: int
    steady: Steady
    answers: Answers
    restart: Writes


def show(label: str, text: str) -> None:
    print(f"  {label:<28}{text}", flush=True)


def show_cost(label: str, cost: Cost) -> None:
    show(label, f"{cost.cores * 1000:.1f} millicores, {cost.mebibytes:.0f} MiB")


def show_writes(label: str, writes: Writes) -> None:
    show(
        label,
        f"in {writes.seconds:.0f} s: {writes.finished} for finished jobs,"
        f" {writes.suspended} for suspended ones,"
        f" {writes.statuses / writes.seconds:.1f} statuses a second,"
        f" others: {dict(writes.others) or 0}",
    )


def show_steady(steady: Steady) -> None:
    show("Running and not at risk", f"{steady.paced:,}")
    show_cost("Operator", steady.operator)
    show_cost("Floor", steady.floor)
    show_writes("Steady writes", steady.writes)


def show_answers(answers: Answers) -> None:
    _show_delays("Creation to first status", answers.first_status)
    _show_delays("Sample taken to resize", answers.since_sample)
    _show_delays("Sample fetched to resize", answers.since_fetch)


def _show_delays(label: str, delays: Delays) -> None:
    figures = ", ".join(f"p{each} {delays.percentile(each):.3f} s" for each in (50, 99))
    show(label, f"{figures}, of {len(delays.seconds)}")


def show_targets(results: list[Result]) -> None:
    first, last = results[0], results[-1]
    ours, floor, answers = last.steady.operator, last.steady.floor, last.answers
    rows = [
        ("Steady CPU, over the floor's", ours.cores / floor.cores, 2.5),
        ("Memory, over the floor's", ours.mebibytes / floor.mebibytes, 1.5),
    ]
    if len(results) > 1:
        size, smaller = results[-2].size, results[-2].steady.operator
        linear = 1.1 * last.size / size
        slowdown = answers.first_status.percentile(99) / first.answers.first_status.percentile(99)
        rows += [
            (f"CPU, over that at {size:,}", ours.cores / smaller.cores, linear),
            (f"Memory, over that at {size:,}", ours.mebibytes / smaller.mebibytes, linear),
            (f"Creation to first status, p99, over that at {first.size:,}", slowdown, 3),
        ]
    rows += [
        ("Sample taken to resize, p99, s", answers.since_sample.percentile(99), SAMPLE_SECONDS[0]),
        ("Sample fetched to resize, p99, s", answers.since_fetch.percentile(99), POLL_SECONDS),
        ("Writes for finished or unchanged objects", _needless(last.steady.writes), 0),
        ("The same, after a restart", _needless(last.restart), 0),
    ]
    print(f"\n{f'At {last.size:,} running jobs':<52}{'Measured':>9}{'At most':>9}")
    for label, value, most in rows:
        print(f"{label:<52}{value:>9.2f}{most:>9.3g}  {'met' if value <= most else 'MISSED'}")


def _needless(writes: Writes) -> int:
    return writes.finished + writes.suspended + writes.others.total()
