"""Calls the servers that the configuration names, for those namespaces that may use them."""

from kubepace.adapters.connections.credentials_file import connection_from_credentials_file
from kubepace.adapters.connections.grants import Connections
from kubepace.adapters.connections.keystone import KeystoneLogin
from kubepace.adapters.connections.pool import THREADS
from kubepace.adapters.connections.reply import Reply
from kubepace.adapters.connections.server import Server

__all__ = [
    "THREADS",
    "Connections",
    "KeystoneLogin",
    "Reply",
    "Server",
    "connection_from_credentials_file",
]
