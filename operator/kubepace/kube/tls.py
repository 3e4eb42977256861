"""TLS for the API server and the kubelets, from files that may be replaced at any time."""

import logging
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

logger = logging.getLogger(__name__)

REREAD_SECONDS = 1.0


class ReloadingFile:
    """What a file holds now, or else some fixed bytes. It outlasts a file's removal."""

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
    certificate: bytes
    key: bytes = field(repr=False)


class Tls:
    """A context that is built again when an authority or the client's certificate changes."""

    def __init__(
        self, authority: ReloadingFile, *, verify: bool, beside: ReloadingFile | None = None
    ) -> None:
        self._authority, self._beside, self._verify = (
            authority,
            beside or ReloadingFile(None),
            verify,
        )
        self._built_from: tuple[bytes, bytes, KeyPair | None] | None = None
        self._context: ssl.SSLContext | None = None

    def context(self, client: KeyPair | None) -> ssl.SSLContext:
        parts = self._authority.read(), self._beside.read(), client
        if self._context is None:
            self._context = self._build(*parts)
        elif parts != self._built_from:
            try:
                self._context = self._build(*parts)
            except (OSError, ValueError) as error:
                # A file may be half written, or a certificate replaced before its key.
                logger.warning("The certificates in use are kept, since %s", error)
        self._built_from = parts
        return self._context

    def _build(self, authority: bytes, beside: bytes, client: KeyPair | None) -> ssl.SSLContext:
        # Not the default context, which from Python 3.13 refuses the CAs of older EKS clusters.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # As for kubectl, a certificate that is trusted need not be a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if not self._verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif not authority:
            context.load_default_certs()
        try:
            for bundle in filter(None, (authority, beside)):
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
