"""The leader dies or freezes while a standby waits."""

import signal
import time

from tests.e2e.faults.scenarios import jobs
from tests.support.space import seconds
from tests.support.waiting import wait_for

TAKE_OVER_SECONDS = 30


def lease(stage):
    found = stage.api.request("GET", "leases", "default", stage.space.name)
    return found.json()["spec"] if found.ok else {}


def held_by(stage, identity):
    spec = lease(stage)
    return spec if spec.get("holderIdentity") == identity else None


def start_pair(stage, leader_env=None):
    def candidate(identity, env=None):
        return stage.operator(env, leaderElection={"name": stage.space.name, "identity": identity})

    leader = candidate("first", leader_env)
    wait_for(lambda: held_by(stage, "first"), "a leader", explain=lambda: leader.log)
    standby = candidate("second")
    wait_for(lambda: "Standing by" in standby.log, "a standby", explain=lambda: standby.log)
    return leader, standby


def assert_taken_over(stage, last):
    taken = stage.space.wait(jobs.NAME, lambda: held_by(stage, "second"), "the take-over")
    gap = seconds(taken["acquireTime"]) - seconds(last["renewTime"])
    assert last["holderIdentity"] == "first"
    assert last["leaseDurationSeconds"] <= gap <= TAKE_OVER_SECONDS


def leader_killed(stage):
    leader, standby = start_pair(stage)
    space, pod = stage.space, jobs.start_paced(stage.space)
    assert "Leading" not in standby.log

    leader.kill()
    last = lease(stage)
    jobs.hurry(space)
    jobs.submit_sleeper(space, "newcomer", 1)
    assert_taken_over(stage, last)

    jobs.assert_on_time_in(space, pod)
    jobs.assert_ran_once(space, "newcomer")


def leader_frozen(stage):
    proxy = stage.proxy()
    leader, _ = start_pair(stage, proxy.env)
    space, pod = stage.space, jobs.start_paced(stage.space)

    def writes():
        # A review of its own rights is a POST that stores nothing.
        asked = (each for each in proxy.requests if "/selfsubjectaccessreviews" not in each.path)
        sent = [each for each in asked if each.method != "GET"]
        return [(each.method, each.path) for each in sent if "/leases" not in each.path]

    def is_quiet():
        count = len(writes())
        time.sleep(2)
        return len(writes()) == count

    # Nothing can call back a write that is frozen between its last check and its socket.
    space.wait_status(jobs.NAME, lambda status: status.get("cpu") == "20m")
    wait_for(is_quiet, "a pause in the leader's writes")
    stage.cleanup.callback(leader.process.send_signal, signal.SIGCONT)
    leader.process.send_signal(signal.SIGSTOP)
    time.sleep(2)  # for what it had already sent to arrive
    last, before, said = lease(stage), writes(), len(leader.log)
    assert before, "the leader's writes do not pass through the proxy"
    # Both wait in its sockets, and call for a write as soon as it thaws.
    jobs.hurry(space)
    jobs.submit_sleeper(space, "newcomer", 1)
    assert_taken_over(stage, last)
    leader.process.send_signal(signal.SIGCONT)

    jobs.assert_on_time_in(space, pod)
    jobs.assert_ran_once(space, "newcomer")
    assert writes() == before
    assert leader.process.poll() is None
    assert "Standing by" in leader.log[said:]
    assert "Leading" not in leader.log[said:]
    assert held_by(stage, "second")
