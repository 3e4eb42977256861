"""`kubepace demo`."""

import logging
from typing import Annotated

import typer

INTERRUPTED = 130


def demo(
    keep_open: Annotated[
        bool, typer.Option("--keep-open", help="Keep the status page up afterwards, until Ctrl-C.")
    ] = False,
) -> None:
    """Run one program three ways on a throwaway cluster, and compare the results."""
    # Imported here, so that the other commands do not pay for them.
    from rich.console import Console

    from kubepace.demo.run import run_demo
    from kubepace.sandbox import ClusterError

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        run_demo(Console(highlight=False), keep_open)
    except ClusterError as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        typer.echo("\nInterrupted. The cluster has been removed.", err=True)
        raise typer.Exit(INTERRUPTED) from None
