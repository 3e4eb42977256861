"""Bad input, and the machines that must never be stopped."""

import pytest

from tests.e2e.power.scenarios import mistakes

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

SCENARIOS = [
    mistakes.listed_by_two_pools,
    mistakes.drivers_fail,
    mistakes.secret_is_not_marked,
    mistakes.some_are_never_stopped,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_mistakes(outcomes, scenario):
    outcomes[scenario].result()
