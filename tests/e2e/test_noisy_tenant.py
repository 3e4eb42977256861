"""One namespace does its worst, all at once, while a job in another depends on the operator."""

import json
import socket
from contextlib import ExitStack

import pytest
import requests

from tests.e2e.faults.scenarios import jobs
from tests.support.adoption import paced_job, paced_pod, post
from tests.support.manifests import capped, deadline_job, job_spec, pod_spec, shell, sleeper
from tests.support.operator import Operator
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.e2e, pytest.mark.alone]

PORT = 18080
NOWHERE = {"nodeSelector": {"no": "where"}}
FRACTIONS = """
line=$(for n in $(seq 240); do printf ' 1/2'; done)
while :; do seq 500 | sed "s/$/$line/"; sleep 5; done
"""


def send(space, plural, body, value):
    """Puts JSON text in place of the string "VALUE", since Python cannot write so deep a value."""
    text = json.dumps(body).replace('"VALUE"', value)
    headers = {"Content-Type": "application/json"}
    reply = space.api.request("POST", plural, space.name, data=text, headers=headers)
    assert reply.status_code in (201, 400, 413, 422), reply.text[:500]


def odd_objects(space):
    odd = job_spec(sleeper()) | {"x": "VALUE"}
    send(space, "deadlinejobs", deadline_job("deep", job=odd), "[" * 1100 + "]" * 1100)
    megabyte = "[" + ",".join(["[" * 50 + "]" * 50] * 10_000) + "]"
    for n in range(12):
        send(space, "deadlinejobs", deadline_job(f"big-{n}", job=odd, suspend=True), megabyte)
    huge = sleeper(resources={"requests": {"cpu": "1e102"}})
    post(space, "pods", paced_pod("huge", pod_spec(huge)))
    nested = paced_pod("nested", pod_spec(sleeper(), **NOWHERE))
    entry = {"manager": "x", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1"}
    nested["metadata"]["managedFields"] = [entry | {"fieldsV1": "VALUE"}]
    send(space, "pods", nested, '{"f:a":' * 1100 + "{}" + "}" * 1100)


def many_objects(space):
    chatty = job_spec(shell(FRACTIONS, resources=capped("30m")), parallelism=6)
    post(space, "jobs", paced_job("chatty", chatty, cpu_max="30m", progress="log"))
    wide = job_spec(sleeper(resources=capped("10m")), pod=NOWHERE, parallelism=1000)
    post(space, "jobs", paced_job("wide", wide | {"completions": 1000}, progress="log"))
    for n in range(200):
        post(space, "jobs", paced_job(f"many-{n}", job_spec(sleeper(), suspend=True)))


def test_a_paced_job_in_another_namespace_is_on_time(cluster, api, python_image, tmp_path):
    with ExitStack() as cleanup:
        victim, noisy = Space(api), Space(api)
        settings = {"monitoring": {"address": "127.0.0.1", "port": PORT}}
        served = ("-n", victim.name, "-n", noisy.name)
        operator = victim.operator = Operator(cluster, tmp_path, *served, settings=settings)
        for undo in (victim.remove, noisy.remove, operator.stop):
            cleanup.callback(undo)
        operator.start()
        pod = jobs.start_paced(victim)

        odd_objects(noisy)
        many_objects(noisy)
        for n in range(512):
            source = (f"127.0.0.{2 + n % 4}", 0)
            cleanup.enter_context(socket.create_connection(("127.0.0.1", PORT), 30, source))
        wait_for(lambda: noisy.find("jobs", "wide")["status"].get("active") == 1000, "pods", 240)
        jobs.hurry(victim)

        jobs.assert_on_time_in(victim, pod)
        assert requests.get(f"http://127.0.0.1:{PORT}/healthz", timeout=5).ok
        assert operator.log.count("Leading") == 1
        assert "Traceback" not in operator.log, operator.log[-4000:]
