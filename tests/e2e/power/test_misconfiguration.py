"""Bad input, and the machines that must never be stopped."""

import pytest

from tests.e2e.power.scenarios import misconfiguration

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

SCENARIOS = [
    misconfiguration.listed_by_two_pools,
    misconfiguration.drivers_fail,
    misconfiguration.secret_is_not_marked,
    misconfiguration.some_are_never_stopped,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_misconfiguration(outcomes, scenario):
    outcomes[scenario].result()
