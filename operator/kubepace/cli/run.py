"""`kubepace run`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    config: Annotated[
        Path | None, typer.Option(envvar="KUBEPACE_CONFIG", help="A YAML file of settings.")
    ] = None,
    kubeconfig: Annotated[
        str | None, typer.Option(help="By default KUBECONFIG, the pod's account or ~/.kube/config.")
    ] = None,
    context: Annotated[str | None, typer.Option(help="The kubeconfig's context to use.")] = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option("--namespace", "-n", help="Serve only this namespace. May be repeated."),
    ] = None,
    log_format: Annotated[LogFormat | None, typer.Option(help="By default text.")] = None,
    log_level: Annotated[LogLevel | None, typer.Option(help="By default info.")] = None,
) -> None:
    """Run the operator until it gets SIGTERM or Ctrl-C."""
    import asyncio

    from kubepace.cli.configuration import load_settings
    from kubepace.runtime.logs import configure_logs
    from kubepace.runtime.operator import run_operator

    log = {"format": log_format, "level": log_level}
    flags: dict[str, object] = {"log": {key: each.value for key, each in log.items() if each}}
    settings = load_settings(config, flags | ({"namespaces": namespace} if namespace else {}))
    configure_logs(settings.log)
    asyncio.run(run_operator(settings, kubeconfig, context))
