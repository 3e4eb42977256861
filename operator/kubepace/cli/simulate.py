"""`kubepace simulate`"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kubepace.cli import simulate_flags as flags

if TYPE_CHECKING:
    from kubepace.replay.study import Study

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
    slack: flags.Slack = None,
    estimate_error: flags.EstimateError = None,
    earlier_runs: flags.EarlierRuns = None,
    reserve: flags.Reserve = None,
    cpu_max: flags.CpuMax = None,
    cpu_min: flags.CpuMin = None,
    cpu_use: flags.CpuUse = None,
    progress: flags.Progress = None,
    first: flags.First = None,
    seed: flags.Seed = None,
    nodes: flags.Nodes = None,
    node_cores: flags.NodeCores = None,
    node_memory: flags.NodeMemory = None,
    idle_after: flags.IdleAfter = None,
    learn: flags.Learn = None,
    boot: flags.Boot = None,
    idle_watts: flags.IdleWatts = None,
    busy_watts: flags.BusyWatts = None,
    off_watts: flags.OffWatts = None,
    columns: flags.Columns = None,
    memory_column: flags.MemoryColumn = None,
    time_column: flags.TimeColumn = None,
    unit: flags.Unit = None,
    time_unit: flags.TimeUnitFlag = None,
    step: flags.Step = None,
    date_order: flags.DateOrderFlag = None,
    decimal: flags.Decimal = None,
    scale: flags.Scale = None,
    workers: flags.Workers = None,
    replicas: flags.Replicas = None,
    start_up: flags.StartUp = None,
) -> None:
    """Replay a workload on virtual time, and show what kubepace would save."""
    from kubepace.replay.output.as_json import study_json
    from kubepace.replay.output.page import study_page
    from kubepace.replay.output.terminal import print_study
    from kubepace.replay.traces.writer import replacing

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
            page.write(study_page(study))
    with replacing("-"):  # for its message if the output cannot be written
        if as_json:
            typer.echo(study_json(study))
        elif report != "-":
            print_study(study)
    if report and report != "-":
        typer.echo(f"The report is in {report}", err=True)


def _within_memory(run: Callable[[OnProgress], "Study"], on_progress: OnProgress) -> "Study":
    from kubepace.replay.errors import InputError

    # The refusal is raised only once the error, and all that its frames hold, has been let go.
    with suppress(MemoryError):
        return run(on_progress)
    raise InputError("The input does not fit in this process's memory. Replay a shorter period.")


def _jobs(context: typer.Context, file: str | None) -> Callable[[OnProgress], "Study"]:
    from kubepace.replay.jobs.options import CpuBound, JobOptions
    from kubepace.replay.jobs.study import study_jobs

    given = _given(context, JobOptions, "is for a CSV file, which needs --manifest")
    if "cpu_max" in given:
        text = given["cpu_max"].strip()
        is_relative = text.lower().endswith("x")
        try:
            amount = flags.parse_factor(text[:-1]) if is_relative else flags.parse_cores(text)
        except typer.BadParameter as error:
            raise typer.BadParameter(error.message, param_hint="--cpu-max") from None
        given["cpu_max"] = CpuBound(amount=amount, is_relative=is_relative)
    return lambda on_progress: study_jobs(file, JobOptions(**given), on_progress)


def _series(
    context: typer.Context, file: str | None, manifest: str
) -> Callable[[OnProgress], "Study"]:
    from kubepace.replay.series.options import SeriesOptions
    from kubepace.replay.series.study import study_series

    if file == manifest == "-":
        raise typer.BadParameter("cannot share standard input with FILE", param_hint="--manifest")
    # Nothing in these replays is left to chance, so any seed gives the same output.
    context.params["seed"] = None
    given = _given(context, SeriesOptions, "is for a trace of jobs, and not for --manifest")
    return lambda on_progress: study_series(file, manifest, SeriesOptions(**given), on_progress)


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
