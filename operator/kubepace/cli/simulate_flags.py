"""The flags of `kubepace simulate`. None has a default here, so that a given one can be told."""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

MAX_SECONDS = 30 * 86400


class TimeUnit(StrEnum):
    S = "s"
    MS = "ms"
    US = "us"
    NS = "ns"


class DateOrder(StrEnum):
    DMY = "dmy"
    MDY = "mdy"
    YMD = "ymd"


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


def _within(read: Callable[[str], float], least: float, most: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = read(text.strip())
        except ValueError as error:
            raise typer.BadParameter(str(error)) from None
        if not least <= value <= most:
            raise typer.BadParameter(f"{text!r} is not between {least:g} and {most:g}")
        return value

    return parse


def _number(text: str) -> float:
    try:
        number = float(text.removesuffix("%"))
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise ValueError(f"{text!r} is not a number such as 1.5")
    return number / 100 if text.endswith("%") else number


def _seconds(text: str) -> float:
    from kubepace.api.units import parse_duration

    return parse_duration(f"{text}s" if text.isdecimal() else text)


def _cores(text: str) -> float:
    from kubepace.api.units import parse_cpu

    return parse_cpu(text)


def _mebibytes(text: str) -> float:
    from kubepace.api.units import parse_amount

    if (mebibytes := float(parse_amount(text)) / 2**20) < 1:
        raise ValueError(f"{text!r} is under 1Mi; give a unit, as in 64Gi")
    return mebibytes


parse_cores = _within(_cores, 0.001, 100_000)
parse_factor = _within(_number, 0.001, 1000)
_span = _within(_seconds, 0, MAX_SECONDS)
_watts = _within(_number, 0, 1e6)


def _flag(panel: str) -> Callable[..., Any]:
    def option(text: str, default: str = "", *names: str, **more: Any) -> Any:
        shown = default or False
        return typer.Option(*names, help=text, show_default=shown, rich_help_panel=panel, **more)

    return option


_job, _machine, _csv = _flag("Jobs"), _flag("Machines"), _flag("CSV files, with --manifest")

Slack = Annotated[
    float | None,
    _job(
        "A job is due this many times its run time after it was submitted.",
        "2",
        parser=_within(_number, 1, 1000),
        metavar="FACTOR",
    ),
]
EstimateError = Annotated[
    float | None,
    _job(
        "How far estimates are off: the deviation of ln(work / estimate).",
        "0.25",
        parser=_within(_number, 0, 3),
        metavar="SHARE",
    ),
]
EarlierRuns = Annotated[
    int | None, _job("How many runs each job has in its history.", "0", min=0, metavar="N")
]
Reserve = Annotated[
    float | None,
    _job(
        "How many more whole runs must still fit before a deadline. 0 is just in time.",
        "1",
        parser=_within(_number, 0, 100),
        metavar="RUNS",
    ),
]
CpuMax = Annotated[
    str | None,
    _job("A task's cpu.max: cores, or a multiple of its request such as 2x.", "1x", metavar="CPU"),
]
CpuMin = Annotated[
    float | None, _job("A task's cpu.min.", "100m", parser=parse_cores, metavar="CPU")
]
CpuUse = Annotated[
    float | None,
    _job(
        "The share of its request that a task uses, where the trace has no CPU time.",
        "100%",
        parser=_within(_number, 0.001, 1),
        metavar="SHARE",
    ),
]
Progress = Annotated[bool | None, _job("Jobs report their progress.", "", "--progress")]
First = Annotated[int | None, _job("Replay only this many jobs.", "all", min=1, metavar="N")]
Seed = Annotated[int | None, _job("For the estimates' errors and placement.", "1", metavar="N")]

Nodes = Annotated[
    int | None, _machine("How many there are.", "the trace's", min=1, max=100_000, metavar="N")
]
NodeCores = Annotated[
    float | None, _machine("The cores of each.", "the trace's", parser=parse_cores, metavar="CPU")
]
NodeMemory = Annotated[
    float | None,
    _machine(
        "The memory of each, such as 64Gi.",
        "the trace's",
        parser=_within(_mebibytes, 1, 2**30),
        metavar="BYTES",
    ),
]
IdleAfter = Annotated[
    float | None, _machine("The pool's idleAfter.", "10m", parser=_span, metavar="DURATION")
]
Learn = Annotated[bool | None, _machine("The pool learns when work returns.", "", "--learn")]
Boot = Annotated[
    float | None, _machine("How long a boot takes.", "2m", parser=_span, metavar="DURATION")
]
IdleWatts = Annotated[
    float | None, _machine("What one draws when idle.", "100", parser=_watts, metavar="WATTS")
]
BusyWatts = Annotated[
    float | None, _machine("What one draws at full load.", "250", parser=_watts, metavar="WATTS")
]
OffWatts = Annotated[
    float | None, _machine("What one draws when off.", "10", parser=_watts, metavar="WATTS")
]

Columns = Annotated[
    list[str] | None,
    _csv(
        "The heading or number of the traffic or CPU column. May be repeated.",
        "",
        "--column",
        metavar="COLUMN",
    ),
]
MemoryColumn = Annotated[str | None, _csv("The column of memory use.", metavar="COLUMN")]
TimeColumn = Annotated[str | None, _csv("The column of times.", metavar="COLUMN")]
Unit = Annotated[
    str | None,
    _csv(
        "Of traffic: a rate such as Mbit/s or kB/s, B/row for each row's amount, or B/counter for"
        " a running total. Of CPU use: percent, fraction, cores or millicores.",
        "",
        "--unit",
        metavar="UNIT",
    ),
]
TimeUnitFlag = Annotated[TimeUnit | None, _csv("Of times that are plain numbers.")]
Step = Annotated[
    float | None,
    _csv(
        "From row to row. A file with no times needs it; in others, rows over 1.5 steps apart"
        " have a gap between them.",
        "the median",
        parser=_within(_seconds, 0.001, MAX_SECONDS),
        metavar="DURATION",
    ),
]
DateOrderFlag = Annotated[
    DateOrder | None, _csv("For dates such as 01/02/2024.", case_sensitive=False)
]
Decimal = Annotated[DecimalMark | None, _csv("For numbers such as 1.234.", case_sensitive=False)]
Scale = Annotated[
    float | None,
    _csv("Multiplies the load.", "1", parser=_within(_number, 1e-9, 1e9), metavar="FACTOR"),
]
Workers = Annotated[
    int | None, _csv("How many workers each carry the traffic.", "1", min=1, max=10**5, metavar="N")
]
Replicas = Annotated[
    int | None,
    _csv("How many replicas the utilisation was measured on.", min=1, max=10**5, metavar="N"),
]
StartUp = Annotated[
    float | None, _csv("Until a new replica is ready.", "1m", parser=_span, metavar="DURATION")
]
