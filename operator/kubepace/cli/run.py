"""`kubepace run`"""

from pathlib import Path
from typing import Annotated

import typer

from kubepace.cli import supervisor_flags
from kubepace.cli.flags import Context, Kubeconfig, LogFormat, LogLevel, Namespaces


def run(
    config: Annotated[
        Path | None, typer.Option(envvar="KUBEPACE_CONFIG", help="A YAML file of settings.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespaces = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", help="Serve only resources with these labels.")
    ] = None,
    log_format: Annotated[LogFormat | None, typer.Option(help="By default text.")] = None,
    log_level: Annotated[LogLevel | None, typer.Option(help="By default info.")] = None,
    credentials_openstack: supervisor_flags.OpenStackFile = None,
    credentials_chronos: supervisor_flags.ChronosFile = None,
    credentials_marathon: supervisor_flags.MarathonFile = None,
    rest_ip: supervisor_flags.Address = None,
    rest_port: supervisor_flags.Port = None,
) -> None:
    """Run the operator until it gets SIGTERM or Ctrl-C."""
    import asyncio
    import logging

    from kubepace.adapters.errors import MistakeError, OutsideError
    from kubepace.cli.configuration import load_settings
    from kubepace.runtime.logs import configure_logs

    log = {"format": log_format, "level": log_level}
    flags: dict[str, object] = {"log": {key: each.value for key, each in log.items() if each}}
    files = supervisor_flags.by_connection(
        credentials_openstack, credentials_chronos, credentials_marathon
    )
    flags |= supervisor_flags.as_settings(files, rest_ip, rest_port)
    flags |= {"selector": selector} if selector else {}
    settings = load_settings(config, flags | ({"namespaces": namespace} if namespace else {}))
    configure_logs(settings.log)

    # The slowest import comes last, so that a wrong setting is reported at once.
    from kubepace.runtime.operator import run_operator

    try:
        asyncio.run(run_operator(settings, kubeconfig, context, own_connections=files))
    except (MistakeError, OutsideError) as error:
        # Through the log, so that a JSON log ends in JSON.
        logging.getLogger(__name__).error("Cannot start: %s", error)
        raise typer.Exit(1) from None
