"""The `kubepace status` command. Its views are in `kubepace.status.terminal`."""

from typing import Annotated, Literal

import typer

from kubepace.cli.flags import AllNamespaces, Context, Kubeconfig, Namespace, complete_name


def status(
    ctx: typer.Context,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME | KIND/NAME | KIND]",
            help="What to show, such as encode, dj/encode, cronjob/backup, workflow/nightly or"
            " powernodes. By default everything.",
            autocompletion=complete_name,
        ),
    ] = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Show only resources with these labels.")
    ] = None,
    output: Annotated[
        Literal["json", "yaml", "name", "wide"] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FORMAT",
            help="json, yaml or name for the resources themselves, or wide for unwrapped rows.",
        ),
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", "-w", help="Keep the output up to date, until Ctrl-C.")
    ] = False,
    plan: Annotated[
        bool,
        typer.Option("--plan", help="Show the nodes in use over time, and the jobs that are held."),
    ] = False,
    run: Annotated[
        str | None,
        typer.Option("--run", help="With workflow/NAME, the run to draw. By default the newest."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
) -> None:
    """List kubepace's resources, problems first, or show one, a workload's runs, or the plan."""
    import asyncio

    from kubepace.status.terminal.arguments import Arguments, parse_selection
    from kubepace.status.terminal.command import show

    arguments = Arguments(
        selection=parse_selection(words or []),
        namespace=namespace,
        all_namespaces=all_namespaces,
        selector=selector,
        output=output,
        watch=watch,
        run=run,
        kubeconfig=kubeconfig,
        context=context,
        command=ctx.command_path,
    )
    asyncio.run(show(arguments.for_plan() if plan else arguments))
