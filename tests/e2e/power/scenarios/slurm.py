"""What users and administrators of Slurm do, each in a partition and a pool of its own."""

import sys
import time

import requests

from kubepace.powerpool.managers.slurm.manager import MARK
from kubepace.sandbox.commands import run
from tests.e2e.power.slurm_rack import PAGE_PORT
from tests.support.space import seconds

# A pool that has not yet seen a boot allows for all of this, and wakes a machine 15 s before that.
POWER_ON = 40
AHEAD = POWER_ON + 60


def a_job(rack, node):
    rack.create_pool()
    rack.wait_asleep(node)
    rack.wait(lambda: "NOT_RESPONDING" in rack.slurm.state(node)[0], "Slurm to miss the node")
    job = rack.submit()
    assert rack.wait_started(job)[1] == [node]
    assert f"job {job.id} " in rack.wait_decision(node, "PoweringOn")["message"]
    rack.wait_state(node, "Used")
    assert rack.commands(node) == ["soft", "on"]
    job.finish()
    rack.wait_asleep(node)
    rack.assert_uneventful()


def a_job_for_two_nodes(rack, first, second, third):
    nodes = first, second, third
    rack.create_pool()
    rack.wait_asleep(*nodes)
    job = rack.submit("-N 2")
    _, used = rack.wait_started(job)
    job.finish()
    rack.wait_asleep(*nodes)
    assert len(used) == 2
    assert {node for node in nodes if "on" in rack.commands(node)} == set(used)
    rack.assert_uneventful()


def a_capacity_request(rack, first, second):
    nodes = first, second
    rack.create_pool()
    rack.wait_asleep(*nodes)
    rack.request("room", resources={"cpu": "2"}, holdFor="1h")
    rack.wait(lambda: rack.status("capacityrequests", "room").get("phase") == "Served", "room")
    [booking] = rack.status("capacityrequests", "room")["bookings"]
    rack.prove_usable(booking["node"])
    assert [node for node in nodes if "on" in rack.commands(node)] == [booking["node"]]
    rack.assert_uneventful()


def _survives(rack, node, job):
    rack.wait_decision(node, "StopCalledOff")
    rack.wait_state(node, "Used")
    rack.wait_resumed(node)
    assert rack.commands(node) == []
    job.finish()


def a_job_that_starts_before_the_drain(rack, node):
    with rack.slurm.holding(f"scontrol update *={node} *drain*") as is_held:
        rack.create_pool(connection="seldom")
        rack.wait(is_held, "the drain")
        job = rack.submit()
        rack.wait_started(job)
    _survives(rack, node, job)


def a_job_that_is_forced_on_after_the_drain(rack, node):
    """The node looks as it did, and no poll is due, so only a fresh read can find the job."""
    with rack.slurm.holding(f": check {node}") as is_held:
        rack.create_pool(connection="seldom", check={"connection": "check"})
        rack.wait(is_held, "the check")
        with rack.slurm.holding(f"scontrol update *={node} *drain*"):
            rack.slurm.run(f"scontrol update nodename={node} state=resume")
            job = rack.submit()
            rack.wait_started(job)
            rack.slurm.run(f"scontrol update state=drain reason={MARK} nodename={node}")
    assert f"job {job.id} is on it" in rack.wait_decision(node, "StopCalledOff")["message"]
    _survives(rack, node, job)


def jobs_that_cannot_start(rack, node, witness):
    rack.create_pool()
    rack.wait_asleep(node, witness)
    held = rack.submit(f"--hold -w {node}")
    dependent = rack.submit(f"--dependency=afterok:{held.id} -w {node}")
    rack.submit("-N 3")
    # The pool has seen all three by the time that it wakes a machine for a later job.
    rack.prove_usable(witness)
    assert rack.commands(node) == ["soft"]
    rack.slurm.run(f"scontrol release {held.id}")
    for job in held, dependent:
        rack.wait_started(job)
        job.finish()
    rack.wait_asleep(node, witness)


def an_administrators_drain(rack, running, sleeping, witness):
    def is_theirs(node):
        state, reason = rack.slurm.state(node)
        return "DRAIN" in state and reason.startswith("bad fan")

    rack.slurm.run(f"scontrol update nodename={running} state=drain reason='bad fan'")
    rack.create_pool()
    rack.wait_asleep(sleeping, witness)
    rack.slurm.run(f"scontrol update nodename={sleeping} state=drain reason='bad fan'")
    rack.submit(f"-w {sleeping}")
    rack.prove_usable(witness)
    assert (rack.commands(running), rack.commands(sleeping)) == ([], ["soft"])
    assert is_theirs(running)
    assert is_theirs(sleeping)
    rack.delete_pool()
    rack.wait_deleted()
    rack.prove_usable(witness)
    assert is_theirs(running)
    assert is_theirs(sleeping)


def _asleep_until(rack, node):
    rack.create_pool(timeouts={"powerOn": f"{POWER_ON}s"})
    rack.wait_asleep(node)
    return int(time.time()) + AHEAD


def _local(moment):
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))


def _was_woken_in_time(rack, node, begin, name):
    woken = rack.wait_decision(node, "PoweringOn")
    assert name in woken["message"]
    assert seconds(woken["at"]) >= begin - POWER_ON - 46
    assert seconds(rack.wait_decision(node, "PoweredOn")["at"]) < begin
    assert rack.commands(node) == ["soft", "on"]


def a_job_with_a_begin_time(rack, node):
    begin = _asleep_until(rack, node)
    job = rack.submit(f"--begin={_local(begin)}")
    started, _ = rack.wait_started(job)
    # Slurm's scheduler runs every 2 s.
    assert begin <= started <= begin + 10
    _was_woken_in_time(rack, node, begin, f"job {job.id} ")
    job.finish()


def a_reservation(rack, node):
    begin = _asleep_until(rack, node)
    terms = f"starttime={_local(begin)} duration=30 users=root nodes={node}"
    rack.slurm.run(f"scontrol create reservation reservationname=course {terms}")
    rack.wait(lambda: time.time() > begin + 10, "the reservation to have begun")
    _was_woken_in_time(rack, node, begin, "reservation course ")
    assert rack.slurm.state(node)[1] == "none"
    job = rack.submit("--reservation=course")
    rack.wait_started(job)
    job.finish()


def the_commands_and_the_page(rack, used, asleep):
    job = rack.submit(f"-w {used}")
    rack.wait_started(job)
    rack.create_pool()
    rack.wait_asleep(asleep)
    kubepace, env = (sys.executable, "-m", "kubepace"), rack.cluster.env
    listed = run(*kubepace, "status", "powernodes", "-o", "wide", env=env).stdout
    rows = {line.split()[0]: line.split() for line in listed.splitlines() if line.strip()}
    page = requests.get(f"http://127.0.0.1:{PAGE_PORT}/status/hosts", timeout=30)
    config = rack.folder / "config.yaml"
    doctor = run(*kubepace, "doctor", "--config", config, env=env, check=False)
    assert "Used" in rows[f"powernode/{used}"]
    assert "Off" in rows[f"powernode/{asleep}"]
    assert page.ok
    assert f"/host/{asleep}" in page.text
    assert doctor.returncode == 0, doctor.stdout
    job.finish()
