"""Faults that strike the cluster, so that each needs one of its own."""

from contextlib import ExitStack

import pytest

from kubepace.sandbox import throwaway_cluster
from tests.e2e.faults.scenarios import outages
from tests.support.fixtures import install_crds

pytestmark = [pytest.mark.e2e, pytest.mark.sandbox]


@pytest.fixture(scope="module")
def site_for():
    with ExitStack() as cleanup:

        def start():
            cluster = cleanup.enter_context(throwaway_cluster(nodes=2))
            cluster.load_python_image()
            return cluster, install_crds(cluster)

        yield start


@pytest.mark.parametrize("scenario", [outages.api_server_down, outages.node_cut])
def test_jobs_survive(outcomes, scenario):
    log = outcomes[scenario].result()
    assert "Traceback" not in log, log
