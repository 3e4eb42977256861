"""Plays the chosen scenarios of a module side by side, since they mostly wait."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.faults.stage import play

pytest.register_assert_rewrite("tests.e2e.faults.scenarios")


@pytest.fixture(scope="module")
def outcomes(request, site_for, tmp_path_factory):
    """A future for each scenario. The module's `site_for` gives it a cluster and a client."""
    chosen = [
        item.callspec.params["scenario"]
        for item in request.session.items
        if item.module is request.module
    ]
    sites = {scenario: site_for() for scenario in chosen}
    with ThreadPoolExecutor(len(chosen)) as pool:
        yield {
            scenario: pool.submit(play, scenario, *site, tmp_path_factory.mktemp(scenario.__name__))
            for scenario, site in sites.items()
        }
