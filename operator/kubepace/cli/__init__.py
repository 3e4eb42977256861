"""The `kubepace` command line. Most commands have a module of their own, and `agent` is in `run`.

Each command imports what it needs only when it runs, so that `--help` is quick.
"""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from kubepace.cli.convert import convert
from kubepace.cli.doctor import doctor
from kubepace.cli.release import release, resume
from kubepace.cli.run import agent, run
from kubepace.cli.savings import savings
from kubepace.cli.scan import scan
from kubepace.cli.simulate import simulate
from kubepace.cli.status import status
from kubepace.cli.trace import trace

INTERRUPTED = 130
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)
EXTRAS = {"cryptography": "sandbox", "rattler": "sandbox", "pyroute2": "agent"}


def crds(
    output_dir: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write one file for each kind here.")
    ] = None,
    reference: Annotated[
        bool, typer.Option("--reference", help="Print the field reference, in Markdown, instead.")
    ] = False,
) -> None:
    """Print the CustomResourceDefinitions, for `kubectl apply -f -`."""
    from kubepace.api.crds import crd_files, field_reference

    if reference:
        typer.echo(field_reference(), nl=False)
    elif output_dir:
        output_dir.mkdir(parents=True, exist_ok=True)
        for name, text in crd_files().items():
            (output_dir / name).write_text(text)
    else:
        typer.echo("".join(crd_files().values()), nl=False)


def demo(
    keep_open: Annotated[
        bool, typer.Option("--keep-open", help="Keep the status page up afterwards, until Ctrl-C.")
    ] = False,
) -> None:
    """Run a batch with and without kubepace on a throwaway cluster, and compare node-minutes.

    It exits with 1 unless kubepace has every job on time, on a third fewer node-minutes.
    """
    from rich.console import Console

    from kubepace.demo.run import run_demo
    from kubepace.sandbox import ClusterError

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        claim_holds = run_demo(Console(highlight=False), keep_open)
    except ClusterError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. The cluster has been removed.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    raise typer.Exit(0 if claim_holds else 1)


app = typer.Typer(
    help="Finish batch jobs on time on fewer nodes.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
)
for command in (
    run,
    status,
    savings,
    doctor,
    agent,
    release,
    resume,
    demo,
    crds,
    convert,
    scan,
    trace,
    simulate,
):
    app.command()(command)


def main() -> None:
    with one_line_errors():
        app()


@contextmanager
def one_line_errors() -> Iterator[None]:
    """End the command with one line, and no traceback, if the cause is not a bug."""
    # Python sets a closed stdout to None. This stand-in fails each write, as a closed one should.
    sys.stdout = sys.stdout or os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        try:
            yield
        finally:
            # Python's own last flush would report a full disk as an ignored exception.
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        _drop_output()
        sys.exit(1)
    except OSError as error:
        _drop_output()
        cause = error.strerror or str(error) or type(error).__name__
        place = error.filename or (error.errno in _UNWRITABLE and "the output cannot be written")
        _fail(f"{place}: {cause}" if place else cause)
    except ModuleNotFoundError as error:
        if not (extra := EXTRAS.get(package := str(error.name).partition(".")[0])):
            raise
        _fail(f"this needs {package}: pip install 'kubepace[{extra}]'")
    except Exception as error:
        # This import loads pydantic, which `--help` can do without.
        from kubepace.common.errors import TerminalError, TransientError

        if not isinstance(error, TerminalError | TransientError):
            raise
        _fail(str(error))


def _drop_output() -> None:
    """Discard what is still buffered, which would fail once more on the way out."""
    with suppress(OSError, ValueError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str) -> NoReturn:
    # A library's message may take several lines, and a server's may hold escape codes.
    words = "".join(each if each.isprintable() else " " for each in message).split()
    sys.exit(" ".join(["kubepace:", *words]))
