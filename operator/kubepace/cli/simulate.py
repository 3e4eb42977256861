"""The `kubepace simulate` command, which replays a workload and shows what kubepace would save.

The flags in the help's panels default to None here, so that a flag which was given can be told
from one that was not. Their real defaults are in `JobOptions` and `SeriesOptions`.
"""
# ruff: noqa: B008

import math
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import fields
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

if TYPE_CHECKING:
    from kubepace.simulate.jobs.model import DeadlineRule
    from kubepace.simulate.report import OnProgress, SimulationReport

    Simulation = Callable[[OnProgress], SimulationReport]

_DAY = 86_400
TimeUnit = StrEnum("TimeUnit", ["s", "ms", "us", "ns"])
DateOrder = StrEnum("DateOrder", ["dmy", "mdy", "ymd"])
DecimalMark = StrEnum("DecimalMark", ["point", "comma"])
Table = StrEnum("Table", ["autoscaled", "pacing", "power", "both"])
Start = StrEnum("Start", {"NOW": "Now", "PLANNED": "Planned"})
Memory = StrEnum("Memory", {"KEEP": "Keep", "LEARN": "Learn"})


def _number(text: str) -> float:
    with suppress(ValueError):
        if not math.isnan(number := float(text.removesuffix("%"))):
            return number / 100 if text.endswith("%") else number
    raise ValueError(f"{text!r} is not a number such as 1.5")


def _quantity(metavar: str, text: str) -> float:
    from kubepace.api.units import parse_amount, parse_cpu, parse_duration

    match metavar:
        case "DURATION":
            return parse_duration(f"{text}s" if text.isdecimal() else text)
        case "CPU":
            return parse_cpu(text)
        case "BYTES":
            if (mebibytes := float(parse_amount(text)) / 2**20) < 1:
                raise ValueError(f"{text!r} is under 1Mi; give a unit, as in 64Gi")
            return mebibytes
    return _number(text)


def _parse(metavar: str, least: float, most: float, text: str, flag: str | None = None) -> float:
    try:
        if least <= (value := _quantity(metavar, text.strip())) <= most:
            return value
        raise ValueError(f"{text!r} is not between {least:g} and {most:g}")
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def _ranged(metavar: str, least: float, most: float) -> dict[str, Any]:
    return {"metavar": metavar, "parser": lambda text: _parse(metavar, least, most, text)}


def _option(panel: str, text: str, default: str = "", *names: str, **more: Any) -> Any:
    shown = default or False
    return typer.Option(None, *names, help=text, show_default=shown, rich_help_panel=panel, **more)


_job, _machine = partial(_option, "Jobs"), partial(_option, "Machines")
_planner = partial(_option, "Planner")
_csv = partial(_option, "CSV files, with --manifest")
_CORES, _WATTS = _ranged("CPU", 0.001, 100_000), _ranged("WATTS", 0, 1e6)
_COUNT: dict[str, Any] = {"metavar": "N", "min": 1, "max": 100_000}


def simulate(
    context: typer.Context,
    file: str | None = typer.Argument(
        None,
        metavar="[FILE]",
        help="A trace, a task table, Nextflow's trace file or a log in the Standard Workload"
        " Format; with --manifest, a CSV file. - is standard input.",
        show_default="a generated example",
    ),
    manifest: str | None = typer.Option(
        None, "--manifest", "-f", metavar="FILE", help="A BandwidthPool or LoadScaler to replay."
    ),
    as_json: bool = typer.Option(False, "--json", help="Print JSON, not tables."),
    report: str | None = typer.Option(
        None, metavar="FILE", help="Also write one HTML page; - prints it instead."
    ),
    table: list[Table] | None = _job(
        "The comparison to make. May be repeated.",
        "all, or autoscaled for a task table",
        case_sensitive=False,
    ),
    deadline: str | None = _job(
        "A job is allowed a multiple of its run time (4x), its run time and a duration (6h), or"
        " until a clock time that leaves twice its run time (06:00). Each adds 5 minutes.",
        "2x for a task table",
        metavar="RULE",
    ),
    slack: float | None = _job(
        "A job is due exactly this many times its run time after it was submitted.",
        "2",
        **_ranged("FACTOR", 1, 1000),
    ),
    estimate_error: float | None = _job(
        "How far estimates are off: the deviation of ln(work / estimate).",
        "0.25",
        **_ranged("SHARE", 0, 3),
    ),
    earlier_runs: int | None = _job(
        "How many runs each job has in its history.", "0, or 1 for a task table", min=0, metavar="N"
    ),
    reserve: float | None = _job(
        "How many more whole runs must still fit before a deadline. 0 is just in time.",
        "1",
        **_ranged("RUNS", 0, 100),
    ),
    cpu_max: str | None = _job(
        "A task's cpu.max: cores, or a multiple of its request such as 2x.", "1x", metavar="CPU"
    ),
    cpu_min: float | None = _job("A task's cpu.min.", "100m", **_CORES),
    cpu_use: float | None = _job(
        "The share of its request that a task uses, where the trace has no CPU time.",
        "100%",
        **_ranged("SHARE", 0.001, 1),
    ),
    progress: bool | None = _job("Assume that jobs report their progress.", "", "--progress"),
    first: int | None = _job("Replay only this many jobs.", "all", min=1, metavar="N"),
    seed: int | None = _job(
        "The seed for errors of estimates and for placement.", "1", metavar="N"
    ),
    start: Start | None = _planner("Every job's spec.start.", "Now", case_sensitive=False),
    memory: Memory | None = _planner("Every job's spec.memory.", "Keep", case_sensitive=False),
    fixed_cluster: bool | None = _planner(
        "Set planner.fixedCluster for pacing alone.", "", "--fixed-cluster"
    ),
    no_planner: bool | None = _planner("Pace each job alone.", "", "--no-planner"),
    nodes: int | None = _machine("How many machines a fixed cluster has.", "the trace's", **_COUNT),
    node_cores: float | None = _machine("The cores of each machine.", "the trace's", **_CORES),
    node_memory: float | None = _machine(
        "The memory of each machine, such as 64Gi.", "the trace's", **_ranged("BYTES", 1, 2**30)
    ),
    idle_after: float | None = _machine(
        "How long a machine idles before it is stopped.", "10m", **_ranged("DURATION", 1, 30 * _DAY)
    ),
    learn: bool | None = _machine("Let the pool learn when work returns.", "", "--learn"),
    boot: float | None = _machine(
        "How long a boot takes.", "2m", **_ranged("DURATION", 0, 7 * _DAY)
    ),
    idle_watts: float | None = _machine("What a machine draws when idle.", "100", **_WATTS),
    busy_watts: float | None = _machine("What a machine draws at full load.", "250", **_WATTS),
    off_watts: float | None = _machine("What a machine draws when off.", "10", **_WATTS),
    columns: list[str] | None = _csv(
        "The heading or number of the traffic or CPU column. May be repeated.",
        "",
        "--column",
        metavar="COLUMN",
    ),
    memory_column: str | None = _csv("The column of memory use.", metavar="COLUMN"),
    time_column: str | None = _csv("The column of times.", metavar="COLUMN"),
    unit: str | None = _csv(
        "For traffic, a rate such as Mbit/s or kB/s, B/row for each row's amount, or B/counter for"
        " a running total. For CPU use, percent, fraction, cores or millicores.",
        "",
        "--unit",
        metavar="UNIT",
    ),
    time_unit: TimeUnit | None = _csv("The unit of times that are plain numbers."),
    step: float | None = _csv(
        "The time from row to row. A file with no times needs it; in others, rows over 1.5 steps"
        " apart have a gap between them.",
        "the median",
        **_ranged("DURATION", 0.001, 30 * _DAY),
    ),
    date_order: DateOrder | None = _csv("How to read 01/02/2024.", case_sensitive=False),
    decimal: DecimalMark | None = _csv("The decimal mark in 1.234 or 1,234.", case_sensitive=False),
    scale: float | None = _csv("A factor for the load.", "1", **_ranged("FACTOR", 1e-9, 1e9)),
    workers: int | None = _csv("How many workers each carry the traffic.", "1", **_COUNT),
    replicas: int | None = _csv("How many replicas the utilisation was measured on.", **_COUNT),
    start_up: float | None = _csv(
        "How long a new replica takes to be ready.", "1m", **_ranged("DURATION", 0, _DAY)
    ),
) -> None:
    """Replay a workload on virtual time, and show what kubepace would save."""
    from kubepace.simulate.report import print_report, report_json, report_page
    from kubepace.trace.writer import replacing

    if report and (objection := _objection_to_report(report, [file, manifest], as_json)):
        raise typer.BadParameter(objection, param_hint="--report")
    simulation = _series(context, file, manifest) if manifest else _jobs(context, file)
    with ExitStack() as stack:
        # The page is opened first, so that a wrong path does not cost the whole replay.
        page = stack.enter_context(replacing(report)) if report else None
        result = _run(simulation)
        if page:
            page.write(report_page(result))
    with replacing("-"):  # This explains a standard output that cannot be written.
        if as_json:
            typer.echo(report_json(result))
        elif report != "-":
            print_report(result)
    if report and report != "-":
        typer.echo(f"The report is in {report}", err=True)


def _objection_to_report(report: str, inputs: list[str | None], as_json: bool) -> str | None:
    if report == "-":
        return "cannot share standard output with --json" if as_json else None
    path = Path(report)
    if any(path.resolve() == Path(each).resolve() for each in inputs if each and each != "-"):
        return "would replace an input file"
    # In `--report trace.json`, the name was meant as the input.
    with suppress(OSError):
        if path.suffix.lower() not in (".html", ".htm") and path.is_file():
            with path.open("rb") as stream:
                if stream.read(1) not in (b"", b"<"):
                    return "would replace a file that is not a page; name one such as savings.html"
    return None


def _run(simulation: "Simulation") -> "SimulationReport":
    from rich.console import Console
    from rich.progress import Progress

    from kubepace.trace.input_files import InputError

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying", total=1.0)
        # The refusal is raised only once the error, and all that its frames hold, has been let go.
        with suppress(MemoryError):
            return simulation(lambda share: bar.update(task, completed=share))
    raise InputError("The input does not fit in this process's memory. Replay a shorter period.")


def _jobs(context: typer.Context, file: str | None) -> "Simulation":
    from kubepace.simulate.jobs.model import CpuBound, JobOptions
    from kubepace.simulate.jobs.simulation import simulate_jobs
    from kubepace.simulate.processes import usable_cpus

    given = _given(context, JobOptions, "is for a CSV file, which needs --manifest")
    if "cpu_max" in given:
        text = given["cpu_max"].strip()
        if is_relative := text.lower().endswith("x"):
            amount = _parse("FACTOR", 0.001, 1000, text[:-1], "--cpu-max")
        else:
            amount = _parse("CPU", 0.001, 10_000, text, "--cpu-max")
        given["cpu_max"] = CpuBound(amount=amount, is_relative=is_relative)
    if "deadline" in given:
        given["deadline"] = _deadline_rule(given["deadline"].strip())
    return partial(simulate_jobs, file, JobOptions(**given), processes=usable_cpus())


def _deadline_rule(text: str) -> "DeadlineRule":
    from kubepace.api.deadline import is_duration
    from kubepace.simulate.jobs.model import GRACE, DeadlineRule

    if clock := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])", text):
        return DeadlineRule(2.0, GRACE, int(clock[1]) * 3600 + int(clock[2]) * 60)
    if text.lower().endswith("x"):
        return DeadlineRule(_parse("FACTOR", 1, 1000, text[:-1], "--deadline"), GRACE)
    if text and is_duration(text):
        return DeadlineRule(1.0, GRACE + _parse("DURATION", 0, 365 * _DAY, text, "--deadline"))
    raise typer.BadParameter(f"{text!r} is not like 4x, 6h or 06:00", param_hint="--deadline")


def _series(context: typer.Context, file: str | None, manifest: str) -> "Simulation":
    from kubepace.simulate.manifest import simulate_manifest
    from kubepace.simulate.series import SeriesOptions

    if file == manifest == "-":
        raise typer.BadParameter("cannot share standard input with FILE", param_hint="--manifest")
    # Nothing in these replays is left to chance, so any seed gives the same output.
    context.params["seed"] = None
    given = _given(context, SeriesOptions, "is for a trace of jobs, and not for --manifest")
    return partial(simulate_manifest, file, manifest, SeriesOptions(**given))


def _given(context: typer.Context, options: type, otherwise: str) -> dict[str, Any]:
    """Collect the flags that were given, and refuse those of the other kind of simulation."""
    names, given = {field.name for field in fields(options)}, {}
    for flag in context.command.params:
        value = context.params.get(flag.name or "")
        if value is None or value in ((), []) or not getattr(flag, "rich_help_panel", None):
            continue
        if flag.name not in names:
            raise typer.BadParameter(otherwise, param_hint=flag.opts[0])
        given[str(flag.name)] = tuple(value) if isinstance(value, list) else value
    return given
