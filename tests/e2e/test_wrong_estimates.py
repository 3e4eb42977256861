"""Real programs with wrong estimates finish on time."""

import pytest

from tests.support import paced

pytestmark = pytest.mark.e2e


@pytest.fixture(scope="module")
def sizes(module_space, python_image):
    paced.submit_wrong_guesses(module_space)
    sizes = {}
    paced.watch_sizes(module_space, sizes, until=lambda: paced.all_finished(module_space))
    return sizes


def test_three_times_the_estimate_is_on_time_and_not_much_earlier(module_space, sizes):
    paced.assert_triple_was_paced(module_space, sizes)


def test_a_third_of_the_estimate_gives_cpu_back(module_space, sizes):
    paced.assert_third_gave_cpu_back(module_space, sizes)


def test_three_times_the_estimate_is_on_time_without_progress(module_space, sizes):
    paced.assert_on_time_in_one_pod(module_space, "triple-silent")


def test_every_resize_is_counted_and_explained(module_space, sizes):
    status = module_space.status("triple")
    assert status["resizes"] >= len(sizes["triple"]) - 1 > 0
    assert status["progressLine"].endswith("%")
    told = {event["message"] for event in module_space.events("triple")}
    resizes = [each["message"] for each in status["decisions"] if " CPU: " in each["message"]]
    assert len(resizes) > 1
    assert told >= set(resizes)
