"""Watches that say nothing more, or that cannot be resumed."""

import json
import threading
import time

from tests.e2e.faults.scenarios import jobs
from tests.support.api_proxy import api_server
from tests.support.loopback import Answer
from tests.support.space import condition
from tests.support.waiting import wait_for

KINDS = {"deadlinejobs", "jobs", "pods"}
EXPIRED = {
    "type": "ERROR",
    "object": {"kind": "Status", "code": 410, "reason": "Expired", "message": "too old"},
}


def kind_of(request):
    return request.path.rpartition("/")[2]


def is_watch(request):
    return "watch=true" in request.target and kind_of(request) in KINDS


class Silence:
    """Once begun, one watch of each kind stays open and passes nothing, not even its end."""

    def __init__(self, api):
        self._real, self.begun, self.over = api_server(api), False, threading.Event()
        self.silenced = set()

    def __call__(self, request):
        if not is_watch(request):
            return None
        answer = self._real(request)
        return Answer(self._relay(kind_of(request), answer.chunks()), answer.status)

    def _relay(self, kind, chunks):
        while True:
            chunk = next(chunks, None)
            if self.begun and kind not in self.silenced:
                self.silenced.add(kind)
                self.over.wait()
                return
            if chunk is None:
                return
            yield chunk


class Gap:
    """Once begun, watches pass nothing. When it is over, the next of each kind gets a 410."""

    def __init__(self, api):
        self._real, self.begun, self.over = api_server(api), False, threading.Event()
        self.expired, self.relisted = set(), set()

    def __call__(self, request):
        kind = kind_of(request)
        if not is_watch(request):
            if request.method == "GET" and kind in self.expired:
                self.relisted.add(kind)
            return None
        if self.begun and kind not in self.expired:
            self.over.wait()
            self.expired.add(kind)
            return Answer(json.dumps(EXPIRED).encode() + b"\n")
        answer = self._real(request)
        return Answer(self._relay(kind, answer.chunks()), answer.status)

    def _relay(self, kind, chunks):
        for chunk in chunks:
            if self.begun and kind not in self.expired:
                return
            yield chunk


def start_behind(stage, fault):
    proxy = stage.proxy(fault)
    stage.cleanup.callback(fault.over.set)
    stage.operator(proxy.env)
    return proxy


def watches_go_silent(stage):
    space, silence = stage.space, Silence(stage.api)
    start_behind(stage, silence)
    pod = jobs.start_paced(space)

    silence.begun = True
    jobs.hurry(space, 110)
    jobs.submit_sleeper(space, "newcomer", 1)
    jobs.wait_raised(space, timeout=45)

    jobs.assert_on_time_in(space, pod)
    jobs.assert_ran_once(space, "newcomer")
    assert silence.silenced == KINDS


def deletions_in_a_gap(stage):
    space, gap = stage.space, Gap(stage.api)
    proxy = start_behind(stage, gap)
    for name in ("withdrawn", "bereft"):
        jobs.submit_sleeper(space, name)
    pod = jobs.start_paced(space)
    for name in ("withdrawn", "bereft"):
        space.wait_status(name, lambda status: status.get("phase") == "Running")

    gap.begun, sent = True, len(proxy.requests)
    space.delete("deadlinejobs", "withdrawn")
    space.delete("jobs", space.jobs("bereft")[0]["metadata"]["name"])
    space.delete("pods", pod["metadata"]["name"])
    wait_for(lambda: not space.find("pods", pod["metadata"]["name"]), "the pod to go")
    jobs.hurry(space, 110)
    gap.over.set()
    space.wait(jobs.NAME, lambda: gap.relisted == KINDS, "a new list of each kind")

    ended = space.wait_finished("bereft")
    assert (ended["phase"], condition(ended, "Stalled")["reason"]) == ("Failed", "JobDeleted")
    jobs.assert_on_time_in_a_replacement(space, pod)
    assert not [r for r in proxy.requests[sent:] if r.method == "POST" and kind_of(r) == "jobs"]
    assert len(space.items("jobs")) == 1

    # A resource that was still remembered would be looked at again within this time.
    sent = len(proxy.requests)
    time.sleep(16)
    assert not [each.path for each in proxy.requests[sent:] if "withdrawn" in each.path]
