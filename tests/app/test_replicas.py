"""Several operators: replicas that take turns, and instances that split the cluster."""

import json
from contextlib import ExitStack

import pytest

from tests.support.api_proxy import api_proxy
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space


@pytest.fixture
def start(cluster, api, tmp_path_factory):
    """Starts operators on one namespace, each behind a proxy that records what it sends."""
    with ExitStack() as stack:

        def started(*arguments):
            folder = tmp_path_factory.mktemp("replica")
            proxy = stack.enter_context(api_proxy(api, folder))
            operator = Operator(
                cluster, folder, "-n", started.space.name, *arguments, env=proxy.env
            )
            stack.callback(operator.start().stop)
            operator.requests = proxy.requests
            return operator

        started.space = Space(api)
        stack.callback(started.space.remove)
        yield started


def wrote_about(operator, name):
    writes = (each for each in operator.requests if each.method != "GET")
    # A SavingsReport names the jobs that other operators have counted in it too.
    return any(name in f"{w.path} {w.body}" for w in writes if "/savingsreports" not in w.path)


def run_to_its_end(space, name, **labels):
    job = deadline_job(name, cpu={"max": "50m"}, job=job_spec(sleeper(1)))
    job["metadata"]["labels"] = labels
    space.api.call("POST", "deadlinejobs", space.name, json=job)
    assert space.wait_finished(name)["phase"] == "Succeeded"


def test_only_the_leader_writes_and_a_clean_stop_hands_over(start):
    leader, standby = start(), start()
    run_to_its_end(start.space, "job-one")
    assert leader.stop() == 0
    released = [each for each in leader.requests if each.method == "PUT"][-1]
    assert "holderIdentity" not in json.loads(released.body)["spec"]
    run_to_its_end(start.space, "job-two")
    assert [wrote_about(each, "job-one") for each in (leader, standby)] == [True, False]
    assert wrote_about(standby, "job-two")


@pytest.mark.e2e
def test_instances_with_other_selectors_both_lead_and_never_touch_the_same_job(start):
    instances = start("-l", "shard=a"), start("-l", "shard!=a")
    run_to_its_end(start.space, "inside", shard="a")
    run_to_its_end(start.space, "outside")
    assert [wrote_about(each, "inside") for each in instances] == [True, False]
    assert [wrote_about(each, "outside") for each in instances] == [False, True]
