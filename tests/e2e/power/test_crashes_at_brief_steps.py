"""A SIGKILL of the operator at Tainting, Cleared, Draining or CutSent strands no machine."""

import pytest

from tests.e2e.power.scenarios import brief_steps

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]

INTERCEPT = brief_steps.WRITES
SCENARIOS = [
    brief_steps.tainting_is_finished,
    brief_steps.tainting_meets_a_running_pod,
    brief_steps.tainting_meets_a_pending_pod,
    brief_steps.cleared_is_checked_again,
    brief_steps.cleared_meets_a_veto,
    brief_steps.cleared_meets_a_bound_pod,
    brief_steps.an_answer_grows_old_before_it_is_stored,
    brief_steps.draining_is_finished,
    brief_steps.draining_meets_a_pod_that_cannot_move,
    brief_steps.draining_has_evicted_its_pod,
    brief_steps.the_cut_takes_effect,
    brief_steps.the_cut_is_ignored,
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_stop_is_finished_or_called_off(outcomes, scenario):
    outcomes[scenario].result()
