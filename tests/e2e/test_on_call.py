"""With every kind running, the views lead to the job at risk, and their advice saves it."""

import shlex
import subprocess
import sys
from contextlib import contextmanager

import pytest
import requests

from kubepace.status.summary import SHOWN_KINDS
from tests.support.agent import Agent
from tests.support.manifests import capped, job_spec, worker
from tests.support.pools import Pool, start_pod
from tests.support.rack import HOSTNAME, open_rack
from tests.support.scalers import SOME, Scaler, Web
from tests.support.space import condition
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]

PAGE = "http://127.0.0.1:8090"
ON_NODE1 = {"nodeSelector": {HOSTNAME: "node1"}}


def reporting(cpu_seconds):
    return job_spec(worker(cpu_seconds, resources=capped("100m", memory="64Mi")), pod=ON_NODE1)


@contextmanager
def every_kind(folder):
    with open_rack(folder, settings={"statusPage": {}}) as rack:
        with rack.cluster.host_network():
            rack.cluster.load_python_image()
        space = rack.space
        with Agent(rack.cluster, folder, "node1"):
            start_pod(space, "uploader", "uploads", **ON_NODE1)
            Pool(space, "uploads")
            Web(space, "web", load=SOME)
            Scaler(space, "web")
            rack.create_pool(idleAfter="20s")
            rack.request("rehearsal", resources={"cpu": "100m"}, holdFor="10s")
            told = {"progress": {"log": {}}, "cpu": {"max": "200m"}}
            space.submit(
                "thumbnails",
                job=reporting(5),
                work={"historyKey": "thumbnails"},
                deadline="90s",
                **told,
            )
            yield rack


def kubepace(rack, *arguments):
    command = [sys.executable, "-m", "kubepace", *arguments, "-n", rack.space.name]
    done = subprocess.run(command, env=rack.cluster.env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_printed_advice_makes_a_job_at_risk_finish_on_time(tmp_path):
    with every_kind(tmp_path) as rack:
        space = rack.space
        # At its cpu.max it would take 240 s.
        spec = {"deadline": "170s", "cpu": {"max": "200m"}, "progress": {"log": {}}}
        space.submit("encode", job=reporting(48), **spec)
        space.wait_condition("encode", "AtRisk", "CpuMaxTooLow", timeout=90)

        wait_for(
            lambda: "Raise spec.cpu.max to" in requests.get(PAGE, timeout=20).text, "the advice"
        )
        listing = kubepace(rack, "status")
        assert "encode" in listing.splitlines()[1], listing
        detail = kubepace(rack, "status", "encode")
        [command] = [line for line in detail.splitlines() if "kubectl" in line and '"max"' in line]
        rack.cluster.kubectl(*shlex.split(command)[1:])

        status = space.wait_finished("encode", timeout=170)
        assert condition(status, "DeadlineMet")["reason"] == "OnTime", space.explain("encode")
        assert len({point[1] for point in status["timeline"]}) > 2
        listing = kubepace(rack, "status").lower()
        assert [kind.name for kind in SHOWN_KINDS if kind.name.lower() not in listing] == []
        assert "node2" in requests.get(f"{PAGE}/reports/", timeout=20).text
