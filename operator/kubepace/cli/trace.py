"""`kubepace trace`"""

from pathlib import Path
from typing import Annotated

import typer

CLUSTER = "Kubernetes"


def trace(
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...]",
            help="Mesos master logs in any order, or the output of `kubectl get -o json`; "
            "- is standard input.",
        ),
    ] = None,
    output: Annotated[
        str, typer.Option("--output", "-o", help="The trace to write; - is standard output.")
    ] = "trace.json",
    year: Annotated[
        int | None,
        typer.Option(
            min=1970,
            max=9000,
            help="The year in which a Mesos log begins.",
            show_default="from the log",
        ),
    ] = None,
    kubernetes: Annotated[
        bool,
        typer.Option(
            "--kubernetes", help="Record a cluster, or read its objects.", rich_help_panel=CLUSTER
        ),
    ] = False,
    kubeconfig: Annotated[
        str | None, typer.Option(help="The kubeconfig file.", rich_help_panel=CLUSTER)
    ] = None,
    context: Annotated[
        str | None, typer.Option(help="The kubeconfig's context.", rich_help_panel=CLUSTER)
    ] = None,
    namespaces: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace", "-n", help="Only this namespace; repeatable.", rich_help_panel=CLUSTER
        ),
    ] = None,
    selector: Annotated[
        str | None,
        typer.Option("--selector", "-l", help="Only these labels.", rich_help_panel=CLUSTER),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="DURATION", help="How long to record.", rich_help_panel=CLUSTER
        ),
    ] = None,
) -> None:
    """Turn Mesos master logs, or a Kubernetes cluster's work, into a trace to simulate."""
    from kubepace.trace.input_files import InputError

    files = files or []
    _keep_inputs(files, output)
    if kubernetes or _are_kubectl_output(files):
        if year is not None:
            raise InputError("--year is for Mesos logs; Kubernetes objects state their year")
        from kubepace.trace.kubernetes.command import trace_kubernetes

        trace_kubernetes(
            files,
            output,
            kubeconfig=kubeconfig,
            context=context,
            namespaces=namespaces or [],
            selector=selector,
            duration=duration,
        )
        return
    cluster_flags = {
        "--kubeconfig": kubeconfig,
        "--context": context,
        "--namespace": namespaces or None,
        "--selector": selector,
        "--for": duration,
    }
    for flag, value in cluster_flags.items():
        if value is not None:
            raise InputError(f"{flag} is for a cluster; add --kubernetes, or leave it out")
    _trace_mesos(files, output, year)


def _trace_mesos(files: list[str], output: str, year: int | None) -> None:
    import sys

    from rich.console import Console
    from rich.progress import Progress

    from kubepace.trace.input_files import InputError
    from kubepace.trace.mesos.convert import trace_logs

    if not files and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("name a Mesos master's log, or record a cluster with --kubernetes")
    with Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:
        step = bar.add_task("Reading", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            bar.update(step, description=stage, completed=done, total=total)
            if stage == "Writing":
                bar.stop()  # the trace may be on its way to the same terminal

        summary = trace_logs(files or ["-"], output, year, show)
    typer.echo(summary.describe(output), err=True)


def _keep_inputs(files: list[str], output: str) -> None:
    import os
    from contextlib import suppress

    from kubepace.trace.input_files import InputError

    for file in files or ["-"]:
        with suppress(OSError):
            read = os.fstat(0) if file == "-" else Path(file).stat()
            target = Path(output)
            if output != "-" and target.is_file() and os.path.samestat(read, target.stat()):
                raise InputError(f"{output} is also an input; name another output with -o")


def _are_kubectl_output(files: list[str]) -> bool:
    from kubepace.trace.mesos.log_files import is_kubectl_file

    return bool(files) and all(file != "-" and is_kubectl_file(Path(file)) for file in files)
