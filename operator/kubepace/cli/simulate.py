"""MERGED: `kubepace simulate`

The flags of `kubepace simulate`. None has a default here, so that a given one can be told.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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


if TYPE_CHECKING:
    from kubepace.simulate.report import SimulationReport

OnProgress = Callable[[float], None]


def simulate(
    context: typer.Context,
    file: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE]",
            help="A trace or a log in the Standard Workload Format; with --manifest, a CSV file."
            " - is standard input.",
            show_default="a generated example",
        ),
    ] = None,
    manifest: Annotated[
        str | None,
        typer.Option(
            "--manifest", "-f", metavar="FILE", help="A BandwidthPool or LoadScaler to replay."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    report: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Also write one HTML page; - prints it instead."),
    ] = None,
    slack: Slack = None,
    estimate_error: EstimateError = None,
    earlier_runs: EarlierRuns = None,
    reserve: Reserve = None,
    cpu_max: CpuMax = None,
    cpu_min: CpuMin = None,
    cpu_use: CpuUse = None,
    progress: Progress = None,
    first: First = None,
    seed: Seed = None,
    nodes: Nodes = None,
    node_cores: NodeCores = None,
    node_memory: NodeMemory = None,
    idle_after: IdleAfter = None,
    learn: Learn = None,
    boot: Boot = None,
    idle_watts: IdleWatts = None,
    busy_watts: BusyWatts = None,
    off_watts: OffWatts = None,
    columns: Columns = None,
    memory_column: MemoryColumn = None,
    time_column: TimeColumn = None,
    unit: Unit = None,
    time_unit: TimeUnitFlag = None,
    step: Step = None,
    date_order: DateOrderFlag = None,
    decimal: Decimal = None,
    scale: Scale = None,
    workers: Workers = None,
    replicas: Replicas = None,
    start_up: StartUp = None,
) -> None:
    """Replay a workload on virtual time, and show what kubepace would save."""
    from kubepace.simulate.report import print_report, report_json
    from kubepace.simulate.report_page import report_page
    from kubepace.trace.writer import replacing

    if report == "-" and as_json:
        raise typer.BadParameter("cannot share standard output with --json", param_hint="--report")
    if report and any(_is_same_file(report, each) for each in (file, manifest) if each):
        raise typer.BadParameter("would replace an input file", param_hint="--report")
    if report and _is_other_data(report):
        raise typer.BadParameter(
            "would replace a file that is not a page; name one such as savings.html",
            param_hint="--report",
        )
    run = _series(context, file, manifest) if manifest else _jobs(context, file)
    with ExitStack() as stack:
        # Opened first, so that a wrong path does not cost the whole replay.
        page = stack.enter_context(replacing(report)) if report else None
        with _progress_bar() as on_progress:
            study = _within_memory(run, on_progress)
        if page:
            page.write(report_page(study))
    with replacing("-"):  # for its message if the output cannot be written
        if as_json:
            typer.echo(report_json(study))
        elif report != "-":
            print_report(study)
    if report and report != "-":
        typer.echo(f"The report is in {report}", err=True)


def _within_memory(
    run: Callable[[OnProgress], "SimulationReport"], on_progress: OnProgress
) -> "SimulationReport":
    from kubepace.trace.input_files import InputError

    # The refusal is raised only once the error, and all that its frames hold, has been let go.
    with suppress(MemoryError):
        return run(on_progress)
    raise InputError("The input does not fit in this process's memory. Replay a shorter period.")


def _jobs(context: typer.Context, file: str | None) -> Callable[[OnProgress], "SimulationReport"]:
    from kubepace.simulate.jobs.model import CpuBound, JobOptions
    from kubepace.simulate.jobs.simulation import simulate_jobs

    given = _given(context, JobOptions, "is for a CSV file, which needs --manifest")
    if "cpu_max" in given:
        text = given["cpu_max"].strip()
        is_relative = text.lower().endswith("x")
        try:
            amount = parse_factor(text[:-1]) if is_relative else parse_cores(text)
        except typer.BadParameter as error:
            raise typer.BadParameter(error.message, param_hint="--cpu-max") from None
        given["cpu_max"] = CpuBound(amount=amount, is_relative=is_relative)
    return lambda on_progress: simulate_jobs(file, JobOptions(**given), on_progress)


def _series(
    context: typer.Context, file: str | None, manifest: str
) -> Callable[[OnProgress], "SimulationReport"]:
    from kubepace.simulate.manifest import simulate_manifest
    from kubepace.simulate.series import SeriesOptions

    if file == manifest == "-":
        raise typer.BadParameter("cannot share standard input with FILE", param_hint="--manifest")
    # Nothing in these replays is left to chance, so any seed gives the same output.
    context.params["seed"] = None
    given = _given(context, SeriesOptions, "is for a trace of jobs, and not for --manifest")
    return lambda on_progress: simulate_manifest(
        file, manifest, SeriesOptions(**given), on_progress
    )


def _given(context: typer.Context, options: type, otherwise: str) -> dict[str, Any]:
    """The options that the user set. One of the other kind of replay would be ignored unseen."""
    names, given = {field.name for field in fields(options)}, {}
    for flag in context.command.params:
        value = context.params.get(flag.name or "")
        if value is None or value in ((), []) or not getattr(flag, "rich_help_panel", None):
            continue
        if flag.name not in names:
            raise typer.BadParameter(otherwise, param_hint=flag.opts[0])
        given[str(flag.name)] = tuple(value) if isinstance(value, list) else value
    return given


def _is_same_file(one: str, other: str) -> bool:
    return "-" not in (one, other) and Path(one).resolve() == Path(other).resolve()


def _is_other_data(report: str) -> bool:
    """In `--report trace.json`, the name was meant as the input."""
    path = Path(report)
    with suppress(OSError):
        if report != "-" and path.suffix.lower() not in (".html", ".htm") and path.is_file():
            with path.open("rb") as stream:
                return stream.read(1) not in (b"", b"<")
    return False


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1.0)
        yield lambda share: bar.update(task, completed=share)
