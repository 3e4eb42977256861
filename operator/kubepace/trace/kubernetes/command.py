"""`kubepace trace --kubernetes`. It is imported only when that runs."""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from kubepace.api.units import format_duration, parse_duration
from kubepace.trace.input_files import InputError
from kubepace.trace.kubernetes.kubectl_output import read_kubectl_output
from kubepace.trace.kubernetes.objects import Selection
from kubepace.trace.kubernetes.recording import Recording, printable
from kubepace.trace.reader import MAX_ENTRIES
from kubepace.trace.writer import TraceWriter, writing_trace


def trace_kubernetes(
    files: list[str],
    output: str,
    *,
    kubeconfig: str | None,
    context: str | None,
    namespaces: list[str],
    selector: str | None,
    duration: str | None,
) -> None:
    selection = Selection(namespaces, selector)
    if not files:
        asyncio.run(_record(output, kubeconfig, context, selection, _seconds(duration)))
        return
    if duration is not None:
        raise InputError("--for is how long to watch a live cluster, so it does not go with files")
    with _recording(output, selection) as (recording, _):
        for path in files:
            read_kubectl_output(path, recording)
        # A Job of a few hundred bytes can stand for 100,000 tasks.
        if recording.pods_of_jobs() > MAX_ENTRIES:
            raise InputError(
                f"The Jobs stand for over {MAX_ENTRIES:,} pods, which is the limit;"
                " narrow them with --namespace or --selector"
            )
        recording.summary.note("meters", "Saved output has no CPU time; record live to get it")


async def _record(
    output: str,
    kubeconfig: str | None,
    context: str | None,
    selection: Selection,
    seconds: float | None,
) -> None:
    from kubepace.common.configuration import load_settings
    from kubepace.kube.auth import Credentials
    from kubepace.trace.kubernetes.live import record_live

    kubelet = load_settings(None, {}).kubelet
    credentials = await Credentials.load(kubeconfig, context)
    # The handlers last until the trace is written, so a second Ctrl-C cannot spoil it.
    stop = asyncio.Event()
    for number in _stop_signals():
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    span = "until Ctrl-C" if seconds is None else f"for {format_duration(seconds)}, or until Ctrl-C"
    with _recording(output, selection) as (recording, writer):
        await record_live(
            credentials,
            kubelet,
            recording,
            writer,
            seconds=seconds,
            stop=stop,
            on_listed=lambda: _say(f"Recording {credentials} {span}"),
        )


def _stop_signals() -> Iterator[signal.Signals]:
    yield from (signal.SIGINT, signal.SIGTERM)
    # Windows has no hang-up, and `nohup` asks for the recording to outlive one.
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        yield signal.SIGHUP


@contextmanager
def _recording(output: str, selection: Selection) -> Iterator[tuple[Recording, TraceWriter]]:
    with writing_trace(output, "kubernetes") as writer:
        recording = Recording(writer.add, selection)
        yield recording, writer
        recording.close()
        if not recording.summary.tasks:
            where = " that --namespace and --selector match" if selection.is_narrow else ""
            head = f"Found no pod or Job to trace{where}, so nothing was written"
            raise InputError(". ".join([head, *recording.summary.caveats()]))
    for line in recording.summary.lines():
        _say(line)
    if output != "-":
        _say(f"Wrote {output}")


def _seconds(duration: str | None) -> float | None:
    if duration is None:
        return None
    try:
        return parse_duration(f"{duration}s" if duration.isdecimal() else duration)
    except ValueError as error:
        raise InputError(f"--for: {error}") from None


def _say(line: str) -> None:
    typer.echo(printable(line), file=sys.stderr)
