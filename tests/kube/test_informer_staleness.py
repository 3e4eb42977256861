"""An informer knows when its cache may be out of date."""

import asyncio
from types import SimpleNamespace

import pytest

from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube import informer, reflector
from kubepace.kube.client import PODS, ApiError

SOURCE = informer.WatchSpec(PODS, None, "", dict, lambda _: "")
BOOKMARK = {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}
END = None


class Script:
    """Stands in for the API server and the clock. Each list and watch waits to be answered."""

    def __init__(self):
        self.now, self.informers = 1000.0, informer.Informers(self, cluster_wide=True)
        self._answers, self._asked = asyncio.Queue(), asyncio.Event()

    async def pages(self, _path, _query):
        await self._next()
        yield {"metadata": {"resourceVersion": "1"}, "items": []}

    async def watch(self, _path, _query, _since):
        while event := await self._next():
            yield event

    async def _next(self):
        self._asked.set()
        if isinstance(answer := await self._answers.get(), Exception):
            raise answer
        return answer

    async def answer(self, answer, after=0):
        await self._asked.wait()
        self._asked.clear()
        self.now += after
        self._answers.put_nowait(answer)
        await self._asked.wait()
        return self.stale_reason()

    def stale_reason(self):
        return self.informers.stale_reason(SOURCE)


@pytest.fixture
async def script(monkeypatch):
    script, subscriber = Script(), Subscriber(lambda: None)
    for module in (informer, reflector):
        monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: script.now))
    assert script.stale_reason() == "pods are not watched"
    reading = asyncio.create_task(script.informers.read(subscriber, SOURCE, ""))
    await asyncio.sleep(0)
    assert script.stale_reason() == "still listing pods"
    assert await script.answer(END) is None
    await reading
    yield script
    subscriber.close()


async def test_watches_that_end_on_time_vouch_for_a_quiet_kind(script):
    for _ in range(3):
        assert await script.answer(END, after=20) is None


async def test_a_failed_watch_is_stale_until_the_next_one_answers(script):
    assert await script.answer(TransientError("reset")) == "cannot watch pods: reset"
    assert await script.answer(BOOKMARK) is None


async def test_a_relisting_is_stale_until_it_is_complete(script):
    assert "too old" in await script.answer(ApiError(410, "too old"))
    assert await script.answer(END) is None


async def test_what_a_frozen_process_finds_in_its_socket_is_not_taken_for_news(script):
    script.now += 120
    assert "silent" in script.stale_reason()
    assert "silent" in await script.answer(BOOKMARK)
    assert "silent" in await script.answer(END)
    assert await script.answer(BOOKMARK) is None


async def test_readers_are_woken_only_by_a_change_of_what_is_kept(script):
    def event(version, phase, kind="MODIFIED"):
        metadata = {"uid": "u", "resourceVersion": str(version)}
        return {"type": kind, "object": {"metadata": metadata, "phase": phase}}

    seen = []
    reader = Subscriber(lambda: seen.append(script.informers.peek(reader, SOURCE, "")[0]["phase"]))
    script.informers.peek(reader, SOURCE, "")
    for each in (event(2, "a"), event(2, "a"), event(3, "a"), event(4, "b")):
        await script.answer(each)
    await script.answer(event(5, "b", "DELETED"))
    reader.close()
    assert seen == ["a", "b", "b"]
