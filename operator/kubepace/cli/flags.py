"""The flags that `run` and `agent` share."""

from enum import StrEnum
from typing import Annotated

import typer

from kubepace.cli.status_completion import complete_context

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
