"""Keeps `tests/support/waiting.py` the one way to wait."""

import ast
from pathlib import Path

import pytest

from tests.support.waiting import until, wait_for

TESTS = Path(__file__).parent
# These loop to play a part, such as a server that drips, and not to wait.
PLAYERS = (
    "clients/test_http.py",
    "e2e/faults/scenarios/outages.py",
    "model/",
    "support/mesos/keeper.py",
    "support/mesos/marathon.py",
)


def polls(source):
    return "sleep(" in source and any(
        isinstance(call, ast.Call) and ast.unparse(call.func) in ("time.sleep", "asyncio.sleep")
        for loop in ast.walk(ast.parse(source))
        if isinstance(loop, ast.While)
        for call in ast.walk(loop)
    )


def test_no_test_has_a_polling_loop_of_its_own():
    found = {
        path.relative_to(TESTS).as_posix()
        for path in TESTS.rglob("*.py")
        if polls(path.read_text("utf-8"))
    }
    assert {name for name in found if not name.startswith(PLAYERS)} == {"support/waiting.py"}


async def test_a_wait_that_runs_out_fails_and_explains():
    with pytest.raises(AssertionError, match=r"the launch\s+no room"):
        wait_for(lambda: None, "the launch", timeout=0, explain=lambda: "no room")
    with pytest.raises(AssertionError, match="no room"):
        await until(lambda: None, lambda: "no room", timeout=0)
