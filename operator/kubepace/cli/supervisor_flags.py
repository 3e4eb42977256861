"""The Supervisor's flags, and the settings that they stand for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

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


def by_connection(
    openstack: Path | None, chronos: Path | None, marathon: Path | None
) -> dict[ConnectionType, Path]:
    """Each file becomes a connection that is named as its type."""
    files: dict[ConnectionType, Path | None] = {
        "monasca": openstack,
        "chronos": chronos,
        "marathon": marathon,
    }
    return {name: file for name, file in files.items() if file}


def as_settings(
    files: Mapping[ConnectionType, Path], address: str | None, port: int | None
) -> dict[str, object]:
    listener = {"address": address, "port": port}
    given = {key: value for key, value in listener.items() if value is not None}
    if not files and not given:
        return {}
    connections = {name: _connection(name, file) for name, file in files.items()}
    return {"supervisor": given, "connections": connections}


def _connection(kind: ConnectionType, file: Path) -> dict[str, object]:
    from kubepace.adapters.connections import connection_from_credentials_file

    # Without the defaults, which would outrank what the configuration file refines.
    return connection_from_credentials_file(file, kind).model_dump(exclude_defaults=True)
