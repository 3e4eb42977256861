"""Ranks settings on the first half of each trace."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from itertools import product

from benchmarks.scaling.experiment import Conditions, Trace, misses, score
from benchmarks.scaling.settings import Settings, shipped_rule
from kubepace.simulate.load.replay import HPA_TARGET, HpaModel, Score

# Around the best of coarser grids, which take many minutes.
CANDIDATES = [
    Settings(up, 0, down, after, target, look_back)
    for up, down, after, target, look_back in product(
        (82, 84, 86), (70, 74), (60, 180), (78, 82), (3600, 7200)
    )
]
FINALISTS = 6
OTHER_SETUPS = (Conditions(size=10), Conditions(size=40), Conditions(start_up=180))

Case = tuple[Trace, Conditions, Score]


@dataclass(frozen=True, order=True)
class Rank:
    misses: int
    overloaded_minutes: float
    settings: Settings = field(compare=False)


def search(traces: Sequence[Trace]) -> None:
    """The best are tried again in other conditions, since one replay can be won by luck."""
    parts = [trace.half("first") for trace in traces]
    finalists = _ranked(CANDIDATES, parts, [Conditions()])[:FINALISTS]
    elsewhere = _ranked([each.settings for each in finalists], parts, OTHER_SETUPS)
    missed = {each.settings: each.misses for each in finalists}
    print(f"The best {len(finalists)} of {len(CANDIDATES)}")
    print(f"{'settings':60}{'misses':>8}{'in other conditions':>21}{'overload-min':>14}")
    for each in sorted(elsewhere, key=lambda each: missed[each.settings]):
        print(
            f"{each.settings!s:60}{missed[each.settings]:8}{each.misses:21}"
            f"{each.overloaded_minutes:14.2f}"
        )


def _ranked(
    candidates: Sequence[Settings], parts: Sequence[Trace], setups: Sequence[Conditions]
) -> list[Rank]:
    cases = [
        (part, setup, score(part, HpaModel(HPA_TARGET), setup))
        for part, setup in product(parts, setups)
    ]
    with ProcessPoolExecutor() as pool:
        return sorted(pool.map(partial(_rank, cases), candidates))


def _rank(cases: Sequence[Case], settings: Settings) -> Rank:
    scores = [(score(part, shipped_rule(at, settings), at), hpa) for part, at, hpa in cases]
    missed = sum(len(misses(ours, hpa)) for ours, hpa in scores)
    return Rank(missed, sum(ours.overloaded_minutes for ours, _ in scores), settings)
