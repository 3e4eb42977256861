import os
from types import SimpleNamespace

import pytest

from kubepace.sandbox.pki import Authority
from tests.support.kubeconfigs import noting_server


@pytest.fixture
async def site(tmp_path, monkeypatch):
    """Two servers of one CA, and an environment that names no cluster and no proxy."""
    for name in list(os.environ):
        if name.startswith(("KUBECONFIG", "KUBERNETES_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    ca = Authority(tmp_path / "pki")
    identity = ca.issue("server", names=["api.invalid"], addresses=["127.0.0.1"])
    async with (
        noting_server("dev", identity, ca) as dev,
        noting_server("prod", identity, ca) as prod,
    ):
        for server in (dev, prod):
            server.entry = {"server": server.url, "certificate-authority": str(ca.own.certificate)}
        yield SimpleNamespace(ca=ca, dev=dev, prod=prod, folder=tmp_path)
