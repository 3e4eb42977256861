"""The `kubepace doctor` command. The checks themselves are in `kubepace.doctor`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from kubepace.cli.flags import Context, Kubeconfig, complete_namespace

Format = Literal["text", "json"]


def doctor(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Check only the operator in, or serving, this namespace. May be repeated.",
            autocompletion=complete_namespace,
        ),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Check a local `kubepace run`, not an installed one.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(envvar="KUBEPACE_CONFIG", help="The settings file to check. Implies --local."),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", help="The operator's selector. Implies --local."),
    ] = None,
    output: Annotated[Format, typer.Option("--output", "-o", help="The output format.")] = "text",
) -> None:
    """Check the cluster and the operator, and print the fix for each failure. Changes nothing."""
    import asyncio

    from kubepace.doctor.command import Arguments, run_checks
    from kubepace.doctor.report import as_json, as_text, has_failed

    arguments = Arguments(kubeconfig, context, namespace or [], selector, config, local)
    sections = asyncio.run(run_checks(arguments))
    report = as_json(sections) if output == "json" else as_text(sections)
    typer.echo(report, color=False if os.environ.get("NO_COLOR") else None)
    if has_failed(sections):
        raise typer.Exit(1)
