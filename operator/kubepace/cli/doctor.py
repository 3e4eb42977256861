"""`kubepace doctor`"""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from kubepace.cli.flags import Context, Kubeconfig, complete_namespace


class Output(StrEnum):
    TEXT = "text"
    JSON = "json"


def doctor(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace",
            "-n",
            help="Only the operator that is in this namespace or serves it. May be repeated.",
            autocompletion=complete_namespace,
        ),
    ] = None,
    local: Annotated[
        bool, typer.Option("--local", help="Check `kubepace run` from here, not what is installed.")
    ] = False,
    config: Annotated[
        Path | None,
        typer.Option(envvar="KUBEPACE_CONFIG", help="As for `kubepace run`. Implies --local."),
    ] = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="As for `kubepace run`. Implies --local.")
    ] = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="The format.")] = Output.TEXT,
) -> None:
    """Check the cluster and the operator, and print the fix for each failure. Changes nothing."""
    import asyncio

    from kubepace.common.configuration import load_settings, parse_settings
    from kubepace.doctor.command import Arguments, run_checks
    from kubepace.doctor.report import as_json, as_text, has_failed

    given = {"namespaces": namespace, "selector": selector}
    flags = {key: value for key, value in given.items() if value}
    request = Arguments(
        kubeconfig,
        context,
        namespace or [],
        config,
        is_local=bool(local or config or selector),
        load_settings=lambda file: load_settings(file, flags),
        parse_settings=parse_settings,
    )
    sections = asyncio.run(run_checks(request))
    report = as_json(sections) if output is Output.JSON else as_text(sections)
    typer.echo(report, color=False if os.environ.get("NO_COLOR") else None)
    if has_failed(sections):
        raise typer.Exit(1)
