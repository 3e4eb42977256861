"""A namespace with a flood of Events neither delays nor displaces those of another."""

import asyncio
from unittest.mock import AsyncMock, Mock

from kubepace.api.resource import Reason
from kubepace.kube import events as module


async def posted(*namespaces):
    kube = Mock(create=AsyncMock())
    events = module.EventRecorder(kube)
    for number, namespace in enumerate(namespaces):
        subject = {"kind": "Pod", "namespace": namespace, "name": "a", "uid": "1"}
        events.post_once(subject, Reason("Odd", f"{namespace}{number}"), "", warning=False)
    running = asyncio.create_task(events.run())
    await events.flush()
    running.cancel()
    return [call.args[1]["message"] for call in kube.create.call_args_list]


async def test_namespaces_take_turns_and_each_keeps_its_order():
    assert await posted(*"aaaabb") == ["a0", "b4", "a1", "b5", "a2", "a3"]


async def test_when_too_many_wait_the_namespace_with_the_most_loses_its_newest(monkeypatch):
    monkeypatch.setattr(module, "MAX_WAITING", 3)
    assert await posted(*"aaaaab") == ["a0", "b5", "a1"]
    assert len(await posted(*"abcde")) == 3


async def test_an_event_does_not_wait_for_the_answers_to_earlier_ones():
    both_sent = asyncio.Barrier(2)
    events = module.EventRecorder(Mock(create=lambda *_: both_sent.wait()))
    for name in "ab":
        subject = {"kind": "Pod", "namespace": "team", "name": name, "uid": name}
        events.post_once(subject, Reason("Odd", ""), "", warning=False)
    running = asyncio.create_task(events.run())
    await asyncio.wait_for(events.flush(), 30)
    assert running.cancel()
