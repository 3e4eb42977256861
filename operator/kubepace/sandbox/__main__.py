"""Run a command beside a throwaway cluster: python -m kubepace.sandbox -- kubectl get nodes."""

import logging
import signal
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from kubepace.sandbox.cluster import Cluster
from kubepace.sandbox.commands import ClusterError
from kubepace.sandbox.launch import throwaway_cluster
from kubepace.sandbox.network import MAX_NODES


def main(
    command: Annotated[list[str], typer.Argument(help="What to run, after `--`.")],
    nodes: Annotated[int, typer.Option(min=0, max=MAX_NODES, help="How many nodes.")] = 1,
    python_image: Annotated[bool, typer.Option(help="Also load the Python image.")] = False,
    image: Annotated[
        list[Path] | None,
        typer.Option(exists=True, dir_okay=False, help="An image archive to load; repeatable."),
    ] = None,
) -> None:
    """Start a throwaway cluster, run a command with KUBECONFIG and kubectl set, and clean up."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        with throwaway_cluster(nodes) as cluster:
            if python_image:
                cluster.load_python_image()
            for archive in image or []:
                cluster.load_image(archive)
            status = _run_beside(cluster, command)
    except ClusterError as error:
        typer.echo(error, err=True)
        status = 1
    except KeyboardInterrupt:
        status = 128 + signal.SIGINT
    raise typer.Exit(status)


def _run_beside(cluster: Cluster, command: list[str]) -> int:
    try:
        with cluster.network():
            child = subprocess.Popen(command, env=cluster.env | cluster.operator_env)
    except OSError as error:
        raise ClusterError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        status = child.wait()  # no time limit: it may be the user's shell
    except KeyboardInterrupt:
        child.terminate()
        try:
            child.wait(timeout=10)
        finally:
            child.kill()
            raise KeyboardInterrupt from None
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    typer.run(main)
