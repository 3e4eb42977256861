"""Telling containers apart, with no server."""

from itertools import accumulate

from hypothesis import given
from hypothesis import strategies as st

from kubepace.clients.monasca import CpuCounters
from kubepace.common.samples import Usage

HOST = (("hostname", "a"),)
FRESH = CpuCounters(HOST, since=0.0, read_from=-300.0)


def usage(user, system=()):
    return FRESH.advanced({HOST: user}, {HOST: system}, settle_before=-300.0).usage


def test_a_container_that_passes_its_predecessor_before_its_first_sample_counts():
    slow, fast = [(-40, 700), (-10, 1000)], [(20, 4000), (50, 10_000)]
    assert usage(slow + fast) == Usage(50, 100.0)


def test_a_drop_in_system_time_alone_is_a_new_container():
    assert usage([(10, 100), (40, 200)], [(10, 900), (40, 50)]) == Usage(40, 12.5)


def test_a_container_first_sampled_just_before_since_counts_unless_it_had_ended():
    assert usage([(-2, 10), (28, 3000)]) == Usage(28, 30.0)
    assert usage([(-2, 500), (28, 100)]) == Usage(28, 1.0)


def test_a_counter_that_never_reset_is_not_added_to_itself():
    assert usage([(10, 100), (40, 100), (70, 3000)]) == Usage(70, 30.0)


@given(
    st.lists(st.lists(st.integers(1, 3000), min_size=1, max_size=6), min_size=1, max_size=5),
    st.integers(0, 200),
)
def test_polling_sample_by_sample_gives_the_sum_of_all_containers(containers, unsettled):
    values = [value for steps in containers for value in accumulate(steps, initial=0)]
    points = [(30.0 * index, value) for index, value in enumerate(values)]
    counters = FRESH
    for count, (newest, _) in enumerate(points, start=1):
        unread = [point for point in points[:count] if point[0] >= counters.read_from]
        counters = counters.advanced({HOST: unread}, {}, settle_before=newest - unsettled)
    assert counters.usage == Usage(points[-1][0], sum(map(sum, containers)) / 100)
