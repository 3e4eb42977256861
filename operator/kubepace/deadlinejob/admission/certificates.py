"""The webhook's certificates as PEM: how they are issued, read, and loaded for serving."""

import secrets
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from ipaddress import ip_address
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from kubepace.deadlinejob.admission.policy.rotation import BACKDATE_SECONDS, Certificate

_PEM = serialization.Encoding.PEM


def issue(host: str, now: float, lifetime: float) -> Certificate:
    """Make a certificate that signs itself. It is no CA, so it can vouch for no other server."""
    key = ec.generate_private_key(ec.SECP256R1())
    # Two trusted certificates of one name would be taken for each other's issuer.
    common_name = x509.NameAttribute(NameOID.COMMON_NAME, f"kubepace-{secrets.token_hex(6)}")
    name, issued_at = x509.Name([common_name]), int(now)
    try:
        subject: x509.GeneralName = x509.IPAddress(ip_address(host))
    except ValueError:
        subject = x509.DNSName(host)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(issued_at - BACKDATE_SECONDS, UTC))
        .not_valid_after(datetime.fromtimestamp(issued_at + int(lifetime), UTC))
        .add_extension(x509.SubjectAlternativeName([subject]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return _described(certificate, private)


def read_pair(pem: bytes, key: bytes) -> Certificate | None:
    """Read a certificate with its key, unless one is missing, damaged or not the other's."""
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        certificate = x509.load_pem_x509_certificate(pem)
        if serialization.load_pem_private_key(key, None).public_key() == certificate.public_key():
            return _described(certificate, key)
    return None


def read_bundle(pem: bytes) -> list[Certificate]:
    """Read the certificates of a `caBundle`, which has no keys."""
    with suppress(ValueError):
        return [_described(each, b"") for each in x509.load_pem_x509_certificates(pem)]
    return []


def server_context(certificate: Certificate) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    # Python loads a key only from a file. In the chart, this one is in memory.
    with NamedTemporaryFile() as file:
        file.write(certificate.pem + certificate.key)
        file.flush()
        context.load_cert_chain(file.name)
    return context


def _described(certificate: x509.Certificate, key: bytes) -> Certificate:
    hosts = (
        str(name.value)
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for name in extension.value
    )
    return Certificate(
        pem=certificate.public_bytes(_PEM),
        key=key,
        hosts=frozenset(hosts),
        issued_at=certificate.not_valid_before_utc.timestamp() + BACKDATE_SECONDS,
        expires_at=certificate.not_valid_after_utc.timestamp(),
    )
