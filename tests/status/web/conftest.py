import pytest

from kubepace.status.web import server
from tests.support.page import WrittenBoard, everything, serving_page


@pytest.fixture
def board(monkeypatch):
    monkeypatch.setattr(server, "SNAPSHOT_MAX_AGE_SECONDS", 0)
    return WrittenBoard(everything())


@pytest.fixture
def url(board):
    with serving_page(board) as address:
        yield address
