"""A reflector lists again only when it must, and tells its store what has gone."""

from unittest.mock import Mock

import pytest

from kubepace.common.backoff import Backoff
from kubepace.common.errors import TransientError
from kubepace.kube import client
from kubepace.kube.client import ApiError
from kubepace.kube.reflector import Reflector


class EndOfScriptError(Exception):
    pass


def pod(uid, version):
    return {"metadata": {"uid": uid, "resourceVersion": version}}


class Script:
    """Stands in for the API server, whose watches each do one step, and for the store."""

    def __init__(self, *steps):
        self._steps, self.log = [*steps, EndOfScriptError()], []

    async def pages(self, _path, _query):
        yield {"metadata": {"resourceVersion": "5"}, "items": [pod("a", "1")]}

    async def watch(self, _path, _query, since):
        self.log.append(f"watch from {since}")
        if isinstance(step := self._steps.pop(0), Exception):
            raise step
        yield step

    def put(self, item, *, deleted):
        self.log.append(f"{'delete' if deleted else 'put'} {item['metadata']['uid']}")

    def retain(self, uids, version):
        self.log.append(f"retain {sorted(uids)} at {version}")


LIST = ["put a", "retain ['a'] at 5", "watch from 5"]
DELETION = {"type": "DELETED", "object": pod("a", "6")}


@pytest.mark.parametrize(
    ("step", "always_relist", "then"),
    [
        (DELETION, False, ["delete a", "watch from 6"]),
        (TransientError("reset"), False, ["reset", "watch from 5"]),
        (TransientError("reset"), True, ["reset", *LIST]),
        (ApiError(429, "busy"), True, ["busy", "watch from 5"]),
        (ApiError(410, "too old"), False, ["too old", *LIST]),
        ({"status": "ok"}, False, ["the answer is not that of a Kubernetes API server", *LIST]),
    ],
)
async def test_what_follows_a_watch(monkeypatch, step, always_relist, then):
    monkeypatch.setattr(client, "RETRY", Backoff(0, 0))
    script = Script(step)
    with pytest.raises(EndOfScriptError):
        await Reflector(script, "/pods", {}, script).run(
            lambda error: script.log.append(str(error)), always_relist=always_relist
        )
    assert script.log == LIST + then


async def test_an_informer_logs_a_bug_in_its_store(monkeypatch, caplog):
    monkeypatch.setattr(client, "RETRY", Backoff(0, 0))
    script, store = Script(), Mock(put=Mock(side_effect=KeyError("a bug")))
    on_error = Mock(side_effect=EndOfScriptError)
    with pytest.raises(EndOfScriptError):
        await Reflector(script, "/pods", {}, store).run(on_error, catch_all=True)
    assert [each.levelname for each in caplog.records if each.exc_info] == ["ERROR"]
    assert "KeyError: 'a bug'" in caplog.text
