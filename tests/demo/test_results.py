"""The demo's figures come from the pods, and its verdict and its tables tell the truth."""

import pytest
from rich.console import Console

from kubepace.api.names import PACED_LABEL, PLAN_GATE, RELEASE_BY_ANNOTATION
from kubepace.api.units import format_time
from kubepace.demo import view
from kubepace.demo.batch import BATCH, NODE_CPU, POOL_NODES, BatchJob
from kubepace.demo.comparison import GIVE_UP_SECONDS
from kubepace.demo.measure import JobRecord, Run
from kubepace.demo.verdict import signs_of_busy_machine, why_claim_fails
from kubepace.planner.policy.gate import release_patch

BEGAN = 1_800_000_000
NODES = ["node1", "node2", "node3"]


def pod(name, node=None, bound=None, ended=None, exit_code=0, delay=0):
    container = {"resources": {"requests": {"cpu": "150m"}}}
    spec, status = {"containers": [container]}, {"phase": "Pending"}
    if node:
        spec["nodeName"] = node
        since = format_time(BEGAN + bound)
        status["conditions"] = [
            {"type": "PodScheduled", "status": "True", "lastTransitionTime": since}
        ]
        start = {"startedAt": format_time(BEGAN + bound + delay)}
        status["containerStatuses"] = [{"state": {"running": start}}]
    if ended:
        end = start | {"finishedAt": format_time(BEGAN + ended), "exitCode": exit_code}
        status["containerStatuses"] = [{"state": {"terminated": end}}]
    metadata = {"namespace": "pool", "labels": {"job-name": name}}
    return {"metadata": metadata, "spec": spec, "status": status}


def run_of(*pods, now=190):
    """A run of jobs that are all created at the start, need 58 s, and are due in 120 s."""
    run = Run("With kubepace", "pool", NODES, is_paced=True)
    for each in pods:
        name = each["metadata"]["labels"]["job-name"]
        run.records[name] = JobRecord(BatchJob(name, 0, 58, 0.1, 0.15, 120), BEGAN)
    run.observe(pods, BEGAN + now)
    return run


def spread(seconds=60):
    return run_of(*(pod(name, node, 0, seconds) for name, node in zip("abc", NODES, strict=True)))


def printed(*renderables):
    console = Console(width=200, force_terminal=False)
    with console.capture() as capture:
        console.print(*renderables)
    return capture.get()


def test_a_node_counts_once_while_it_has_any_pod_and_not_between():
    run = run_of(
        pod("a", "node1", 0, 30),
        pod("b", "node1", 20, 60),
        pod("c", "node1", 90, 120),
        pod("d", "node2", 25, 55),
        pod("e", "node3", 60, 90),
    )
    assert run.node_minutes == pytest.approx((60 + 30 + 30 + 30) / 60)
    assert run.peak_nodes == 2
    # Only from 25 to 30 s do the requests exceed one node.
    assert run.packed_node_minutes == pytest.approx((120 + 5) / 60)
    assert run.mean_turnaround == pytest.approx((30 + 60 + 120 + 55 + 90) / 5)


def test_a_running_pod_counts_until_now_and_one_with_no_node_not_at_all():
    assert run_of(pod("a", "node1", 10), pod("b"), now=40).node_minutes == 0.5


def test_a_pod_of_the_other_run_is_not_counted():
    run, other = run_of(pod("a")), pod("a", "node4", 0)
    other["metadata"]["namespace"] = "other"
    run.observe([other], BEGAN + 200)
    assert run.node_minutes == 0


def test_a_hold_and_the_chosen_node_are_read_from_the_pod():
    held = pod("a")
    held["metadata"] |= {"annotations": {RELEASE_BY_ANNOTATION: format_time(BEGAN + 90)}}
    run = run_of(held, now=5)
    record = run.records["a"]
    assert (record.is_held, record.held_until) == (True, BEGAN + 90)
    assert "Held: a" in printed(view.live_view([run], BEGAN, []))

    bound = pod("a", "node2", 30)
    bound["metadata"]["resourceVersion"] = "1"
    bound["spec"]["schedulingGates"] = [{"name": PLAN_GATE}]
    bound["spec"] |= release_patch(bound, BEGAN + 30, ["node1"])["spec"]
    run.observe([bound], BEGAN + 31)
    assert (record.is_held, record.steered_to, record.node) == (False, "node1", "node2")


@pytest.mark.parametrize(
    ("last", "failure"),
    [
        (pod("c", "node1", 60, 120), None),
        (pod("c", "node1", 61, 121), "With kubepace, c was 1 s late."),
        (pod("c", "node1", 60, 70, exit_code=137), "With kubepace, c failed."),
        (pod("c"), "With kubepace, c had not ended when the demo stopped waiting."),
        (pod("c", "node2", 0, 61), "kubepace took 67.2% of the node-minutes"),
    ],
)
def test_the_claim_needs_every_job_on_time_and_a_third_saved(last, failure):
    submitted = spread()
    paced = run_of(pod("a", "node1", 0, 60), pod("b", "node1", 0, 60), last)
    failures = why_claim_fails(submitted, paced)
    said = printed(view.conclusion(submitted, paced, failures, []))
    assert len(failures) == bool(failure)
    assert (failure or "every job on time, on 33% fewer node-minutes") in said
    assert ("does not show" in said) == bool(failure)


def test_a_job_that_never_ends_as_submitted_is_no_win():
    submitted, paced = run_of(pod("a", "node1", 0)), run_of(pod("a", "node1", 0, 60))
    [failure] = why_claim_fails(submitted, paced)
    assert "cannot be compared" in failure


def test_a_pod_that_the_kubelet_refused_has_failed_and_is_not_waited_for():
    refused = pod("a", "node1", 0)
    refused["status"]["phase"] = "Failed"
    run = run_of(refused, now=3)
    assert run.unfinished == []
    assert "failed" in printed(view.job_table(run, run))


@pytest.mark.parametrize(
    ("submitted", "sign"),
    [
        (spread(116), "got 50% of the CPU that they were due"),
        (run_of(pod("a", "node1", 0), now=174), "got 33% of the CPU"),
        (run_of(pod("a", "node1", 0, 78, delay=20)), "A pod took 20 s on average to start"),
    ],
)
def test_a_busy_machine_is_explained_in_place_of_any_verdict(submitted, sign):
    for paced in (run_of(pod("a", "node1", 0, 10)), run_of(pod("a", "node1", 0, 150))):
        signs = signs_of_busy_machine(submitted, paced, load_per_core=0.9)
        said = printed(view.conclusion(submitted, paced, why_claim_fails(submitted, paced), signs))
        assert "too busy" in said
        assert sign in said
        assert "on time" not in said


def test_where_the_jobs_got_their_cpu_a_high_load_explains_only_a_failure():
    good, late = run_of(pod("a", "node1", 0, 60)), run_of(pod("a", "node1", 0, 150))
    assert signs_of_busy_machine(spread(66), late, load_per_core=0.9) == []
    assert signs_of_busy_machine(spread(66), good, load_per_core=3) == []
    [sign] = signs_of_busy_machine(spread(66), late, load_per_core=3)
    assert "3.0 times the number of cores" in sign


def test_the_chart_shows_a_node_fill_and_empty_within_80_columns():
    run = run_of(*(pod(name) for name in "abc"), now=0)
    run.observe([pod("a", "node1", 4)], BEGAN + 4)
    run.observe([pod("b", "node1", 8)], BEGAN + 8)
    run.observe([pod("a", "node1", 4, 11), pod("b", "node1", 8, 11)], BEGAN + 12)
    run.observe([pod("c", "node1", 100)], BEGAN + GIVE_UP_SECONDS + 9)
    lines = printed(view.node_chart([run], BEGAN)).splitlines()
    assert lines[2].split() == ["node1", "·▄▆·", "▄", "1", "job,", "150m"]
    assert max(map(len, lines)) <= 80


def test_the_two_runs_differ_only_in_the_label_and_the_gate():
    for job in BATCH:
        paced = job.manifest("pool", is_paced=True)
        assert paced["metadata"].pop("labels") == {PACED_LABEL: "true"}
        assert paced["spec"]["template"]["spec"].pop("schedulingGates") == [{"name": PLAN_GATE}]
        assert paced == job.manifest("pool", is_paced=False)


def test_the_batch_as_submitted_needs_every_node_and_asks_for_under_twice_its_use():
    def requested(at):
        return sum(job.request for job in BATCH if 0 <= at - job.arrives < job.seconds)

    peak = max(requested(job.arrives) for job in BATCH)
    assert POOL_NODES - 1 < peak / NODE_CPU <= POOL_NODES
    assert all(job.use < job.request < 2 * job.use for job in BATCH)
