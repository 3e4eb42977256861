"""Hooks: delivers a BandwidthPool's message to a `command` or a `webhook` connection.

The message goes in the body, as JSON or as one line for each worker. A command may also take parts
of it as arguments, through placeholders such as `{rate}`. No shell reads those arguments.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from kubepace.clients.commands import CommandRunner
from kubepace.clients.connections import Connections, Server
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck
from kubepace.common.hook_message import HookMessage

# Shorter values, such as the 2 of `?version=2`, would blank out parts of ordinary text.
SHORTEST_KEY = 8
Format = Literal["Json", "Lines"]
CONTENT_TYPES: dict[Format, str] = {"Json": "application/json", "Lines": "text/plain"}
_ADDRESSES = "{addresses}"
_PLACEHOLDER = re.compile(r"\{(event|namespace|pool|group|rate|mbit)\}")


class HookClient:
    """The sender of hook messages. It checks the namespace's grants for every host."""

    def __init__(self, connections: Connections, commands: CommandRunner | None = None) -> None:
        self._connections = connections
        self._commands = commands or CommandRunner(connections)

    def check(self, connection: str, namespace: str, hosts: Sequence[str]) -> None:
        """Raise the TerminalError that a call about these hosts would get for its grants."""
        self._connections.for_hook(connection, namespace, hosts)

    async def call(self, connection: str, message: HookMessage, format: Format = "Json") -> None:  # noqa: A002
        """Send a message. After a TerminalError or a NotSentError, nothing was done."""
        hosts = [host for group in message.groups if group.are_hosts for host in group.addresses]
        server = self._connections.for_hook(connection, message.namespace, hosts)
        body = body_of(message, format)
        if server.settings.command:
            program, *templates = server.settings.command
            command = [program, *_arguments_of(message, connection, templates)]
            await self._commands.run(server, command, body)
        else:
            await post_webhook(server, body, CONTENT_TYPES[format])


async def post_webhook(
    server: Server, body: bytes, content_type: str, pre_send_check: PreSendCheck | None = None
) -> bytes:
    """Post to a web hook, and return the reply's body. Any status but 2xx is an error."""
    headers = {"Content-Type": content_type}
    reply = await server.call("POST", "", pre_send_check=pre_send_check, data=body, headers=headers)
    if 200 <= reply.status < 300:
        return reply.body
    answer = f"connection {server.name} answered {reply.status}"
    if 300 <= reply.status < 400:
        raise TransientError(f"{answer}; redirects are not followed, so check its url")
    # Some receivers take their key in the query, and quote the URL when they refuse.
    url = server.settings.url
    values = (url.query or "", *(value for _, value in url.query_params()))
    keys = tuple(value for value in values if len(value) >= SHORTEST_KEY)
    cause = replace(reply, secrets=reply.secrets + keys).message
    raise TransientError(f"{answer}: {cause}" if cause else answer)


def body_of(message: HookMessage, form: Format) -> bytes:
    if form == "Lines":
        return "".join(
            f"{address}:{_mbit(group.rate)}mbit\n"
            for group in message.groups
            for address in group.addresses
        ).encode()
    groups = [
        {
            "name": group.name,
            "rate": group.rate,
            "workers": [{"address": address, "rate": group.rate} for address in group.addresses],
        }
        for group in message.groups
    ]
    return json.dumps(_common_fields(message) | {"groups": groups}).encode() + b"\n"


def _arguments_of(message: HookMessage, connection: str, templates: Sequence[str]) -> list[str]:
    values = _common_fields(message)
    if len(message.groups) == 1:
        [group] = message.groups
        values |= {"group": group.name, "rate": str(group.rate), "mbit": _mbit(group.rate)}

    def value_of(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            raise TerminalError(
                "NeedsOneGroup",
                f"The command of connection {connection!r} uses {placeholder[0]}, which needs a"
                f" call about one group, but this {message.event} is about {len(message.groups)}",
            )
        return values[placeholder[1]]

    arguments: list[str] = []
    for template in templates:
        if template == _ADDRESSES:
            arguments += [address for group in message.groups for address in group.addresses]
        else:
            arguments.append(_PLACEHOLDER.sub(value_of, template))
    return arguments


def _common_fields(message: HookMessage) -> dict[str, str]:
    return {"event": message.event, "namespace": message.namespace, "pool": message.pool}


def _mbit(rate: int) -> str:
    whole, fraction = divmod(rate, 10**6)
    return f"{whole}.{fraction:06d}".rstrip("0").removesuffix(".")
