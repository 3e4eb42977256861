"""The commands that keep running: `kubepace run` (the operator) and `kubepace agent`."""

import logging
import re
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from kubepace.cli.flags import Context, Kubeconfig

ConnectionType = Literal["monasca", "chronos", "marathon"]
LogFormat = Literal["text", "json"]
LogLevel = Literal["debug", "info", "warning", "error"]

_PANEL = "Only to replace the Supervisor on Mesos (any of these serves its routes)"
_ADDRESS_HELP = "Where to listen. By default 127.0.0.1; others need a token or allowed networks."
_PORT_HELP = "The port to listen on. By default 30000."
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", "-n", help="Serve only this namespace. May be repeated."),
]
# The names of nodes and namespaces go into paths and field selectors.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def _flag(short: str, long: str, text: str) -> Any:
    return typer.Option(long, short, help=text, rich_help_panel=_PANEL)


def _credentials(short: str, name: str, service: str) -> Any:
    return _flag(short, f"--credentials-{name}", f"The JSON credentials for {service}.")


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
    mode: Annotated[
        Literal["Enforce", "Recommend"] | None,
        typer.Option(help="Recommend puts every resource in that mode. By default Enforce."),
    ] = None,
    log_format: Annotated[
        LogFormat | None, typer.Option(help="The log format. By default text.")
    ] = None,
    log_level: Annotated[
        LogLevel | None, typer.Option(help="The log level. By default info.")
    ] = None,
    credentials_openstack: Annotated[
        Path | None, _credentials("-o", "openstack", "Monasca")
    ] = None,
    credentials_chronos: Annotated[Path | None, _credentials("-c", "chronos", "Chronos")] = None,
    credentials_marathon: Annotated[Path | None, _credentials("-m", "marathon", "Marathon")] = None,
    rest_ip: Annotated[str | None, _flag("-i", "--rest-ip", _ADDRESS_HELP)] = None,
    rest_port: Annotated[int | None, _flag("-p", "--rest-port", _PORT_HELP)] = None,
) -> None:
    """Run the operator until it gets SIGTERM or Ctrl-C."""
    import asyncio

    from kubepace.app.logs import configure_logs
    from kubepace.common.configuration import load_settings
    from kubepace.common.errors import TerminalError, TransientError

    log = {"format": log_format, "level": log_level}
    flags: dict[str, object] = {"log": {key: each for key, each in log.items() if each}}
    given = credentials_openstack, credentials_chronos, credentials_marathon
    files = {kind: file for kind, file in zip(get_args(ConnectionType), given, strict=True) if file}
    flags |= supervisor_settings(files, rest_ip, rest_port)
    flags |= {"selector": selector, "namespaces": namespace, "mode": mode}
    settings = load_settings(config, flags)
    configure_logs(settings.log)

    # The slowest import comes last, so that a wrong setting is reported at once.
    from kubepace.app.operator import run_operator

    try:
        asyncio.run(run_operator(settings, kubeconfig, context, own_connections=files))
    except (TerminalError, TransientError) as error:
        # This goes through the log, so that a JSON log ends in JSON.
        logging.getLogger(__name__).error("Cannot start: %s", error)
        raise typer.Exit(1) from None


def supervisor_settings(
    files: Mapping[ConnectionType, Path], address: str | None, port: int | None
) -> dict[str, object]:
    """Turn the Supervisor's flags into settings. Each file is a connection named as its type."""
    listener = {"address": address, "port": port}
    given = {key: value for key, value in listener.items() if value is not None}
    if not files and not given:
        return {}

    from kubepace.clients.login import connection_from_credentials_file

    # Defaults are left out, since they would outrank what the configuration file sets.
    connections = {
        kind: connection_from_credentials_file(file, kind).model_dump(exclude_defaults=True)
        for kind, file in files.items()
    }
    return {"supervisor": given, "connections": connections}


def agent(
    node: Annotated[
        str | None, typer.Option(envvar="KUBEPACE_NODE", help="The name of this node. Required.")
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespaces = None,
    log_format: Annotated[LogFormat, typer.Option(help="The log format.")] = "text",
    log_level: Annotated[LogLevel, typer.Option(help="The log level.")] = "info",
    health_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /healthz on this port of 127.0.0.1.")
    ] = None,
    wake_on_lan: Annotated[
        bool, typer.Option(help="Watch PowerNodes, to send their Wake-on-LAN packets.")
    ] = True,
    clean_up: Annotated[
        bool, typer.Option("--clean-up", help="Remove the agent's qdiscs and devices, and exit.")
    ] = False,
) -> None:
    """Run the node agent, which limits pods' bandwidth and sends Wake-on-LAN packets."""
    if not node and not clean_up:
        raise typer.BadParameter("give the name of this node", param_hint="--node")
    for flag, names in (("--node", [node] if node else []), ("--namespace", namespace or [])):
        for name in names:
            if not _NAME.fullmatch(name):
                raise typer.BadParameter(f"{name!r} is not a Kubernetes name", param_hint=flag)

    import asyncio

    from kubepace.api.settings import LogSettings
    from kubepace.app.logs import configure_logs
    from kubepace.common.errors import TerminalError, TransientError

    configure_logs(LogSettings(format=log_format, level=log_level))
    try:
        if sys.platform != "linux":
            raise TerminalError("NotLinux", "The agent runs only on Linux")
        if not find_spec("pyroute2"):
            cause = "The agent needs pyroute2: pip install 'kubepace[agent]'"
            raise TerminalError("NoExtra", cause)

        from kubepace.bandwidthpool.agent.main import run_agent, run_clean_up

        if node and not clean_up:
            served = namespace or []
            work = run_agent(node, served, kubeconfig, context, health_port, wakes=wake_on_lan)
        else:
            work = run_clean_up()
        asyncio.run(work)
    except (TerminalError, TransientError) as error:
        # This goes through the log, so that a JSON log ends in JSON.
        logging.getLogger(__name__).error("%s", error)
        raise typer.Exit(1) from None
