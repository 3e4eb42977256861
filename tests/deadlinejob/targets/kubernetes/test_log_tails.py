"""What one tail of a log may cost, and that it costs other namespaces nothing."""

import asyncio
import threading
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.deadlinejob.progress import reader
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from kubepace.deadlinejob.targets.kubernetes.readings import TAILS_PER_NODE, LogTails
from tests.support.waiting import until


def pod(namespace, number=0, node="node"):
    return {"metadata": {"namespace": namespace, "name": f"p{number}"}, "spec": {"nodeName": node}}


@pytest.fixture
def kube():
    return Mock(read=AsyncMock(return_value=b""))


@pytest.fixture
def tails(kube):
    tails = LogTails(kube)
    yield tails
    tails.close()


@pytest.mark.parametrize(
    ("pattern", "most"), [(None, 140), (r"(\d+)%", 140), (r"(?:[0-9/ ]?){900}.{900}(\d+)%", 10)]
)
def test_only_the_newest_lines_of_a_heavy_tail_are_read(monkeypatch, pattern, most):
    shown = Mock(wraps=reader.visible_text)
    monkeypatch.setattr(reader, "visible_text", shown)
    lines = [LogLine(at, f"{at}{' 1/2' * 240}") for at in range(500)]
    assert reader.check_rule(LogRule(pattern)) is None
    assert read_log(ReaderState(), lines, LogRule(pattern), []).read_until == 499
    assert 0 < shown.call_count <= most


async def test_the_loop_goes_on_and_a_quiet_namespace_waits_for_one_tail_at_most(tails, kube):
    order, may_go_on = [], threading.Event()

    def reading(namespace):
        def read(_):
            order.append(namespace)
            assert may_go_on.wait(30)
            return ReaderState()

        return read

    chatty = [tails.read(pod("chatty", n), "main", None, reading("chatty")) for n in range(6)]
    everything = asyncio.gather(*chatty, tails.read(pod("quiet"), "main", None, reading("quiet")))
    await until(lambda: order and kube.read.await_count == 7)
    may_go_on.set()
    await everything
    assert order[:2] == ["chatty", "quiet"]


async def test_a_dead_node_holds_few_connections_and_stops_no_other(tails, kube):
    async def answer(path, _):
        if "/p99/" not in path:
            await asyncio.Event().wait()
        return b""

    kube.read.side_effect = answer
    stuck = [
        asyncio.create_task(tails.read(pod("team", n, "dead"), "main", None, Mock()))
        for n in range(50)
    ]
    await until(lambda: kube.read.await_count)
    await asyncio.wait_for(tails.read(pod("team", 99), "main", None, Mock()), 30)
    assert kube.read.await_count == TAILS_PER_NODE + 1
    for task in stuck:
        task.cancel()
