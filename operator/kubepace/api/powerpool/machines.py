"""How each machine of a pool is switched."""

from typing import Annotated

from pydantic import ConfigDict, Field

from kubepace.api.base import ConnectionName, Model, Name, exactly_one, rules

_HOST = r"([A-Za-z0-9][-A-Za-z0-9.]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"

Wattage = Annotated[int, Field(ge=0, le=1_000_000)]


class Ipmi(Model):
    address: Annotated[str, Field(max_length=261, pattern=f"^{_HOST}$")]
    """The BMC, as `host` or `host:port`. The port is 623 by default."""
    secret_name: Name
    """A Secret that is marked for BMCs, with the keys `username` and `password`."""


class Redfish(Model):
    address: Annotated[str, Field(max_length=512, pattern=f"^(https?://)?{_HOST}(/[!-~]*)?$")]
    """The BMC, as `https://host`. Where it has several systems, add the path of this one."""
    secret_name: Name
    """The same. Its key `ca.crt`, if present, is what signed the BMC's certificate."""
    insecure_skip_tls_verify: bool = False
    """True sends the password to whoever answers."""


class WakeOnLan(Model):
    mac: Annotated[str, Field(max_length=17, pattern="^[0-9A-Fa-f]{2}([-:][0-9A-Fa-f]{2}){5}$")]
    """Of the network card that wakes the machine."""
    senders: Annotated[list[Name], Field(min_length=1, max_length=8)]
    """Nodes on the machine's network, whose agents send the packet. They are never stopped."""
    broadcast: Annotated[str, Field(max_length=15, pattern=f"^{_BYTE}([.]{_BYTE}){{3}}$")] = (
        "255.255.255.255"
    )
    """Where the packet is sent. On a sender with several networks, that of the right one."""
    port: Annotated[int, Field(ge=1, le=65535)] = 9
    """Its UDP port."""
    stop_connection: ConnectionName
    """A connection of type `command` or `webhook` that shuts the machine down."""


class Command(Model):
    connection: ConnectionName
    """A connection of type `command` or `webhook` that switches the machine."""
    address: Annotated[str, Field(max_length=253, pattern="^[A-Za-z0-9:][-A-Za-z0-9_.:]*$")] | (
        None
    ) = None
    """What it is given as `{address}`. By default the node's name."""
    reports_power: bool = False
    """True if it also answers the action `status`, with `on` or `off`."""


class Plugin(Model):
    driver: Name
    """The name under which an installed package has registered the driver."""
    options: Annotated[dict[str, Annotated[str, Field(max_length=1024)]], Field(max_length=16)] = {}
    """Handed to the driver as they are."""
    secret_name: Name | None = None
    """A Secret that is marked for BMCs, whose keys are handed to the driver."""


class Watts(Model):
    idle: Wattage
    """What a machine draws while it is on and idle."""
    standby: Wattage = 0
    """What it draws while it is off."""


class MachineSpec(Model):
    model_config = ConfigDict(
        json_schema_extra=rules(exactly_one("ipmi", "redfish", "wakeOnLan", "command", "plugin"))
    )

    name: Name
    """The name of its Node."""
    ipmi: Ipmi | None = None
    """Switch it over IPMI."""
    redfish: Redfish | None = None
    """Switch it over Redfish."""
    wake_on_lan: WakeOnLan | None = None
    """Wake it with a packet, and stop it with a command."""
    command: Command | None = None
    """Switch it with a command or a web hook."""
    plugin: Plugin | None = None
    """Switch it with a driver of your own."""
    watts: Watts | None = None
    """In place of the pool's."""
