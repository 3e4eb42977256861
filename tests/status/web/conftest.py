import pytest

from kubepace.status.web import server
from tests.support.page import FixedSource, everything, serving_page


@pytest.fixture
def source(monkeypatch):
    monkeypatch.setattr(server, "SNAPSHOT_MAX_AGE_SECONDS", 0)
    return FixedSource(everything())


@pytest.fixture
def url(source):
    with serving_page(source) as address:
        yield address
