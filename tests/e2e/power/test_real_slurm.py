"""Pools of real Slurm nodes. The scenarios mostly wait, so they are played side by side."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

from tests.e2e.power.scenarios import slurm
from tests.e2e.power.shared_rack import machines_of
from tests.e2e.power.slurm_rack import SlurmRack, open_site

pytestmark = [pytest.mark.sandbox, pytest.mark.e2e]


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """A finished future for each chosen scenario."""
    items = (item for item in request.session.items if item.module is request.module)
    chosen = [item.callspec.params["scenario"] for item in items]
    names = {each: each.__name__.replace("_", "-") for each in chosen}
    free = (f"n{number}" for number in count(1))
    partitions = {names[each]: list(islice(free, machines_of(each))) for each in chosen}
    with (
        open_site(tmp_path_factory.mktemp("site"), partitions) as site,
        ThreadPoolExecutor(len(chosen)) as threads,
    ):
        racks = {each: SlurmRack(site, name) for each, name in names.items()}
        return {each: threads.submit(each, rack, *rack.nodes) for each, rack in racks.items()}


@pytest.mark.parametrize(
    "scenario", [slurm.a_job, slurm.a_job_for_two_nodes, slurm.a_capacity_request]
)
def test_real_slurm_idle_nodes_go_off_and_are_woken_for(outcomes, scenario):
    outcomes[scenario].result()


@pytest.mark.parametrize(
    "scenario",
    [slurm.a_job_that_starts_before_the_drain, slurm.a_job_that_is_forced_on_after_the_drain],
)
def test_real_slurm_stop_is_called_off_for(outcomes, scenario):
    outcomes[scenario].result()


@pytest.mark.parametrize("scenario", [slurm.jobs_that_cannot_start, slurm.an_administrators_drain])
def test_real_slurm_nodes_are_left_alone_for(outcomes, scenario):
    outcomes[scenario].result()


@pytest.mark.parametrize("scenario", [slurm.a_job_with_a_begin_time, slurm.a_reservation])
def test_real_slurm_node_is_up_in_time_for(outcomes, scenario):
    outcomes[scenario].result()


@pytest.mark.parametrize("scenario", [slurm.the_commands_and_the_page])
def test_real_slurm_pool_is_shown_by(outcomes, scenario):
    outcomes[scenario].result()
