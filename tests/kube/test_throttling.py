"""The client and its watches, against a server that is busy, hangs up or has very large lists."""

import asyncio
import json
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import aiohttp
import pytest

from kubepace.app.kopf_session import KopfSession
from kubepace.app.operator import patiently
from kubepace.common.subscriptions import Subscriber
from kubepace.kube import client
from kubepace.kube.auth import Credentials
from kubepace.kube.client import PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers, WatchSpec
from tests.support.api_proxy import write_kubeconfig
from tests.support.loopback import Answer, serving
from tests.support.waiting import until

EMPTY = {"kind": "PodList", "metadata": {"resourceVersion": "1"}, "items": []}
BOOKMARK = b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "2"}}}\n'


def busy(seconds):
    return Answer({"message": "busy"}, 429, {"Retry-After": str(seconds)})


@pytest.fixture
async def world(tmp_path, monkeypatch):
    """Notes the pauses that are asked for, and sits out none of them."""
    pauses, sleep = [], asyncio.sleep

    async def note(seconds):
        pauses.append(seconds)
        await sleep(0)

    for module in (client.__name__, patiently.__module__, KopfSession.__module__):
        monkeypatch.setattr(f"{module}.asyncio", SimpleNamespace(sleep=note))
    with serving(lambda _: Answer(EMPTY)) as server:
        kube = KubeClient(await Credentials.load(write_kubeconfig(tmp_path / "config", server.url)))
        yield SimpleNamespace(server=server, kube=kube, pauses=pauses)
        await kube.close()


def answer_in_turn(world, *answers):
    waiting = list(answers)
    world.server.answer = lambda _: waiting.pop(0)


async def test_a_call_is_repeated_after_the_time_that_the_server_names(world):
    answer_in_turn(world, busy(1), busy(3), Answer(EMPTY))
    assert await world.kube.create(PODS.path("a"), {}) == EMPTY
    assert world.pauses == [1, 3]


async def test_a_refused_eviction_is_an_answer(world):
    answer_in_turn(world, busy(1))
    with pytest.raises(ApiError, match="busy"):
        await world.kube.create(PODS.path("a", "b", "eviction"), {})


async def test_the_start_waits_for_a_busy_server(world):
    answer_in_turn(world, busy(30), busy(40), Answer(EMPTY))
    await patiently(lambda: world.kube.get(PODS.path()))
    assert world.pauses == [30, 40]


@pytest.mark.parametrize("sent", [b"", BOOKMARK])
async def test_a_watch_that_ends_at_once_vouches_for_nothing(world, sent):
    world.server.answer = lambda request: Answer(sent if "watch=" in request.target else EMPTY)
    informers, reader = Informers(world.kube, cluster_wide=True), Subscriber(lambda: None)
    source = WatchSpec(PODS, None, "", dict, lambda _: "")
    await informers.read(reader, source, "")
    await until(lambda: "ended early" in (informers.stale_reason(source) or ""))
    reader.close()


async def test_kopf_gets_its_failures_after_growing_pauses(world):
    failures = []
    session = KopfSession(
        world.kube, lambda error, _: failures.append(str(error)), lambda *_: False
    )
    url = world.server.url + PODS.path()
    world.server.answer = lambda _: Answer(b"")
    for _ in range(7):
        response = await session.request("get", f"{url}?watch=true&resourceVersion=1")
        assert [line async for line in response.content.iter_chunked(1)] == []
    assert failures == ["the watch was ended early"] * 7
    assert world.pauses[0] <= client.RETRY.first < client.RETRY.longest / 2 <= world.pauses[-1]

    answer_in_turn(world, busy(30))
    with pytest.raises(aiohttp.ClientConnectionError):
        await (await session.request("get", f"{url}?limit=500")).json()
    assert world.pauses[-1] == 30
    await session.close()


async def test_kopf_is_spared_the_changes_of_cached_objects(world, monkeypatch):
    def take(plural, body):
        meta = body["metadata"]
        if meta["uid"] != "new":
            taken.append((plural, meta["resourceVersion"]))
        return meta["uid"] != "new"

    monkeypatch.setattr(client, "SHORTEST_WATCH", 0)
    sent = "MODIFIED old, MODIFIED new, DELETED back, ADDED back, MODIFIED back, MODIFIED old"
    events = [
        {"type": kind, "object": {"metadata": {"uid": uid, "resourceVersion": str(version)}}}
        for version, (kind, uid) in enumerate(map(str.split, sent.split(", ")))
    ]
    answer_in_turn(world, Answer("".join(f"{json.dumps(each)}\n" for each in events).encode()))
    taken, session = [], KopfSession(world.kube, lambda *_: None, take)
    url = f"{world.server.url}{PODS.path()}?watch=true&resourceVersion=1"
    response = await session.request("get", url)
    *passed, last = [json.loads(line) async for line in response.content.iter_chunked(1)]
    await session.close()
    assert (taken, passed) == ([("pods", "0"), ("pods", "5")], events[1:5])
    assert last == {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "5"}}}


async def test_large_objects_are_listed_in_small_pages(world, monkeypatch):
    monkeypatch.setattr(client, "MAX_PAGE_BYTES", 10_000)
    items = [{"name": number, "filler": "x" * 1000} for number in range(100)]

    def answer(request):
        query = parse_qs(urlsplit(request.target).query)
        start = int(query.get("continue", [0])[0])
        end = start + int(query["limit"][0])
        more = {"continue": str(end)} if end < len(items) else {}
        return Answer({"kind": "PodList", "metadata": more, "items": items[start:end]})

    world.server.answer = answer
    pages = [page["items"] async for page in world.kube.pages(PODS.path())]
    assert [item for page in pages for item in page] == items
    assert max(map(len, pages)) < 10
    assert len(world.server.requests) == len(pages) + 2
