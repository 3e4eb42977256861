"""The sandbox's certificate authority, and the credentials and kubeconfigs that it issues."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class KeyPair:
    """The files of a certificate and its key."""

    certificate: Path
    key: Path


class Authority:
    """A throwaway CA, which writes all that it issues into one folder."""

    def __init__(self, folder: Path) -> None:
        # This comes with the `sandbox` extra, whose absence must be explained before it fails.
        import trustme

        folder.mkdir()
        self._folder, self._ca = folder, trustme.CA(organization_name="kubepace sandbox")
        self.own = self._write("ca", self._ca.cert_pem.bytes(), self._ca.private_key_pem.bytes())

    def issue(
        self,
        user: str,
        group: str = "sandbox",
        names: Sequence[str] = (),
        addresses: Sequence[str] = (),
    ) -> KeyPair:
        """Certify a Kubernetes user, who may also serve at these names and addresses."""
        # trustme always writes a list of hosts, and Go refuses a certificate with an empty one.
        hosts = [*names, *addresses] or ["client.invalid"]
        leaf = self._ca.issue_cert(*hosts, common_name=user, organization_name=group)
        certificate, key = leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()
        return self._write(user.replace(":", "-"), certificate, key)

    def write_kubeconfig(self, path: Path, server: str, user: KeyPair) -> None:
        def inline(file: Path) -> str:
            return base64.b64encode(file.read_bytes()).decode()

        cluster = {"server": server, "certificate-authority-data": inline(self.own.certificate)}
        credentials = {
            "client-certificate-data": inline(user.certificate),
            "client-key-data": inline(user.key),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": credentials}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))

    def _write(self, stem: str, certificate: bytes, key: bytes) -> KeyPair:
        pair = KeyPair(self._folder / f"{stem}.crt", self._folder / f"{stem}.key")
        pair.certificate.write_bytes(certificate)
        pair.key.write_bytes(key)
        return pair
