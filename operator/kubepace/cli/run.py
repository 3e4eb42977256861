"""MERGED: MERGED: `kubepace run`

The Supervisor's flags, and the settings that they stand for.

`kubepace agent`
"""

import re
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from kubepace.cli.flags import Context, Kubeconfig, LogFormat, LogLevel, Namespaces

ConnectionType = Literal["monasca", "chronos", "marathon"]

_PANEL = "The Supervisor's flags (any of them opens its routes)"


def _flag(short: str, long: str, text: str) -> Any:
    return typer.Option(long, short, help=text, rich_help_panel=_PANEL)


OpenStackFile = Annotated[
    Path | None, _flag("-o", "--credentials-openstack", "A JSON file for Keystone and Monasca.")
]
ChronosFile = Annotated[
    Path | None, _flag("-c", "--credentials-chronos", "A JSON file for Chronos.")
]
MarathonFile = Annotated[
    Path | None, _flag("-m", "--credentials-marathon", "A JSON file for Marathon.")
]
Address = Annotated[
    str | None,
    _flag(
        "-i",
        "--rest-ip",
        "Where to listen. By default 127.0.0.1; any other needs a token or allowed networks.",
    ),
]
Port = Annotated[int | None, _flag("-p", "--rest-port", "By default 30000.")]


def credential_files(
    openstack: Path | None, chronos: Path | None, marathon: Path | None
) -> dict[ConnectionType, Path]:
    """Each file becomes a connection that is named as its type."""
    files: dict[ConnectionType, Path | None] = {
        "monasca": openstack,
        "chronos": chronos,
        "marathon": marathon,
    }
    return {name: file for name, file in files.items() if file}


def supervisor_settings(
    files: Mapping[ConnectionType, Path], address: str | None, port: int | None
) -> dict[str, object]:
    listener = {"address": address, "port": port}
    given = {key: value for key, value in listener.items() if value is not None}
    if not files and not given:
        return {}
    connections = {name: _connection(name, file) for name, file in files.items()}
    return {"supervisor": given, "connections": connections}


def _connection(kind: ConnectionType, file: Path) -> dict[str, object]:
    from kubepace.clients.login import connection_from_credentials_file

    # Without the defaults, which would outrank what the configuration file refines.
    return connection_from_credentials_file(file, kind).model_dump(exclude_defaults=True)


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
    credentials_openstack: OpenStackFile = None,
    credentials_chronos: ChronosFile = None,
    credentials_marathon: MarathonFile = None,
    rest_ip: Address = None,
    rest_port: Port = None,
) -> None:
    """Run the operator until it gets SIGTERM or Ctrl-C."""
    import asyncio
    import logging

    from kubepace.app.logs import configure_logs
    from kubepace.common.configuration import load_settings
    from kubepace.common.errors import TerminalError, TransientError

    log = {"format": log_format, "level": log_level}
    flags: dict[str, object] = {"log": {key: each.value for key, each in log.items() if each}}
    files = credential_files(credentials_openstack, credentials_chronos, credentials_marathon)
    flags |= supervisor_settings(files, rest_ip, rest_port)
    flags |= {"selector": selector} if selector else {}
    settings = load_settings(config, flags | ({"namespaces": namespace} if namespace else {}))
    configure_logs(settings.log)

    # The slowest import comes last, so that a wrong setting is reported at once.
    from kubepace.app.operator import run_operator

    try:
        asyncio.run(run_operator(settings, kubeconfig, context, own_connections=files))
    except (TerminalError, TransientError) as error:
        # Through the log, so that a JSON log ends in JSON.
        logging.getLogger(__name__).error("Cannot start: %s", error)
        raise typer.Exit(1) from None


# These go into paths and field selectors.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?")


def agent(
    node: Annotated[
        str | None,
        typer.Option(envvar="KUBEPACE_NODE", help="The name of this node. Required."),
    ] = None,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    namespace: Namespaces = None,
    log_format: Annotated[LogFormat, typer.Option(help="How to log.")] = LogFormat.TEXT,
    log_level: Annotated[LogLevel, typer.Option(help="How much to log.")] = LogLevel.INFO,
    health_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Serve /healthz on 127.0.0.1.")
    ] = None,
    wake_on_lan: Annotated[
        bool, typer.Option(help="Watch PowerNodes, to send their Wake-on-LAN packets.")
    ] = True,
    clean_up: Annotated[
        bool,
        typer.Option("--clean-up", help="Remove the agent's qdiscs and devices, and exit."),
    ] = False,
) -> None:
    """Hold this node's pods to their BandwidthPools' rates, and send Wake-on-LAN packets."""
    if not node and not clean_up:
        raise typer.BadParameter("give the name of this node", param_hint="--node")
    for flag, names in (("--node", [node] if node else []), ("--namespace", namespace or [])):
        for name in names:
            if not _NAME.fullmatch(name):
                raise typer.BadParameter(f"{name!r} is not a Kubernetes name", param_hint=flag)

    import asyncio
    import logging

    from kubepace.api.settings import LogSettings
    from kubepace.app.logs import configure_logs
    from kubepace.common.errors import TerminalError, TransientError

    configure_logs(LogSettings(format=log_format.value, level=log_level.value))
    try:
        if sys.platform != "linux":
            raise TerminalError("NotLinux", "The agent runs only on Linux")
        if not find_spec("pyroute2"):
            raise TerminalError(
                "NoExtra", "The agent needs pyroute2: pip install 'kubepace[agent]'"
            )

        from kubepace.bandwidthpool.agent.main import run_agent, run_clean_up

        if node and not clean_up:
            served = namespace or []
            asyncio.run(
                run_agent(node, served, kubeconfig, context, health_port, wakes=wake_on_lan)
            )
        else:
            asyncio.run(run_clean_up())
    except (TerminalError, TransientError) as error:
        # Through the log, so that a JSON log ends in JSON.
        logging.getLogger(__name__).error("%s", error)
        raise typer.Exit(1) from None
