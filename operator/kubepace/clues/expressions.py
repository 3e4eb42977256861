"""CLUES's expression language, in which a request says which machines will do.

`parse` turns an expression such as `"batch" in queues && ppn >= 4` into tokens in postfix order.
`evaluate` runs them on a stack against a machine's keywords, which come from its name, its
allocatable resources and its labels.
"""

import operator
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from kubepace.api.pod_resources import CPU
from kubepace.api.powernode import PowerNode
from kubepace.clues import DeclinedError

MAX_LENGTH = 2048
MAX_DEPTH = 32

_TOKEN = re.compile(
    r"""(?P<string>"[^"]*")
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)(?:(?P<size>[kmgtp])b)?
    | (?P<word>[a-z_](?:[\w./-]*\w)?)
    | (?P<sign>&&|\|\||[=!<>]=|[-+*/<>!(),\[\]])
    | \S""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_WORDS = {"and": "&&", "or": "||", "not": "!", "in": "in", "subset": "subset"}
_LOOSEST_FIRST = ("||", "&&", "== !=", "< <= > >= in subset", "+ -", "* /")
_STRENGTH = {sign: n for n, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
Keywords = Mapping[str, str | float | list[str]]
MAX_CPU_SECONDS = 3.0
_GPUS = {"nvidia_gpu": "nvidia.com/gpu", "amd_gpu": "amd.com/gpu"}


@dataclass(frozen=True, slots=True)
class Token:
    """A value, a name, or an operator with the number of operands that it takes."""

    kind: str
    """`value`, `name`, `list`, `negate`, or the operator's sign."""
    value: str | float | bool = ""
    operands: int = 0


def parse(text: str) -> list[Token]:
    """Return the tokens in postfix order. A blank text has none."""
    if len(text) > MAX_LENGTH:
        raise DeclinedError(f"the expression may have at most {MAX_LENGTH} characters")
    return _Parser(text).parse() if text.strip() else []


def _token(match: re.Match[str]) -> Token:
    if match["string"]:
        return Token("value", match["string"][1:-1])
    if match["number"]:
        power = "kmgtp".index(match["size"].lower()) + 1 if match["size"] else 0
        return Token("value", float(match["number"]) * 1024**power)
    if word := match["word"]:
        if word.lower() in ("true", "false"):
            return Token("value", word.lower() == "true")
        return Token(_WORDS[word.lower()]) if word.lower() in _WORDS else Token("name", word)
    return Token(match["sign"] or "unknown")


class _Parser:
    def __init__(self, text: str) -> None:
        self._matches = list(_TOKEN.finditer(text))
        self._tokens = [*map(_token, self._matches), Token("end")]
        self._at = 0
        self._program: list[Token] = []

    def parse(self) -> list[Token]:
        # Grid Engine's wrapper puts && before its first condition, and none between the others.
        self._take("&&")
        self._operation(0, 0)
        while not self._take("end"):
            if self._tokens[self._at - 1].kind not in (")", "]"):
                raise self._unexpected()
            self._operation(0, 0)
            self._program.append(Token("&&", operands=2))
        return self._program

    def _operation(self, weakest: int, depth: int) -> None:
        self._operand(depth)
        while _STRENGTH.get(sign := self._tokens[self._at].kind, -1) >= weakest:
            self._at += 1
            self._operation(_STRENGTH[sign] + 1, depth)
            self._program.append(Token(sign, operands=2))

    def _operand(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise DeclinedError(f"the expression may be nested at most {MAX_DEPTH} deep")
        token = self._tokens[self._at]
        if self._take("value") or self._take("name"):
            self._program.append(token)
        elif self._take("!"):
            self._operation(0, depth + 1)  # As in CLUES, it covers all that follows.
            self._program.append(Token("!", operands=1))
        elif self._take("-"):
            self._operand(depth + 1)
            self._program.append(Token("negate", operands=1))
        elif self._take("["):
            self._list(depth + 1)
        else:
            self._require("(")
            self._operation(0, depth + 1)
            self._require(")")

    def _list(self, depth: int) -> None:
        count = 0
        while not self._take("]"):
            if count:
                self._require(",")
            self._operation(0, depth)
            count += 1
        self._program.append(Token("list", operands=count))

    def _take(self, kind: str) -> bool:
        found = self._tokens[self._at].kind == kind
        self._at += found
        return found

    def _require(self, kind: str) -> None:
        if not self._take(kind):
            raise self._unexpected()

    def _unexpected(self) -> DeclinedError:
        if self._at >= len(self._matches):
            return DeclinedError("the expression ends too early")
        match = self._matches[self._at]
        place = f"{match[0][:20]!r} at character {match.start() + 1}"
        return DeclinedError(f"the expression has an unexpected {place}")


def keywords_of(machine: PowerNode) -> Keywords:
    name, known = machine.metadata.name, machine.status.remembered
    found: dict[str, str | float | list[str]] = {"hostname": name, "nodeName": name}
    if known is None:
        return found
    gpus = {keyword: known.allocatable.get(resource, 0) for keyword, resource in _GPUS.items()}
    gpus["gpus"] = sum(gpus.values()) + known.allocatable.get("gres/gpu", 0)
    found |= {"ppn": known.allocatable.get(CPU, 0) / 1000, **gpus}
    # A label's value cannot hold a list, so queues/a and queues/b make the list `queues`.
    lists: dict[str, list[str]] = {}
    for key, value in sorted(known.labels.items()):
        prefix, slash, member = key.partition("/")
        if slash and "." not in prefix:
            plain = [known.labels[prefix]] if prefix in known.labels else []
            lists.setdefault(prefix, plain).append(member)
        else:
            found[key] = value
    return found | lists


def matching(program: Sequence[Token], machines: Mapping[str, Keywords]) -> list[str]:
    """Name the matching machines. Time is limited, since long lists could take minutes."""
    names, give_up_at = [], time.thread_time() + MAX_CPU_SECONDS
    for name, keywords in sorted(machines.items()):
        if time.thread_time() >= give_up_at:
            raise DeclinedError(f"the expression takes over {MAX_CPU_SECONDS:g} s to match")
        if evaluate(program, keywords):
            names.append(name)
    return names


def evaluate(program: Sequence[Token], keywords: Keywords) -> bool:
    """Run a program. As in CLUES, an unknown name or a wrong type anywhere makes it false."""
    stack: list[object] = []
    try:
        for token in program:
            operands = [stack.pop() for _ in range(token.operands)][::-1]
            if token.kind == "name":
                stack.append(keywords[str(token.value)])
            elif token.kind == "value":
                stack.append(token.value)
            else:
                stack.append(_OPERATORS[token.kind](*operands))
        return all(map(_truth, stack))
    except (KeyError, TypeError, ValueError, ArithmeticError):
        return False


def _truth(value: object) -> bool:
    value = {"true": True, "false": False}[value.lower()] if isinstance(value, str) else value
    if not isinstance(value, bool):
        raise TypeError
    return value


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TypeError
    return float(value)


def _equal(left: object, right: object) -> bool:
    """Compare two values. A label is read as the number or boolean that it is compared with."""
    if isinstance(left, str) and isinstance(right, str):
        return left == right
    if isinstance(left, bool) or isinstance(right, bool):
        return _truth(left) == _truth(right)
    return _number(left) == _number(right)


def _members(value: object) -> list[object]:
    if not isinstance(value, list | str):
        raise TypeError
    return value if isinstance(value, list) else [value]


def _is_in(item: object, members: object, /) -> bool:
    for member in _members(members):
        with suppress(KeyError, TypeError, ValueError):
            if _equal(item, member):
                return True
    return False


def _add(left: Any, right: Any, /) -> object:
    joins = type(left) is type(right) and isinstance(left, str | list)
    return left + right if joins else _number(left) + _number(right)


def _on(read: Callable[[object], Any], rule: Callable[..., object]) -> Callable[..., object]:
    return lambda *operands: rule(*map(read, operands))


_OPERATORS: dict[str, Callable[..., object]] = {
    "list": lambda *items: list(items),
    "!": _on(_truth, operator.not_),
    "&&": _on(_truth, operator.and_),
    "||": _on(_truth, operator.or_),
    "==": _equal,
    "!=": lambda left, right: not _equal(left, right),
    "<": _on(_number, operator.lt),
    "<=": _on(_number, operator.le),
    ">": _on(_number, operator.gt),
    ">=": _on(_number, operator.ge),
    "in": _is_in,
    "subset": _on(_members, lambda some, others: all(_is_in(each, others) for each in some)),
    "negate": _on(_number, operator.neg),
    "+": _add,
    "-": _on(_number, operator.sub),
    "*": _on(_number, operator.mul),
    "/": _on(_number, operator.truediv),
}
