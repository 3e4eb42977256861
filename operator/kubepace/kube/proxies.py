"""Chooses the HTTP proxy for an address from `HTTPS_PROXY` and `NO_PROXY`, as kubectl does."""

import os
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL


def proxy_for(server: URL) -> str | None:
    return None if is_direct(server) else _variable(f"{server.scheme}_proxy") or None


def is_direct(server: URL) -> bool:
    """Tell whether the address is on loopback, or `NO_PROXY` covers it."""
    host = (server.raw_host or "").lower()
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = (entry.strip().lower() for entry in _variable("no_proxy").split(","))
    return any(_covers(entry, host, server.port) for entry in entries if entry)


def http_proxy(proxy: str) -> URL:
    """Parse an HTTP proxy's URL. The ValueError for any other never quotes its password."""
    try:
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
    except ValueError:
        url = URL()
    if url.scheme.startswith("socks"):
        raise ValueError(
            "its proxy is a SOCKS proxy, which is not supported;"
            " use an HTTP proxy or a forwarded port, or name the server in NO_PROXY"
        )
    if url.scheme not in ("http", "https") or not url.host:
        raise ValueError("its proxy is not an address such as http://host:3128")
    return url


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _covers(entry: str, host: str, port: int | None) -> bool:
    if entry == "*":
        return True
    name, colon, named_port = entry.rpartition(":")
    if colon and named_port.isdecimal() and (":" not in name or name.endswith("]")):
        if named_port != str(port):
            return False
        entry = name.strip("[]")
    if address := _address(host):
        try:
            return address in ip_network(entry, strict=False)
        except ValueError:
            return False
    # A leading dot stands for the names below a domain, without the domain itself.
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return host == entry or host.endswith(f".{entry}")
