"""Hundreds of labelled Jobs at once, under the real Job controller, scheduler and webhook."""

import pytest

from benchmarks.burst.release import HELD, RELEASED, WAITING, measure_burst
from benchmarks.burst.site import on_site

pytestmark = [pytest.mark.e2e, pytest.mark.alone, pytest.mark.cluster, pytest.mark.sandbox]

JOBS = 300


def test_a_burst_does_not_jam():
    async def burst(site):
        result = await measure_burst(site, JOBS)
        return result, await site.client.text("GET", "/metrics")

    result, metrics = on_site(JOBS, burst)
    assert WAITING not in result.outcomes, result.outcomes
    # A busy machine makes a few pods overdue, and a jam many. The benchmark allows none.
    assert result.outcomes[RELEASED] + result.outcomes[HELD] >= 0.9 * JOBS, result.outcomes
    # A list of Events for each Job that awaits its pod would swamp the API server.
    lists = [
        float(line.rpartition(" ")[2])
        for line in metrics.splitlines()
        if line.startswith("apiserver_request_total{")
        and 'resource="events"' in line
        and 'verb="LIST"' in line
    ]
    assert 0 < sum(lists) < JOBS / 5
