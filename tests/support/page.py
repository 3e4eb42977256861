"""The status page on loopback, over resources that a test writes in place of a cluster's."""

import asyncio
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

from kubepace.api.settings import StatusPageSettings
from kubepace.api.units import format_time
from kubepace.powerpool.status_watch import WaitingPod
from kubepace.status.web import server
from kubepace.status.web.server import StatusPage, status_page
from kubepace.status.web.snapshot import Snapshot
from tests.support.savings_reports import a_month, listing

NOW = time.time()
PATHS = (
    "/",
    "/status/jobs",
    "/job/batch/settlement",
    "/job/batch/archive",
    "/status/plan",
    "/status/bandwidth",
    "/status/replicas",
    "/status/hosts",
    "/host/node3",
    "/status/requests",
    "/reports/",
)


def at(minutes):
    return format_time(NOW + 60 * minutes)


def condition(kind, status, reason, message=""):
    since = {"lastTransitionTime": at(-5)}
    return {"type": kind, "status": status, "reason": reason, "message": message} | since


def resource(name, spec, status, namespace="batch", said="It is as it should be"):
    meta = {"name": name, "namespace": namespace, "uid": f"{namespace}-{name}-{len(spec)}"}
    usual = {
        "observedGeneration": 1,
        "conditions": [condition("Ready", "True", "Steady", said)],
        "decisions": [{"at": at(-9), "reason": "Resized", "message": said}],
    }
    meta["creationTimestamp"] = at(-60)
    return {"metadata": meta, "spec": spec, "status": usual | status}


def job(name, done=0.52, due=60, said="Raised the CPU to 1.2, since it was behind", **status):
    sizes = (0.6, 0.6, 0.9, 0.8, 1.4, 1.2)
    usual = {
        "phase": "Running",
        "cpu": "1200m",
        "progress": done,
        "startedAt": at(-60),
        "deadlineAt": at(due),
        "predictedFinish": at(due - 6),
        "resizes": 4,
        "timeline": [[NOW - 3600 + 600 * n, cpu, done * n / 6] for n, cpu in enumerate(sizes)],
        "gain": {"coreHours": {"held": 1.0, "asWritten": 2.5}},
        "conditions": [condition("AtRisk", "False", "OnPlan")],
    }
    template = {"spec": {"containers": [{"name": "main", "image": "python"}]}}
    spec = {"deadline": "2h", "cpu": {"max": "2"}, "job": {"template": template}}
    return resource(name, spec, usual | status, said=said)


def job_at_risk(name, said="At cpu.max it ends 25m after its deadline", **status):
    advice = {"message": "raise cpu.max to 2.6, or move the deadline to 06:25", "cpuMax": "2600m"}
    risk = {
        "conditions": [condition("AtRisk", "True", "CpuMaxTooLow", said)],
        "predictedFinish": at(85),
        "advice": advice,
    }
    return job(name, 0.31, said=said, **risk | status)


def on(node, since, until=None):
    """One of `status.nodes`, with its times in minutes from now."""
    return {"name": node, "since": at(since)} | ({} if until is None else {"until": at(until)})


def held_job(name, start=90, due=240, said="No node that stays on has room for it yet", **status):
    """Like the operator's own, its forecast is for a start at once."""
    held = {
        "phase": "Pending",
        "hold": {"reason": "Held", "message": said, "latestStart": at(start), "pods": 1},
        "conditions": [
            condition("Ready", "True", "Held", said),
            condition("AtRisk", "False", "Ok"),
        ],
        "decisions": [{"at": at(-60), "reason": "Held", "message": said}],
    }
    body = job(name, due=due, said=said, **held | status)
    for field in ("cpu", "progress", "timeline", "gain", "resizes"):
        del body["status"][field]
    body["spec"]["start"] = "Planned"
    return body


def machine(name, states, said="It has been idle for 10m"):
    """`states` are an hour apart, and the last is the present one."""
    *history, present = (
        {"state": state, "since": at(60 * (n - len(states)))} for n, state in enumerate(states)
    )
    status = {
        "pool": "rack",
        "history": history,
        "boots": states.count("PoweringOn"),
        "cause": {"reason": "Idle", "message": said},
        "remembered": {"allocatable": {"cpu": 16000, "memory": 2**36}, "labels": {"zone": said}},
        "requested": {"cpu": 9500, "memory": 2**34} if states[-1] == "Used" else {},
    }
    return resource(name, {}, status | present, "", said)


def everything(name=str, **said):
    """One of each kind. `name` makes each name, and `said` replaces every message."""
    text = said.get("said")
    tiers = [{"rate": "10M", "price": 1}, {"rate": "100M", "price": 7}]
    group = {"name": name("mappers"), "rate": "100M", "load": "61M", "workers": 4, "cost": "120"}
    group |= {"phase": text or "shuffle", "scheduled": {"rate": "10M", "at": at(1)}}
    bill = {"groups": [group], "cost": "120", "topTierCost": "420.5", "startedAt": at(-60)}
    load = {"target": name("Deployment/shop"), "replicas": 3, "readyReplicas": 3, "cpuPercent": 58}
    saved = {"hoursOff": 41.5, "kwhSaved": 4.65, "waitingPods": 1}
    booked = {"phase": "Attended", "bookings": [{"node": name("node3"), "tasks": 2}]}
    ended = {"phase": "Succeeded", "finishedAt": at(-2), "progress": 1.0}
    ended["nodes"], here = [on(name("node2"), -60, -2)], {"nodes": [on(name("node1"), -60)]}
    advice = {"advice": {"message": text, "cpuMax": "2600m"}} if text else {}
    bodies = {
        "DeadlineJob": [
            job(name("backup"), progressLine=text or "52% copied", progressNote=text, **said),
            job(name("thumbnails"), 0.8, 20, **said, **here),
            job_at_risk(name("settlement"), **said, **advice, **here),
            held_job(name("archive"), **said),
            job(name("invoices"), 1.0, 4, **said, **ended),
        ],
        "BandwidthPool": [resource(name("shuffle"), {"tiers": tiers}, bill, **said)],
        "LoadScaler": [resource(name("shop"), {"replicas": {"min": 1, "max": 5}}, load, **said)],
        "PowerPool": [resource(name("rack"), {"watts": {"idle": 120}}, saved, "", **said)],
        "PowerNode": [
            machine(name("node1"), ["Idle", "Used", "Used", "Idle", "Used"], **said),
            machine(name("node2"), ["Used", "Idle", "PoweringOff", "Off"], **said),
            machine(name("node3"), ["Used", "Idle", "Off", "Off", "PoweringOn"], **said),
        ],
        "CapacityRequest": [resource(name("render"), {"pool": "rack", "count": 2}, booked, **said)],
    }
    pod = WaitingPod(NOW - 40, "batch", name("render-0"), text or "0/3 nodes are available")
    return Snapshot(bodies=bodies, pods=[pod], reports=listing(a_month(NOW, name)))


class FixedSource:
    def __init__(self, snapshot):
        self.snapshot = snapshot

    def change(self, **changes):
        self.snapshot = replace(self.snapshot, **changes)

    def show_jobs(self, jobs):
        self.change(bodies=self.snapshot.bodies | {"DeadlineJob": jobs})

    async def read(self):
        return self.snapshot


def free_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        return held.getsockname()[1]


@contextmanager
def serving_page(source, port=None, **settings):
    """Yields its address. It runs in a thread, since Playwright has the main one's event loop."""
    settings = StatusPageSettings(port=port or free_port(), **settings)
    started, stop = threading.Event(), threading.Event()

    async def serve():
        async with status_page(settings, StatusPage(source)):
            started.set()
            await asyncio.to_thread(stop.wait)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    # The resources are written for NOW, which may be long past when a test's turn comes.
    clock = SimpleNamespace(time=lambda: NOW, monotonic=time.monotonic)
    thread.start()
    try:
        assert started.wait(10), "the page did not start"
        with patch.object(server, "time", clock):
            yield f"http://127.0.0.1:{settings.port}"
    finally:
        stop.set()
        thread.join(10)
