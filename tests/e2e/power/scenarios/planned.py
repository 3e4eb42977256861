"""The planner chooses the machines, and the pool switches them to match."""

import time

from kubepace.api.names import IDLE_TAINT, RELEASED_AT_ANNOTATION
from kubepace.api.pod_resources import parse_resources
from kubepace.api.units import format_time
from tests.e2e.power.scenario_rack import NEVER
from tests.support.manifests import job_spec, sleeper
from tests.support.rack import HOSTNAME
from tests.support.space import seconds

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
LONG = {"deadline": "8h", "work": {"cpuSeconds": 600}}


def _job(rack, **shares):
    """A Job for the scenario's machines, which requests those shares of one."""
    node = rack.find("nodes", next(iter(rack.chassis)))
    size = parse_resources(node["status"]["allocatable"])
    requests = {
        "cpu": f"{int(size['cpu'] * shares['cpu'])}m",
        "memory": str(int(size["memory"] * shares["memory"])),
    }
    container = sleeper(resources={"requests": requests})
    return job_spec(container, pod={"nodeSelector": {rack.name: "yes"}})


def _running(rack, job, **label):
    def probe():
        pods = rack.space.pods(job, **label)
        return next((each for each in pods if each["status"]["phase"] == "Running"), None)

    return rack.wait(probe, f"{job} to run")


def _node_of(rack, job, **label):
    return _running(rack, job, **label)["spec"]["nodeName"]


def _held_until(rack, job):
    hold = rack.wait(lambda: rack.space.status(job).get("hold"), f"{job} to be held")
    return seconds(hold["latestStart"])


def a_machine_sleeps_until_a_held_job_needs_it(rack, one, other):
    for node in one, other:
        rack.admit(node)
    rack.create_pool(idleAfter=NEVER, timeouts={"powerOn": "90s", "powerOff": "30s"})
    generous = _job(rack, cpu=0.6, memory=0.3)

    # As they are written, the two jobs keep both machines on.
    for name in "plain-1", "plain-2":
        rack.space.create("jobs", name, spec=generous)
    assert {_node_of(rack, f"plain-{n}", label="job-name") for n in (1, 2)} == {one, other}
    for node in one, other:
        rack.wait_state(node, "Used")
    for name in "plain-1", "plain-2":
        rack.space.delete("jobs", name)
    for node in one, other:
        rack.wait_state(node, "Idle")

    # Planned, they share one. A third job fits only on the other, and can wait.
    for name in "paced-1", "paced-2":
        rack.space.submit(name, job=generous, **LONG)
    [shared] = {_node_of(rack, f"paced-{n}") for n in (1, 2)}
    [spare] = {one, other} - {shared}
    start = {"start": "Planned", "startBy": format_time(int(time.time() + 200))}
    large = _job(rack, cpu=0.1, memory=0.6)
    rack.space.submit("report", job=large, work={"cpuSeconds": 5}, **start)
    latest_start = _held_until(rack, "report")
    rack.edit_pool(idleAfter="2s")
    rack.wait_asleep(spare)

    waking = rack.wait_decision(spare, "PoweringOn")
    assert f"the held pod {rack.space.name}/report" in waking["message"]
    # The pool has never timed this machine's boot, so it allows the whole of `timeouts.powerOn`.
    assert seconds(waking["at"]) >= latest_start - 90 - 20
    up_at = seconds(rack.wait_decision(spare, "PoweredOn")["at"])
    pod = _running(rack, "report")
    assert up_at <= seconds(pod["metadata"]["annotations"][RELEASED_AT_ANNOTATION])
    assert up_at < latest_start
    assert pod["spec"]["nodeName"] == spare
    assert 0 < rack.status("powernodes", spare)["bootSeconds"] < 120

    rack.space.delete("deadlinejobs", "report")
    rack.wait_asleep(spare)
    assert (rack.commands(spare), rack.commands(shared)) == (["soft", "on", "soft"], [])


def a_steered_pod_gets_past_the_idle_taint(rack, tainted, untainted):
    for node in tainted, untainted:
        rack.admit(node)
    rack.create_pool(idleAfter=NEVER)
    rack.wait_state(untainted, "Idle")
    rack.edit("powernodes", untainted, power="On")
    rack.wait(
        lambda: (rack.taints(tainted), rack.taints(untainted)) == ({IDLE_TAINT}, set()),
        "the idle taint",
    )

    # Left to itself, the scheduler gives the taint more weight than the strongest preference.
    there = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [tainted]}]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 100, "preference": there}]}}
    rack.start_pod("plain", nodeSelector={rack.name: "yes"}, affinity=affinity)
    assert rack.wait_running("plain")["spec"]["nodeName"] == untainted
    rack.space.delete("pods", "plain")
    rack.wait_state(untainted, "Idle")

    rack.space.submit("patient", job=_job(rack, cpu=0.1, memory=0.1), start="Planned", **LONG)
    _held_until(rack, "patient")
    assert rack.taints(tainted) == {IDLE_TAINT}
    rack.start_pod("service", only_on=tainted, restartPolicy="Always")
    pod = _running(rack, "patient")
    assert (pod["spec"]["affinity"], pod["spec"]["nodeName"]) == (affinity, tainted)
