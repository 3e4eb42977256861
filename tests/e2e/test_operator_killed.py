"""Pacing carries on from the status after the operator is killed."""

import time

import pytest

from tests.support import paced

pytestmark = pytest.mark.e2e


def test_jobs_are_paced_across_a_kill(space, python_image):
    paced.submit_wrong_guesses(space)
    started, sizes = time.monotonic(), {}
    paced.watch_sizes(space, sizes, until=lambda: time.monotonic() - started > 0.4 * paced.ALLOWED)
    deadline = space.status("triple")["deadlineAt"]
    space.operator.kill()
    paced.watch_sizes(space, sizes, until=lambda: time.monotonic() - started > 0.5 * paced.ALLOWED)
    space.operator.start()
    paced.watch_sizes(space, sizes, until=lambda: paced.all_finished(space))

    paced.assert_triple_was_paced(space, sizes)
    paced.assert_third_gave_cpu_back(space, sizes)
    paced.assert_on_time_in_one_pod(space, "triple-silent")
    assert space.status("triple")["deadlineAt"] == deadline
    assert len(space.items("jobs")) == len(paced.WRONG_GUESSES)
