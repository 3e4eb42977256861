"""Whole jobs on a simulated full node, through the operator's decision and its board."""

import random
from dataclasses import replace

import pytest

from benchmarks.sharing.jobs import job
from benchmarks.sharing.kubelet import Pod
from benchmarks.sharing.node import START, WAITING_CPU, Node
from kubepace.api.resource import Mode
from kubepace.api.units import parse_cpu

REPORTS = {"phases": (1,)}


def lender(**more):
    return job(
        "lender", **{"deadline": 600, "estimate": 600, "work": 380, "most": 3} | REPORTS | more
    )


def late(name="late", **more):
    return job(name, **{"deadline": 300, "estimate": 45, "work": 75, "most": 1} | REPORTS | more)


def played(*jobs, **node):
    list(Node(list(jobs), **{"room": 0} | node).seconds())
    return jobs


def said(job, reason):
    return next(each.message for each in job.decisions if each.reason == reason)


def test_both_are_on_time_through_a_loan_and_one_is_late_without():
    assert [each.is_late for each in played(lender(), late(), shares=False)] == [False, True]
    rich, poor = played(lender(), late())
    assert not rich.is_late
    assert not poor.is_late
    assert "lends it to late" in said(rich, "Lent")
    assert "from lender" in said(poor, "Borrowed")
    assert "late no longer holds" in said(rich, "LoanEnded")


def test_pods_that_wait_for_room_do_not_get_the_loan():
    rich, poor = lender(estimate=1800, work=1140, most=9), late(estimate=135, work=225, most=3)
    played(rich, poor, waiting=random.Random(0))
    assert parse_cpu(said(poor, "Borrowed").split()[-3]) > WAITING_CPU
    assert not rich.is_late
    assert not poor.is_late


def test_a_hurried_job_lends_and_does_not_snatch_it_back():
    rich, poor = jobs = lender(deadline=3000, estimate=3000, work=3000, most=2), late()
    node, allocated = Node(list(jobs), room=0.9, hurried=True), []
    for _ in node.seconds():
        if poor.finish:
            break
        allocated += [rich.pod.requested] if rich.decided("Lent") else []
    assert not poor.is_late
    assert allocated
    assert allocated == sorted(allocated, reverse=True)


@pytest.mark.parametrize(
    "unfit",
    [
        {"namespace": "other"},
        {"estimate": None, "phases": (), "work": 1500},
        {"spec": {"cpu": {"min": "1", "max": "3"}}},
        {"spec": {"policy": {"type": "Step", "period": "1h"}}},
    ],
)
def test_some_jobs_have_nothing_to_lend(unfit):
    rich, poor = played(lender(**unfit), late())
    assert not rich.decided("Lent")
    assert not poor.decided("Borrowed")


@pytest.mark.parametrize("change", [{"suspend": True}, {"mode": Mode.RECOMMEND}])
def test_a_job_that_is_not_paced_lends_nothing(change):
    rich, poor = lender(), late()
    rich.resource.spec = rich.resource.spec.model_copy(update=change)
    played(rich, poor)
    assert rich.resource.status.resizes == 0
    assert poor.is_late


@pytest.mark.parametrize("fault", ["stale", "failing"])
def test_a_job_whose_samples_cannot_be_trusted_lends_nothing(fault):
    rich, poor = lender(), late(phases=(0.5, 1, 2, 2), estimate=70, work=95)
    sample = rich.take_sample

    def faulty(usage):
        if fault == "failing" or usage.at < START + 30:
            sample(usage)
        rich.readings = replace(
            rich.readings, usage_error="timeout" if fault == "failing" else None
        )

    rich.take_sample = faulty
    played(rich, poor)
    assert not rich.decided("Lent")
    assert played(lender(), late(phases=(0.5, 1, 2, 2), estimate=70, work=95))[0].decided("Lent")


def test_a_lender_is_on_time_though_a_stranger_takes_the_room_for_good():
    rich, poor = jobs = lender(), late()
    node, stranger = Node(list(jobs), room=0), Pod(0.0, 0.0)
    node.kubelet.pods.append(stranger)
    for _ in node.seconds():
        # As a pod does that is bound to the node by name, and so passes no scheduler.
        if (freed := rich.pod.allocated - rich.pod.requested) > 0:
            rich.pod.allocated = rich.pod.requested
            stranger.allocated = stranger.requested = round(stranger.allocated + freed, 3)
    assert stranger.allocated > 0
    assert poor.is_late
    assert not rich.is_late


def test_a_lender_whose_work_grows_recalls_the_loan():
    rich, poor = played(
        lender(work=560, phases=(1, 1, 1.6, 1.6, 1.6)), late(deadline=700, estimate=105, work=200)
    )
    assert "back to lender" in said(poor, "LoanRepaid")
    assert "from late" in said(rich, "LoanRecalled")


def test_the_job_that_cannot_be_saved_as_well_is_told_early():
    jobs = lender(), late(), late("later", deadline=320, work=130)
    for now in Node(list(jobs), room=0).seconds():
        if now == 150:
            break
    risk = jobs[2].resource.status.condition("AtRisk")
    assert (risk.status, risk.reason) == ("True", "OthersGoFirst")
    assert "goes to late" in risk.message
    assert not jobs[1].resource.status.holds("AtRisk")


@pytest.mark.parametrize("delay", range(7))
def test_a_restart_at_any_step_of_a_loan_changes_nothing(delay):
    def first_loan(restarts):
        rich, poor = jobs = lender(), late()
        node, began = Node(list(jobs), room=0), None
        for now in node.seconds():
            began = began or (now if poor.decided("Sharing") else None)
            if began and restarts and now == began + delay:
                node.restart_operator()
            if began and now == began + 20:
                return (
                    rich.pod.allocated,
                    poor.pod.allocated,
                    [each.reason for each in rich.decisions],
                )
        return None

    assert first_loan(restarts=True) == first_loan(restarts=False) is not None


def test_a_resting_lender_is_woken():
    rich = lender(deadline=20_000, estimate=20_000, work=13_000, phases=(1,), report_every=0.001)
    poor = late(deadline=2000, estimate=400, work=380, slow_from=900, slow_share=0.4)
    rested_at = None
    for now in Node([rich, poor], room=0.1).seconds():
        if rich.decided("Lent") or now > 2000:
            break
        rested_at = now if rich.subscriber.is_resting else rested_at
    assert rich.decided("Lent")
    assert now - rested_at < 15


def test_jobs_on_a_node_with_room_are_paced_as_if_alone():
    def story(shares):
        jobs = played(lender(), late(), room=5, shares=shares)
        return [(each.reconciles, each.decisions, each.resource.status) for each in jobs]

    assert story(shares=True) == story(shares=False)


def test_a_suspended_neighbour_with_a_waiting_raise_does_not_block_loans():
    rich, poor, third = jobs = lender(), late(), late("third", deadline=900, estimate=90, work=900)
    for _ in Node(list(jobs), room=0).seconds():
        if third.pod.requested > third.pod.allocated:
            third.resource.spec = third.resource.spec.model_copy(update={"suspend": True})
        if poor.finish:
            break
    assert third.resource.spec.suspend
    assert not poor.is_late
    assert poor.decided("Borrowed") == rich.decided("Lent") > 0


@pytest.mark.parametrize("is_busy", [True, False])
def test_a_first_run_with_no_estimate_borrows_only_what_it_can_use(is_busy):
    idle = {} if is_busy else {"slow_from": 0, "slow_share": 0.3}
    rich, poor = lender(), late(estimate=None, phases=(), **idle)
    poor.pod.allocated = poor.pod.requested = 0.15
    played(rich, poor)
    assert bool(poor.decided("Borrowed")) == is_busy
    assert poor.is_late != is_busy
    assert not rich.is_late


def test_the_end_of_a_loan_respects_a_maximum_that_was_lowered_meanwhile():
    rich, poor = jobs = lender(), late()
    most, asked = None, []
    for _ in Node(list(jobs), room=0).seconds():
        if most is None and poor.done > 70:
            most, spec = round(rich.pod.allocated + 0.05, 3), rich.resource.spec
            cpu = spec.cpu.model_copy(update={"max": most})
            rich.resource.spec = spec.model_copy(update={"cpu": cpu})
            rich.wake()
        asked += [rich.pod.requested] if most else []
    assert rich.decided("LoanEnded")
    assert max(asked) == most
