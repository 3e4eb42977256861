"""`kubepace agent`"""

import re
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from kubepace.cli.flags import Context, Kubeconfig, LogFormat, LogLevel, Namespaces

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
