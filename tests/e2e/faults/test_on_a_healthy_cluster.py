"""Faults that strike one operator, by a signal or through a proxy."""

import pytest

from tests.e2e.faults.scenarios import kubelets, leaders, storms, watches

pytestmark = pytest.mark.e2e

SCENARIOS = [
    leaders.leader_killed,
    leaders.leader_frozen,
    watches.watches_go_silent,
    watches.deletions_in_a_gap,
    storms.storm_of_429,
    storms.storm_of_409,
    kubelets.kubelet_unreachable,
]


@pytest.fixture(scope="module")
def site_for(cluster, api, python_image):
    return lambda: (cluster, api)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_jobs_survive(outcomes, scenario):
    log = outcomes[scenario].result()
    assert "Traceback" not in log, log
