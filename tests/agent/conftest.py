import os
import shutil

import pytest

from kubepace.policy.shaping import plan
from kubepace.sandbox.commands import succeeds
from tests.agent.node import Node


@pytest.fixture
def node(monkeypatch):
    if os.geteuid() != 0 or not shutil.which("tc") or not succeeds("unshare", "--net", "true"):
        pytest.skip("needs root, tc and the right to make network namespaces")
    monkeypatch.setattr(plan, "SEARCH_SECONDS", 3.0)
    with Node() as made:
        yield made
