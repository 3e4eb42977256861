"""Puts a pool's message into a body and into a command's arguments."""

import json
import re
from collections.abc import Sequence
from typing import Literal

from kubepace.adapters.errors import MistakeError
from kubepace.policy.bandwidthpool.messages import Message

Format = Literal["Json", "Lines"]

CONTENT_TYPES: dict[Format, str] = {"Json": "application/json", "Lines": "text/plain"}
_ADDRESSES = "{addresses}"
_PLACEHOLDER = re.compile(r"\{(event|namespace|pool|group|rate|mbit)\}")


def body_of(message: Message, form: Format) -> bytes:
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
    return json.dumps(_heading(message) | {"groups": groups}).encode() + b"\n"


def arguments_of(message: Message, connection: str, templates: Sequence[str]) -> list[str]:
    values = _heading(message)
    if len(message.groups) == 1:
        [group] = message.groups
        values |= {"group": group.name, "rate": str(group.rate), "mbit": _mbit(group.rate)}

    def value_of(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in values:
            raise MistakeError(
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


def _heading(message: Message) -> dict[str, str]:
    return {"event": message.event, "namespace": message.namespace, "pool": message.pool}


def _mbit(rate: int) -> str:
    whole, fraction = divmod(rate, 10**6)
    return f"{whole}.{fraction:06d}".rstrip("0").removesuffix(".")
