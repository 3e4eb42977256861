"""What Slurm's nodes become, whose drains they carry, and which replies are refused."""

import json

import pytest

from kubepace.plugins import ManagerError
from kubepace.powerpool.managers.slurm.manager import MARK, Slurm
from kubepace.powerpool.managers.slurm.replies import expand_hosts
from tests.powerpool.managers.slurm.recorded import RELEASES, RecordedSlurm


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def busy(release):
    return RecordedSlurm(release, "busy")


async def test_a_node_offers_its_cpus_memory_gpus_and_labels(busy):
    node = (await busy.machines())["n3"]
    assert node.resources == {"cpu": 2, "memory": 1000 * 2**20, "gres/gpu": 2, "gres/gpu:a100": 2}
    assert node.labels == {"queues/batch": "true", "properties/amd": "true"}
    assert node.alive_at <= busy.now
    assert not any((node.is_drained, node.out_of_service, node.refusal, node.stays_on))


async def test_running_and_suspended_jobs_keep_their_nodes_busy(busy):
    jobs = {name: node.jobs for name, node in (await busy.machines()).items()}
    assert jobs == {"n1": ["1"], "n2": ["2"], "n3": []}


@pytest.mark.parametrize(
    ("state", "jobs"),
    [("COMPLETED", []), ("COMPLETING", ["1"]), (["CANCELLED", "COMPLETING"], ["1"])],
)
async def test_a_job_keeps_its_node_until_it_has_completed(busy, state, jobs):
    busy.job("running").update(nodes="n3", job_state=state)
    assert (await busy.machines())["n3"].jobs == jobs


async def test_a_node_is_busy_with_a_job_that_is_private(busy):
    busy.replies["jobs"]["jobs"].clear()
    assert (await busy.machines())["n1"].jobs


@pytest.mark.parametrize(
    ("moment", "is_alive"), [("reserved", False), ("restarted", False), ("rebooted", True)]
)
async def test_our_drain_outlasts_a_cut_a_restart_of_slurmctld_and_a_boot(
    release, moment, is_alive
):
    node = (await RecordedSlurm(release, moment).machines())["n2" if not is_alive else "n1"]
    assert (node.is_drained, node.out_of_service) == (True, None)
    assert (node.alive_at is not None) == is_alive


async def test_a_node_that_an_administrator_set_down_over_our_mark_is_not_ours(release):
    node = (await RecordedSlurm(release, "rebooted").machines())["n2"]
    assert (node.is_drained, node.out_of_service) == (False, "Slurm gives the reason 'fan'")


@pytest.mark.parametrize(
    ("states", "reason", "is_taken"),
    [
        ("IDLE DRAIN", "disk", True),
        ("IDLE DRAIN", f"{MARK} : keep this off", True),
        ("DOWN DRAIN NOT_RESPONDING", "disk : Not responding", True),
        ("DOWN", "Node unexpectedly rebooted", True),
        ("IDLE MAINTENANCE", "", True),
        ("DOWN NOT_RESPONDING", "Not responding", False),
        ("DOWN NOT_RESPONDING", f"{MARK} : Not responding", False),
        ("IDLE RESERVED PLANNED", "", False),
    ],
)
async def test_a_node_without_our_drain_is_never_ours(busy, states, reason, is_taken):
    busy.set_state("n3", *states.split(), reason=reason)
    node = (await busy.machines())["n3"]
    assert (node.is_drained, bool(node.out_of_service)) == (False, is_taken)


@pytest.mark.parametrize(
    ("exempt", "refused"),
    [
        ({}, "n1 n2 n3"),
        ({"SuspendExcNodes": "n[1-2]"}, "n3"),
        ({"SuspendExcNodes": "n[1-2]:1"}, "n1 n2 n3"),
        ({"SuspendExcParts": "secret"}, "n1 n3"),
    ],
)
async def test_nodes_under_slurms_own_power_saving_are_refused(busy, exempt, refused):
    busy.configure(SuspendProgram="/etc/slurm/suspend", **exempt)
    assert [name for name, node in (await busy.machines()).items() if node.refusal] == (
        refused.split()
    )


async def test_the_node_of_slurmctld_stays_on(busy):
    busy.configure(**{"SlurmctldHost[1]": "backup(10.0.0.2)"})
    busy.node("n2")["hostname"] = "backup"
    assert [name for name, node in (await busy.machines()).items() if node.stays_on] == ["n2"]


@pytest.mark.parametrize("reply", ["config", "nodes", "jobs", "partitions", "reservations"])
@pytest.mark.parametrize("text", ["", "Last login: Monday", "{}"])
async def test_a_reply_that_cannot_be_read_raises(busy, reply, text):
    busy.replies[reply] = text
    with pytest.raises(ManagerError):
        await busy.read()


@pytest.mark.parametrize("reply", ["nodes", "jobs", "reservations"])
async def test_a_reply_that_is_cut_short_raises(release, reply):
    slurm = RecordedSlurm(release, "reserved")
    whole = slurm.replies[reply]
    slurm.replies[reply] = (whole if isinstance(whole, str) else json.dumps(whole))[:60]
    with pytest.raises(ManagerError, match="cannot be read"):
        await slurm.read()


async def test_an_empty_queue_beside_an_error_raises(busy):
    # This is what 22.05 prints, with exit status 0, when slurmctld does not answer.
    error = {"description": "Failed while looking for jobs", "error": "Unspecified error"}
    busy.replies["jobs"] = {"errors": [error], "jobs": []}
    with pytest.raises(ManagerError, match="Failed while looking for jobs"):
        await busy.read()


async def test_a_job_that_does_not_tell_its_nodes_raises(busy):
    del busy.job("suspended")["nodes"]
    with pytest.raises(ManagerError, match="nodes"):
        await busy.read()


@pytest.mark.parametrize(
    ("version", "nodes", "jobs"),
    [
        ("22.05.8", "sinfo --all --json", "squeue --all --json"),
        ("24.11.5", "scontrol --all --json show nodes", "squeue --all --json"),
        ("26.05.5", "scontrol --all --json show nodes", "squeue --all --json=v0.0.44"),
    ],
)
async def test_each_release_is_asked_for_nodes_before_jobs(version, nodes, jobs):
    slurm = RecordedSlurm("26.05", "busy")
    slurm.configure(SLURM_VERSION=version)
    await slurm.read()
    assert slurm.commands[1:3] == [nodes.split(), jobs.split()]


async def test_a_drain_leaves_our_mark():
    commands = []

    async def run(command):
        commands.append(" ".join(command))
        return b""

    await Slurm(run).drain("n1")
    await Slurm(run).resume("n1")
    assert commands == [
        "scontrol update nodename=n1 state=drain reason=kubepace:power-off",
        "scontrol update nodename=n1 state=resume",
    ]


def test_a_list_of_hosts_is_expanded_up_to_a_limit():
    assert expand_hosts("r[1-2]n[09-10],gpu7 x") == [
        "r1n09",
        "r1n10",
        "r2n09",
        "r2n10",
        "gpu7",
        "x",
    ]
    with pytest.raises(ManagerError, match="over 100000 names"):
        expand_hosts("a[1-999]b[1-999]")
