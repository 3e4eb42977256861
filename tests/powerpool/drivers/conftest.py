"""Fixtures for tests of the power drivers."""

from contextlib import ExitStack

import pytest

from kubepace.powerpool.entry_points import load_plugin
from kubepace.sandbox.pki import Authority
from tests.powerpool.drivers import pdu
from tests.powerpool.drivers.rack import Rack


@pytest.fixture
async def rack(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as cleanup:
        yield Rack(cleanup)


@pytest.fixture
def outlets(tmp_path, monkeypatch):
    """Installs a package that registers the drivers `pdu`, `button` and `broken`."""
    info = tmp_path / "pdu-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: pdu\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[kubepace.power_drivers]\n"
        f"pdu = {pdu.__name__}:Pdu\nbutton = {pdu.__name__}:Button\nbroken = not_there:Driver\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    load_plugin.cache_clear()
    yield pdu.OUTLETS
    for outlet in list(pdu.OUTLETS.values()):
        if outlet.hangs_until:
            outlet.hangs_until.set()
    pdu.OUTLETS.clear()
    load_plugin.cache_clear()


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki") / "ca")


@pytest.fixture(scope="module")
def identity(authority):
    return authority.issue("bmc", addresses=["127.0.0.1"])
