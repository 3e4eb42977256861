"""A pod's containers are added up as the scheduler does it."""

from kubepace.api.pod_resources import sum_containers


def test_an_init_container_counts_with_only_the_sidecars_before_it():
    init_containers = [(10, True), (500, False), (20, True), (100, False)]
    assert sum_containers([100, 200], init_containers) == (330, 510)
