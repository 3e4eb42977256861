"""Which of Slurm's jobs and reservations are demand, and for which nodes."""

import pytest

from tests.powerpool.managers.slurm.recorded import RELEASES, RecordedSlurm

MIB = 2**20
ONE_CPU = {"cpu": 1, "memory": 100 * MIB}


@pytest.fixture(params=RELEASES)
def queue(request):
    return RecordedSlurm(request.param, "queue")


@pytest.fixture(params=RELEASES)
def reserved(request):
    return RecordedSlurm(request.param, "reserved")


@pytest.mark.parametrize(
    "options",
    [
        "--hold",
        "--hold --begin=now+3600",
        "--dependency=afterok:3",
        "--nodes=5",
        "--nodes=5 --begin=now+3600",
        "--partition=closed",
    ],
)
async def test_a_job_that_more_nodes_would_not_start_is_no_demand(queue, options):
    assert await queue.work_of(options) == []


@pytest.mark.parametrize(
    ("options", "nodes"),
    [
        ("plain", "n1 n2 n3"),
        ("--dependency=afterany:1", "n1 n2 n3"),
        ("--partition=secret", "n2"),
        ("--partition=closed,secret", "n2"),
        ("--constraint=intel|amd&fast", "n1 n2"),
        ("--nodes=3 --constraint=intel*1", "n1 n2 n3"),
        ("--exclude=n[1-2]", "n3"),
        ("--nodelist=n2", "n2"),
    ],
)
async def test_a_job_waits_for_the_nodes_that_may_run_it(queue, options, nodes):
    [work] = await queue.work_of(options)
    assert (work.nodes, work.starts_at) == (set(nodes.split()), None)


@pytest.mark.parametrize(
    ("features", "nodes"),
    [
        ("amd&fast", "n2"),
        ("amd,fast", "n2"),
        ("intel|(amd&fast)", "n1 n2"),
        ("amd&[intel|fast]", "n2"),
        ("[intel*1&fast*1]", "n1 n2"),
    ],
)
async def test_a_constraint_is_read_with_its_brackets(queue, features, nodes):
    queue.job("plain")["features"] = features
    [work] = await queue.work_of("plain")
    assert work.nodes == set(nodes.split())


@pytest.mark.parametrize(
    ("options", "resources", "tasks", "one_per_node"),
    [
        ("plain", ONE_CPU, 1, True),
        ("--ntasks=4", ONE_CPU, 4, False),
        ("--nodes=1-3", ONE_CPU, 1, True),
        ("--nodes=2 --ntasks-per-node=2", {"cpu": 2, "memory": 200 * MIB}, 2, True),
        ("--cpus-per-task=2 --mem=500", {"cpu": 2, "memory": 500 * MIB}, 1, True),
        ("--gres=gpu:a100:2", ONE_CPU | {"gres/gpu": 2, "gres/gpu:a100": 2}, 1, True),
        ("--gpus=2", ONE_CPU | {"gres/gpu": 2}, 1, True),
        ("--ntasks=2 --gpus-per-task=1", ONE_CPU | {"gres/gpu": 1}, 2, False),
    ],
)
async def test_a_job_is_divided_into_tasks(queue, options, resources, tasks, one_per_node):
    [work] = await queue.work_of(options)
    assert (work.resources, work.tasks, work.one_per_node) == (resources, tasks, one_per_node)
    assert not work.is_exclusive


async def test_a_job_with_more_gpus_than_a_node_has_waits_for_several(queue):
    queue.node("n2")["gres"] = "gpu:a100:2(S:0)"
    job = queue.job("--gpus=2")
    job["tres_per_job"] = job["tres_per_job"].replace("2", "4")
    [work] = await queue.work_of("--gpus=2")
    assert (work.tasks, work.resources["gres/gpu"]) == (2, 2)


async def test_a_named_node_is_woken_beside_the_others_that_a_job_needs(queue):
    parts = await queue.work_of("--nodes=2 --nodelist=n3")
    assert [(each.tasks, each.nodes) for each in parts] == [(1, {"n3"}), (1, {"n1", "n2"})]


@pytest.mark.parametrize("options", ["--exclusive", "--mem=0", "--partition=whole"])
async def test_a_job_that_shares_with_nothing_needs_an_empty_node(queue, options):
    [work] = await queue.work_of(options)
    assert work.is_exclusive


async def test_memory_for_each_gpu_is_not_all_memory(queue):
    queue.job("--mem=0")["memory_per_tres"] = "gres/gpu:100"
    [work] = await queue.work_of("--mem=0")
    assert not work.is_exclusive


@pytest.mark.parametrize(("options", "copies"), [("--array=1-9:2", 5), ("--array=1-50%2", 2)])
async def test_an_array_counts_the_tasks_that_may_run_at_once(queue, options, copies):
    [work] = await queue.work_of(options)
    assert work.copies == copies


async def test_a_job_with_a_begin_time_is_known_ahead_and_keeps_its_age(queue):
    [early] = await queue.work_of("--begin=now+3600")
    assert early.starts_at == pytest.approx(queue.now + 3600, abs=60)
    for seconds in (1, 30):
        queue.now = early.starts_at + seconds
        [due] = await queue.work_of("--begin=now+3600")
        assert (due.starts_at, due.waiting_since) == (None, early.waiting_since)


async def test_a_reservation_wants_its_nodes_from_its_start_unless_it_is_for_maintenance(reserved):
    _, waiting = await reserved.read()
    hours = {
        each.name: (each.nodes, round((each.starts_at - reserved.now) / 3600))
        for each in waiting
        if each.kind == "reservation"
    }
    assert "Flags=MAINT" in reserved.replies["reservations"]
    assert hours == {"course": ({"n1"}, 0), "x Nodes=n1 $(id)": ({"n2"}, 2), "later": ({"n2"}, 48)}


@pytest.mark.parametrize(
    ("options", "nodes"),
    [
        ("--time=5 --reservation=course", [{"n1"}]),
        ("--time=5 --reservation=later", []),
        ("--time=5", [{"n2", "n3"}]),
        ("--time=UNLIMITED", []),
    ],
)
async def test_a_job_keeps_to_its_reservation_and_out_of_others(reserved, options, nodes):
    assert [each.nodes for each in await reserved.work_of(options)] == nodes


async def test_a_reservation_of_some_cores_leaves_its_node_to_other_jobs(reserved):
    cores = "SPEC_NODES   NodeName=n1 CoreIDs=0 "
    reserved.replies["reservations"] = reserved.replies["reservations"].replace(
        "SPEC_NODES ", cores, 1
    )
    [work] = await reserved.work_of("--time=5")
    assert work.nodes == {"n1", "n2", "n3"}


async def test_the_names_of_jobs_and_reservations_reach_no_command(reserved):
    reserved.job("--time=5")["name"] = hostile = '$(reboot); "x\nReservationName=y'
    assert await reserved.work_of(hostile)
    assert not [word for command in reserved.commands for word in command if "$" in word]
