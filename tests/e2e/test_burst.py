"""Hundreds of labelled Jobs at once, under the real Job controller, scheduler and webhook."""

import pytest

from benchmarks.burst.release import HELD, RELEASED, measure_burst
from benchmarks.burst.site import on_site

pytestmark = [pytest.mark.e2e, pytest.mark.alone, pytest.mark.cluster, pytest.mark.sandbox]

JOBS = 300


def test_every_pod_of_a_burst_follows_a_plan():
    async def burst(site):
        result = await measure_burst(site, JOBS)
        return result, await site.client.text("GET", "/metrics")

    result, metrics = on_site(JOBS, burst)
    assert result.outcomes.keys() <= {RELEASED, HELD}, result.outcomes
    assert result.outcomes[RELEASED] >= JOBS / 2
    # A list of Events for each Job that awaits its pod would swamp the API server.
    lists = [
        float(line.rpartition(" ")[2])
        for line in metrics.splitlines()
        if line.startswith("apiserver_request_total{")
        and 'resource="events"' in line
        and 'verb="LIST"' in line
    ]
    assert 0 < sum(lists) < JOBS / 5
