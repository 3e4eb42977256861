"""On a full node, a job that is behind gets its neighbour's CPU before a queued pod can take it."""

from contextlib import ExitStack

import pytest

from kubepace.api.units import format_cpu
from tests.support.manifests import capped, job_spec, pod_spec, sleeper, worker
from tests.support.operator import Operator
from tests.support.paced import assert_on_time_in_one_pod
from tests.support.space import Space, held_cpu

pytestmark = pytest.mark.e2e


@pytest.fixture
def spaces(cluster, api, tmp_path):
    """Two namespaces, and one operator that serves both."""
    with ExitStack() as cleanup:
        team, other = Space(api), Space(api)
        operator = Operator(cluster, tmp_path, "-n", team.name, "-n", other.name)
        for space in (team, other):
            space.operator = operator
            cleanup.callback(space.remove)
        cleanup.callback(operator.stop)
        operator.start()
        yield team, other
    assert "Traceback" not in operator.log, operator.log


def submit(space, name, deadline, estimate, work, most):
    space.submit(
        name,
        deadline=f"{deadline}s",
        reserve=0,
        cpu={"max": most, "min": "20m", "limit": "Follow"},
        work={"cpuSeconds": estimate},
        progress={"log": {}},
        job=job_spec(worker(work, resources=capped("100m"))),
    )


def occupy(space, name, cpu):
    resources = {"requests": {"cpu": format_cpu(cpu)}}
    space.create("pods", name, spec=pod_spec(sleeper(resources=resources)))


def decided(status, reason):
    return [each["message"] for each in status.get("decisions", ()) if each["reason"] == reason]


def test_a_full_nodes_cpu_is_divided_within_a_namespace(spaces, python_image, free_cpu):
    team, other = spaces
    # The twin in the other namespace competes for whatever is freed.
    # With the node full, the three burn no more than their first sizes: about 0.8 cores.
    submit(team, "ahead", 170, estimate=102, work=62, most="1500m")
    for space, name in ((team, "behind"), (other, "twin")):
        submit(space, name, 110, estimate=5.5, work=12, most="220m")
    ahead_had = held_cpu(team.wait_cpu("ahead"))
    behind_had = held_cpu(team.wait_cpu("behind"))
    other.wait_cpu("twin")
    occupy(other, "filler", free_cpu())
    other.wait("twin", lambda: held_cpu(other.find("pods", "filler")), "the filler")
    occupy(other, "queued", 0.02)

    team.wait("behind", lambda: held_cpu(team.pods("behind")[0]) > behind_had, "a raise", 80)
    assert held_cpu(team.pods("ahead")[0]) < ahead_had
    assert "nodeName" not in other.find("pods", "queued")["spec"]
    team.wait_status("ahead", lambda status: decided(status, "Sharing"))
    team.operator.kill()
    team.operator.start()

    for name in ("behind", "ahead"):
        team.wait_finished(name, 150)
        assert_on_time_in_one_pod(team, name)
