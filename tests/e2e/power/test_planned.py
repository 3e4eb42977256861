"""A pool and the planner together, with the real scheduler."""

import pytest

from tests.e2e.power.scenarios import planned

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

SCENARIOS = [
    planned.a_machine_sleeps_until_a_held_job_needs_it,
    planned.a_steered_pod_gets_past_the_idle_taint,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_planned(outcomes, scenario):
    outcomes[scenario].result()
