"""Prints the measurements, and each ratio beside its target."""

from collections.abc import Iterator, Mapping

from benchmarks.scale.processes import Cost
from benchmarks.scale.trial import Result

SIZES = SMALL, MEDIUM, LARGE, HUGE = 100, 3000, 10_000, 30_000


def show(label: str, text: str) -> None:
    print(f"  {label:<28}{text}", flush=True)


def show_result(result: Result) -> None:
    rates, delays = result.rates, result.first_status
    show("Start-up", f"{result.start_seconds:.0f} s, at most {result.start_mebibytes:.0f} MiB")
    show("Operator", _describe(result.operator))
    if result.floor:
        show("Floor", _describe(result.floor))
    show(
        "Each second",
        f"{rates.reconciles:.1f} reconciles, {rates.plans:.2f} plans, {rates.statuses:.1f} status"
        f" writes, {rates.other_writes:.1f} other writes",
    )
    figures = ", ".join(f"p{each} {delays.percentile(each) * 1000:.0f} ms" for each in (50, 99))
    show("New Job to first status", f"{figures}, of {len(delays.seconds)}")


def show_targets(results: Mapping[int, Result]) -> None:
    print(f"\n{'':<52}{'Measured':>9}{'At most':>9}")
    for label, value, most in _ratios(results):
        print(f"{label:<52}{value:>9.2f}{most:>9.3g}  {'met' if value <= most else 'MISSED'}")


def _describe(cost: Cost) -> str:
    return f"{cost.cores * 1000:.1f} millicores, {cost.mebibytes:.0f} MiB"


def _ratios(results: Mapping[int, Result]) -> Iterator[tuple[str, float, float]]:
    """Yield those ratios whose sizes have been measured, each with its target."""
    small, medium, large, huge = map(results.get, SIZES)
    if large and large.floor:
        ours, floor = large.operator, large.floor
        yield f"Steady CPU at {LARGE:,}, over the floor's", ours.cores / floor.cores, 2.5
        yield f"Memory at {LARGE:,}, over the floor's", ours.mebibytes / floor.mebibytes, 1.5
    if large and small:
        slowdown = large.first_status.percentile(99) / small.first_status.percentile(99)
        yield f"First status, p99, at {LARGE:,} over that at {SMALL}", slowdown, 3
    if huge and medium:
        ours, less, sizes = huge.operator, medium.operator, f"at {HUGE:,} over that at {MEDIUM:,}"
        yield f"CPU {sizes}", ours.cores / less.cores, 11
        yield f"Memory {sizes}", ours.mebibytes / less.mebibytes, 11
