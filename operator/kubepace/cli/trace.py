"""The `kubepace trace` command, which makes a trace from Mesos logs or a Kubernetes cluster."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer


def _cluster_option(*names: str, **more: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Kubernetes", **more)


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
        bool, _cluster_option("--kubernetes", help="Record a cluster, or read its saved objects.")
    ] = False,
    kubeconfig: Annotated[str | None, _cluster_option(help="The kubeconfig file.")] = None,
    context: Annotated[str | None, _cluster_option(help="The kubeconfig's context.")] = None,
    namespaces: Annotated[
        list[str] | None,
        _cluster_option("--namespace", "-n", help="Record only this namespace. May be repeated."),
    ] = None,
    selector: Annotated[
        str | None, _cluster_option("--selector", "-l", help="Record only pods with these labels.")
    ] = None,
    duration: Annotated[
        str | None, _cluster_option("--for", metavar="DURATION", help="How long to record.")
    ] = None,
) -> None:
    """Turn Mesos master logs, or a Kubernetes cluster's work, into a trace to simulate."""
    from kubepace.trace.input_files import InputError

    files = files or []
    if output != "-" and any(_is_same_file(file, Path(output)) for file in files or ["-"]):
        raise InputError(f"{output} is also an input; name another output with -o")
    if kubernetes or (files and all(map(_is_kubectl_output, files))):
        if year is not None:
            raise InputError("--year is for Mesos logs; Kubernetes objects state their year")
        trace_kubernetes(files, output, kubeconfig, context, namespaces or [], selector, duration)
        return
    flags = "--kubeconfig", "--context", "--namespace", "--selector", "--for"
    values = kubeconfig, context, namespaces or None, selector, duration
    for flag, value in zip(flags, values, strict=True):
        if value is not None:
            raise InputError(f"{flag} is for a cluster; add --kubernetes, or leave it out")
    if not files and (not sys.stdin or sys.stdin.isatty()):
        raise InputError("name a Mesos master's log, or record a cluster with --kubernetes")
    _trace_mesos(files or ["-"], output, year)


def trace_kubernetes(
    files: list[str],
    output: str,
    kubeconfig: str | None,
    context: str | None,
    namespaces: list[str],
    selector: str | None,
    duration: str | None,
) -> None:
    """Trace the saved objects in `files` or, with none, the live cluster."""
    import asyncio

    from kubepace.api.units import parse_duration
    from kubepace.common.text import printable
    from kubepace.trace.input_files import InputError
    from kubepace.trace.kubernetes.kubectl_output import record_files
    from kubepace.trace.kubernetes.objects import Selection

    def say(line: str) -> None:
        typer.echo(printable(line), err=True)

    selection, seconds = Selection(namespaces, selector), None
    if files and duration is not None:
        raise InputError("--for is how long to watch a live cluster, so it does not go with files")
    if files:
        record_files(files, selection, output, say)
        return
    from kubepace.trace.kubernetes.live import record_cluster

    if duration is not None:
        try:
            seconds = parse_duration(f"{duration}s" if duration.isdecimal() else duration)
        except ValueError as error:
            raise InputError(f"--for: {error}") from None
    asyncio.run(record_cluster(kubeconfig, context, selection, output, seconds, say))


def _trace_mesos(files: list[str], output: str, year: int | None) -> None:
    from rich.console import Console
    from rich.progress import Progress

    from kubepace.trace.mesos.convert import trace_logs

    console, is_piped = Console(stderr=True), not sys.stderr.isatty()
    with Progress(console=console, transient=True, redirect_stdout=False, disable=is_piped) as bar:
        step = bar.add_task("Reading", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            bar.update(step, description=stage, completed=done, total=total)
            if stage == "Writing":
                bar.stop()  # The trace may be on its way to the same terminal.

        summary = trace_logs(files, output, year, show)
    typer.echo(summary.describe(output), err=True)


def _is_same_file(file: str, output: Path) -> bool:
    with suppress(OSError):
        read = os.fstat(0) if file == "-" else Path(file).stat()
        return output.is_file() and os.path.samestat(read, output.stat())
    return False


def _is_kubectl_output(file: str) -> bool:
    from kubepace.trace.input_files import InputError, peek_head, read_texts
    from kubepace.trace.mesos.log_files import KUBECTL_JSON

    with suppress(OSError, InputError):
        if file != "-" and Path(file).is_file():  # Peeking into a pipe would use it up.
            return bool(re.match(KUBECTL_JSON, peek_head(read_texts(file))[0]))
    return False
