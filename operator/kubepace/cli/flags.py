"""MERGED: The flags that `run` and `agent` share.

What the shell offers for the words of `kubepace status`.

The contexts of a kubeconfig. Importing the Kubernetes client for them would take a second.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
import yaml


def complete_name(ctx: typer.Context, incomplete: str) -> list[str]:
    def find() -> Iterable[str]:
        from kubepace.status.terminal.completion import names

        return names(ctx.params, incomplete)

    return _quietly(find)


def complete_namespace(ctx: typer.Context) -> list[str]:
    def find() -> Iterable[str]:
        from kubepace.status.terminal.completion import namespaces

        return namespaces(ctx.params)

    return _quietly(find)


def complete_context(ctx: typer.Context) -> list[str]:
    def find() -> Iterable[str]:

        return contexts(ctx.params.get("kubeconfig"))

    return _quietly(find)


def _quietly(find: Callable[[], Iterable[str]]) -> list[str]:
    """Any complaint would land in the middle of the line that is being typed."""
    logging.disable()
    try:
        return sorted({each for each in find() if each.isprintable()})
    except Exception:
        return []
    finally:
        logging.disable(logging.NOTSET)


Kubeconfig = Annotated[
    str | None, typer.Option(help="By default KUBECONFIG, ~/.kube/config or the pod's account.")
]
Context = Annotated[
    str | None,
    typer.Option(help="The kubeconfig's context to use.", autocompletion=complete_context),
]
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", "-n", help="Serve only this namespace. May be repeated."),
]


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def contexts(kubeconfig: str | None) -> Iterator[str]:
    paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
    for path in (Path(each).expanduser() for each in paths.split(os.pathsep)):
        if path.is_file():
            written = yaml.safe_load(path.read_bytes()) or {}
            yield from (str(each["name"]) for each in written.get("contexts") or ())
