"""The TLS settings and the HTTP proxy of the calls to the API server and the kubelets.

Certificates may be rotated at any time, so their files are read again. The proxy comes from
`HTTPS_PROXY` and `NO_PROXY`, as it does for kubectl.
"""

import logging
import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from pathlib import Path
from tempfile import NamedTemporaryFile

from yarl import URL

logger = logging.getLogger(__name__)

REREAD_SECONDS = 1.0


class ReloadingFile:
    """The present content of a file, or fixed bytes if there is no file.

    The file is read again at most once a second. The last content outlasts its removal.
    """

    def __init__(self, path: Path | None, fixed: bytes | None = None) -> None:
        self._path, self._read_at = path, time.monotonic()
        try:
            self._bytes = path.read_bytes() if path else fixed or b""
        except OSError:
            if not fixed:
                raise
            self._bytes = fixed

    def read(self, *, at_once: bool = False) -> bytes:
        if self._path and (at_once or time.monotonic() - self._read_at >= REREAD_SECONDS):
            self._read_at = time.monotonic()
            with suppress(OSError):
                self._bytes = self._path.read_bytes() or self._bytes
        return self._bytes


@dataclass(frozen=True, slots=True)
class KeyPair:
    """A client certificate and its key, in PEM format."""

    certificate: bytes
    key: bytes = field(repr=False)


class Tls:
    """An SSL context that is built again when a CA or the client's certificate changes."""

    def __init__(
        self, authority: ReloadingFile, *, verify: bool, extra_cas: ReloadingFile | None = None
    ) -> None:
        self._authority, self._verify = authority, verify
        self._extra_cas = extra_cas or ReloadingFile(None)
        self._built_from: tuple[bytes, bytes, KeyPair | None] | None = None
        self._context: ssl.SSLContext | None = None

    def context(self, client: KeyPair | None) -> ssl.SSLContext:
        parts = self._authority.read(), self._extra_cas.read(), client
        if self._context is None:
            self._context = self._build(*parts)
        elif parts != self._built_from:
            try:
                self._context = self._build(*parts)
            except (OSError, ValueError) as error:
                # A file may be half written, or a certificate replaced before its key.
                logger.warning(
                    "The new certificates cannot be used, so the old ones stay: %s", error
                )
        self._built_from = parts
        return self._context

    def _build(self, authority: bytes, extra_cas: bytes, client: KeyPair | None) -> ssl.SSLContext:
        # From Python 3.13, the default context refuses the CAs of older EKS clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # As for kubectl, a certificate that is trusted need not be a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self._verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif not authority:
            context.load_default_certs()
        try:
            for bundle in filter(None, (authority, extra_cas)):
                context.load_verify_locations(cadata=bundle.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise ValueError("a certificate authority is not in PEM format") from None
        if client:
            # Python reads a key only from a file.
            with NamedTemporaryFile(buffering=0) as file:
                file.write(client.certificate + b"\n" + client.key)
                try:
                    context.load_cert_chain(file.name, password="")
                except ssl.SSLError:
                    raise ValueError("the client certificate and key are not a pair") from None
        return context


def proxy_for(server: URL, configured: str | None = None) -> URL | None:
    """Choose the proxy. The ValueError for one that is not HTTP never quotes its password."""
    proxy = configured or ("" if is_direct(server) else _variable(f"{server.scheme}_proxy"))
    if not proxy:
        return None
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


def is_direct(server: URL) -> bool:
    """Tell whether the address is on loopback, or `NO_PROXY` covers it."""
    host = (server.raw_host or "").lower()
    address = _address(host)
    if host == "localhost" or (address and address.is_loopback):
        return True
    entries = (entry.strip().lower() for entry in _variable("no_proxy").split(","))
    return any(_covers(entry, host, server.port) for entry in entries if entry)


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
