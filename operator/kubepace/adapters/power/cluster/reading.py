"""What the readers of all kinds share."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from kubepace.adapters.errors import describe
from kubepace.adapters.kube.objects import MISREAD
from kubepace.api.base import Json
from kubepace.policy.power.model import LabelTest, Term

T = TypeVar("T")
H = TypeVar("H", bound=Hashable)


def shared(value: H) -> H:
    """One object for all equal values, of which the pods of a workload have many."""
    return cast(H, _first_seen(value))


@lru_cache(maxsize=16384, typed=True)
def _first_seen(value: Hashable) -> Hashable:
    return value


def or_else(
    stand_in: Callable[[Json, str], T],
) -> Callable[[Callable[[Json], T]], Callable[[Json], T]]:
    """One object that cannot be read must not end the watch of all the others."""

    def guard(read: Callable[[Json], T]) -> Callable[[Json], T]:
        @wraps(read)
        def guarded(item: Json) -> T:
            try:
                return read(item)
            except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
                item[MISREAD] = error
                return stand_in(item, describe(error))

        return guarded

    return guard


def nothing(_item: Json, _cause: str) -> Any:
    return None


def full_name(item: Json) -> str:
    meta = item["metadata"]
    return "/".join(filter(None, (meta.get("namespace"), meta["name"])))


def equalities(labels: Mapping[str, str]) -> Term:
    return tuple(LabelTest(key, "In", frozenset([value])) for key, value in sorted(labels.items()))


def expressions(written: Iterable[Json]) -> Term:
    return tuple(
        LabelTest(each["key"], each["operator"], frozenset(each.get("values") or ()))
        for each in written
    )


def label_selector(written: Json) -> Term:
    labels, tests = written.get("matchLabels", {}), written.get("matchExpressions", ())
    return equalities(labels) + expressions(tests)


def node_selector(written: Json) -> tuple[Term, ...]:
    """An empty term matches no node, so it is left out."""
    terms = (
        expressions((*term.get("matchExpressions", ()), *term.get("matchFields", ())))
        for term in written.get("nodeSelectorTerms") or ()
    )
    return tuple(term for term in terms if term)


def selects(selector: Term, labels: Mapping[str, str]) -> bool:
    """For a selector of pods, which has no Gt or Lt."""
    return all(
        (labels.get(test.key) in test.values if test.values else test.key in labels)
        == (test.operator in ("In", "Exists"))
        for test in selector
    )
