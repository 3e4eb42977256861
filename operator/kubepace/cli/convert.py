"""The `kubepace convert` command. The conversion itself is in `supervisor.convert`."""

import errno
import sys
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

Destination = Literal["mesos", "kubernetes"]
Policy = Literal["Predictive", "Step"]


def convert(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Job files in JSON; - is standard input.")
    ],
    to: Annotated[
        Destination, typer.Option(case_sensitive=False, help="Where the jobs are to run.")
    ] = "mesos",
    connection: Annotated[
        str | None,
        typer.Option(help="The operator's connection to use.", show_default="chronos or marathon"),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", help="The namespace of the DeadlineJobs.")
    ] = None,
    cpu_min: Annotated[
        str | None, typer.Option(help="The least CPU that a job gets.", show_default="0.1")
    ] = None,
    cpu_max: Annotated[
        str | None, typer.Option(help="The most CPU that a job may get.", show_default="2")
    ] = None,
    policy: Annotated[
        Policy, typer.Option(case_sensitive=False, help="The pacing policy.")
    ] = "Predictive",
    checkpoints: Annotated[
        bool,
        typer.Option("--checkpoints", help="The Marathon apps keep their work across a restart."),
    ] = False,
) -> None:
    """Convert Chronos and Marathon job files that have a `qos` block to DeadlineJobs."""
    from kubepace.supervisor.convert.converter import Converter, Options, cpu_bounds
    from kubepace.supervisor.convert.job_file import MAX_BYTES, ConversionError

    try:
        least, most = cpu_bounds(cpu_min, cpu_max)
        options = Options(to, connection, namespace, least, most, policy, checkpoints)
    except ConversionError as error:
        _fail([str(error)])

    converter = Converter(options)
    notes: list[str] = []
    errors: list[str] = []
    for file in files:
        label = "standard input" if file == "-" else file
        try:
            # One byte more than the limit is enough to tell that a file is over it.
            notes += [f"{label}: {note}" for note in converter.add_file(_read(file, MAX_BYTES + 1))]
        except IsADirectoryError:
            errors.append(f"{label}: is a directory; name its files, as in {Path(file)}/*.json")
        except OSError as error:
            errors.append(f"{label}: cannot be read: {error.strerror}")
        except ConversionError as error:
            errors.append(f"{label}: {error}")
    # After any error nothing is printed, since the output may be piped into kubectl.
    if errors:
        _fail(errors)
    for note in notes:
        typer.echo(f"note: {note}", err=True)
    typer.echo(converter.to_yaml(), nl=False)


def _read(file: str, most: int) -> bytes:
    if file == "-":
        if not sys.stdin:
            raise OSError(errno.EBADF, "it is closed")
        return sys.stdin.buffer.read(most)
    with Path(file).open("rb") as stream:
        return stream.read(most)


def _fail(errors: list[str]) -> NoReturn:
    for error in errors:
        typer.echo(f"kubepace: {error}", err=True)
    raise typer.Exit(1)
