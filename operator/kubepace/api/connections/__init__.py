"""Named connections: the only addresses and programs that a resource can make the operator call."""

from kubepace.api.connections.connection import CALLOUT_TYPES, Connection
from kubepace.api.connections.grant import Grant
from kubepace.api.connections.logins import BasicAuth, Dcos, Keystone, SecretKey
from kubepace.api.connections.section import Seconds, Section
from kubepace.api.connections.targets import BaseUrl

__all__ = [
    "CALLOUT_TYPES",
    "BaseUrl",
    "BasicAuth",
    "Connection",
    "Dcos",
    "Grant",
    "Keystone",
    "Seconds",
    "SecretKey",
    "Section",
]
