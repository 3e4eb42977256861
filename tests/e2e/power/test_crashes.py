"""A SIGKILL of the operator, in each state of a machine, strands none."""

import pytest

from tests.e2e.power.scenarios import crashes

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

SCENARIOS = [
    crashes.while_it_settles,
    crashes.while_it_checks,
    crashes.before_the_stop_is_sent,
    crashes.before_the_stop_is_answered,
    crashes.while_it_goes_off,
    crashes.before_the_cut_is_sent,
    crashes.while_it_is_off,
    crashes.while_its_hooks_wait,
    crashes.before_the_start_is_sent,
    crashes.while_it_boots,
    crashes.after_it_would_not_stop,
    crashes.after_it_would_not_start,
    crashes.while_its_pool_is_deleted,
    crashes.with_taints_set_by_hand,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_machine_is_stranded(outcomes, scenario):
    outcomes[scenario].result()
