"""`kubepace status`"""

from enum import StrEnum
from typing import Annotated

import typer

from kubepace.cli.flags import Context, complete_name, complete_namespace


class Output(StrEnum):
    JSON = "json"
    YAML = "yaml"
    NAME = "name"
    WIDE = "wide"


def status(
    ctx: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME | KIND/NAME | KIND]",
            help="What to show, such as encode, dj/encode or powernodes. By default everything.",
            autocompletion=complete_name,
        ),
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace", "-n", help="By default the context's.", autocompletion=complete_namespace
        ),
    ] = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="Look in every namespace.")
    ] = False,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Only what has these labels.")
    ] = None,
    output: Annotated[
        Output | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FORMAT",
            help="json or yaml for the resources themselves, name, or wide for uncut lines.",
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep it up to date, until Ctrl-C.")
    ] = False,
    kubeconfig: Annotated[
        str | None, typer.Option(help="By default KUBECONFIG or ~/.kube/config.")
    ] = None,
    context: Context = None,
) -> None:
    """List every kind with trouble first, or show one resource and what to do about it."""
    import asyncio

    from kubepace.status.terminal.arguments import Arguments, parse_selection
    from kubepace.status.terminal.command import show

    request = Arguments(
        wanted=parse_selection(words or []),
        namespace=namespace,
        all_namespaces=all_namespaces,
        selector=selector,
        output=output,
        watch=watch,
        kubeconfig=kubeconfig,
        context=context,
        command=ctx.command_path,
    )
    asyncio.run(show(request))
