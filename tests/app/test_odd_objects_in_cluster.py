"""Odd objects that the real API server admits, in the same watches as healthy ones."""

import json
import random
import re
import subprocess
import sys

import pytest

from kubepace.api.base import API_VERSION
from tests.support.adoption import SMALL, paced_job, paced_pod, post, wait_adopter, wait_told
from tests.support.api_proxy import api_proxy
from tests.support.manifests import deadline_job, job_spec, pod_spec, sleeper
from tests.support.pools import bandwidth_pool, group
from tests.support.scalers import load_scaler
from tests.support.waiting import wait_for

JSON = {"Content-Type": "application/json"}
RAW = "<raw>"
DEEP_LIST, DEEP_MAP = "[" * 1100 + "]" * 1100, '{"f:a":' * 1100 + "{}" + "}" * 1100
WIDE = "[" + ",".join(["[" * 50 + "]" * 50] * 1100) + "]"
VERSIONS = {"jobs": "batch/v1", "horizontalpodautoscalers": "autoscaling/v2"}
MANAGER = {"manager": "x", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": RAW}


def send(space, plural, body, raw=""):
    data = json.dumps(body).replace(f'"{RAW}"', raw)
    reply = space.api.request("POST", plural, space.name, data=data, headers=JSON)
    assert reply.ok, reply.text[:500]


def unscheduled(cpu):
    return pod_spec(sleeper(resources={"requests": {"cpu": cpu}}), nodeSelector={"no": "where"})


def suspended_job(name):
    return paced_job(name, job_spec(sleeper(resources=SMALL), suspend=True))


def require_served(space, name):
    space.submit(name, suspend=True)
    space.wait_status(name, lambda status: "phase" in status)
    for plural, body in (
        ("pods", paced_pod(name, unscheduled("10m"))),
        ("jobs", suspended_job(name)),
    ):
        wait_adopter(space, post(space, plural, body), lambda job: "phase" in job.get("status", {}))


@pytest.mark.e2e
def test_each_odd_object_is_told_and_its_neighbours_are_served(space, cluster):
    for name, raw in ("deep", DEEP_LIST), ("wide", WIDE):
        send(space, "deadlinejobs", deadline_job(name, job={"x": RAW}), raw)
    huge = post(space, "pods", paced_pod("huge", unscheduled("1e102")))
    managed = paced_pod("managed", unscheduled("10m"))
    managed["metadata"]["managedFields"] = [MANAGER | {"apiVersion": "v1"}]
    send(space, "pods", managed, DEEP_MAP)

    require_served(space, "by-a-watch")
    space.operator.stop()
    space.operator.start()
    require_served(space, "after-a-list")

    assert "1e102" in wait_told(space, huge, "Unreadable")["message"]
    command = [sys.executable, "-m", "kubepace", "status", "-n", space.name, "-o", "json"]
    shown = subprocess.run(command, env=cluster.env, capture_output=True, check=True).stdout
    ready = {
        job["metadata"]["name"]: each["message"]
        for job in json.loads(shown)["items"]
        for each in job.get("status", {}).get("conditions", ())
        if each["type"] == "Ready"
    }
    assert ready["deep"] == "spec.job: not read, since it is nested more than 64 levels deep"
    assert ready["wide"] == "spec.job: not read, since it has too many values"
    assert any("managed" in name for name in ready)


def odd_objects(draw, name):
    """One of each kind that a tenant can create and the operator watches."""
    cpu = draw.choice(["1e102", "1e-200", "9" * 40, "1n", "8E"])
    text = draw.choice(["", "\x00\x1b[2J", "9" * 5000, "1e999", "nan", "[" * 2000, "٣h", "-1s"])
    note = draw.choice(["deadline", "cpu_max", "cpu_seconds", "size", "time_zone", "reserve"])
    free = draw.choice([{"x": json.loads("[" * 200 + "]" * 200)}, {"template": text}, {"": 1e308}])
    template = {"template": {"spec": unscheduled(cpu)}}
    pod = paced_pod(name, unscheduled(cpu), **{note: text})
    pod["metadata"]["labels"]["app"] = name
    yield "pods", pod
    yield "jobs", paced_job(name, template | {"suspend": True}, **{note: text})
    yield "deadlinejobs", deadline_job(f"{name}-free", job=free)
    yield "deadlinejobs", deadline_job(f"{name}-template", job=template)
    yield "deadlinejobs", deadline_job(f"{name}-ref", podRef={"name": name})
    chronos = {"connection": "none", "definition": free}
    yield "deadlinejobs", deadline_job(f"{name}-chronos", chronos=chronos)
    limits = [{"type": "PersistentVolumeClaim", "max": {"storage": cpu}}]
    yield "limitranges", {"metadata": {"name": name}, "spec": {"limits": limits}}
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    scaling = {"scaleTargetRef": target, "maxReplicas": 2**31 - 1}
    yield "horizontalpodautoscalers", {"metadata": {"name": name}, "spec": scaling}
    most = {"max": draw.choice([1, 1000])}
    yield "loadscalers", load_scaler(name, replicas=most)
    yield "bandwidthpools", bandwidth_pool(name, groups=[group(name)])
    history = {"apiVersion": API_VERSION, "kind": "WorkHistory", "metadata": {"name": name}}
    yield "workhistories", history | {"spec": {"key": name}}


@pytest.mark.e2e
def test_seeded_odd_objects_of_every_kind_hurt_no_other(open_space):
    with open_space() as space:
        for seed in range(8):
            draw = random.Random(seed)
            for plural, body in odd_objects(draw, f"odd-{seed}"):
                version = {"apiVersion": body.get("apiVersion", VERSIONS.get(plural, "v1"))}
                body["metadata"]["managedFields"] = [MANAGER | version]
                send(space, plural, body, draw.choice([DEEP_MAP, "{}"]))
            require_served(space, f"healthy-{seed}")
        for seed in range(8):
            for name in ("free", "template", "ref", "chronos"):
                wait_explained(space, f"odd-{seed}-{name}")


def wait_explained(space, name):
    """Asks for a table, since the object itself may be too deep for this test to decode."""
    table = {"Accept": "application/json;as=Table;g=meta.k8s.io;v=v1"}
    options = {"headers": table, "params": {"includeObject": "None"}}

    def reason():
        return space.api.call("GET", "deadlinejobs", space.name, name, **options)["rows"][0][
            "cells"
        ][7]

    wait_for(reason, f"a condition on {name}", explain=lambda: space.operator.log[-3000:])


def test_adoption_lists_no_deadline_jobs_for_each_job(api, open_space, tmp_path):
    with api_proxy(api, tmp_path) as proxy, open_space(env=proxy.env) as space:

        def lists_after_adopting(*names):
            for job in [post(space, "jobs", suspended_job(name)) for name in names]:
                wait_adopter(space, job, lambda each: "phase" in each.get("status", {}))
            targets = (each.target for each in proxy.requests if each.method == "GET")
            others = re.compile(r"deadlinejobs\?(?!.*(watch=|metadata\.name))")
            return sum(bool(others.search(each)) for each in targets)

        assert lists_after_adopting("first") == lists_after_adopting(*"abcdefgh")
