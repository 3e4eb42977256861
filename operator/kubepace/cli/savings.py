"""The `kubepace savings` command. Its sums are in `kubepace.status.savings`."""

from typing import Annotated, Literal

import typer

from kubepace.cli.flags import AllNamespaces, Context, Kubeconfig, Namespace


def savings(
    since: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="The first day, as a duration such as 30d, 4w or 36h, or a date such as"
            " 2027-01-05. By default the window has 7 days.",
        ),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            metavar="WHEN",
            help="The last day, as a date or a duration before now. By default today.",
        ),
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Annotated[
        Literal["table", "json", "csv"], typer.Option("--output", "-o", help="The output format.")
    ] = "table",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """Show what kubepace saved, by workload and namespace, over whole days in UTC."""
    import asyncio
    import time

    from kubepace.status.savings.window import parse_window
    from kubepace.status.terminal.arguments import Arguments
    from kubepace.status.terminal.savings_view import show_savings

    window = parse_window(since, until, time.time(), "--")
    arguments = Arguments(
        namespace=namespace,
        all_namespaces=all_namespaces,
        output=output,
        kubeconfig=kubeconfig,
        context=context,
    )
    asyncio.run(show_savings(arguments, window))
