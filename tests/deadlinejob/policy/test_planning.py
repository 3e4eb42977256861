"""What a job tells the planner, and what it does about its orders."""

from dataclasses import replace

import pytest

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import MAX_NODE_USES, Size, WorkloadRef
from kubepace.api.resource import Reason
from kubepace.api.units import format_time
from kubepace.deadlinejob.policy.action_results import after_refusal, after_success
from kubepace.deadlinejob.policy.decide import decide
from kubepace.deadlinejob.policy.planning import node_uses
from kubepace.deadlinejob.policy.pod_changes import PodView
from kubepace.deadlinejob.policy.workload import (
    BoundPod,
    Gate,
    HoldPod,
    Obstacle,
    ReleasePod,
    Resize,
    RunState,
    Workload,
)
from kubepace.planner.controller import NO_RIGHTS
from kubepace.planner.policy.model import Order, PlannerView
from kubepace.planner.policy.plan import HELD, NEEDS_NODE, SHARING
from tests.support.snapshots import START, Life, run

WORK = {"cpuSeconds": 600, "uncertainty": 0.05}
PATIENT = {"deadline": "8h", "start": "Planned", "work": WORK}
STEERED = Order(0.3, Reason("Steered", "It has room"), ("n1",), releases=True)
WAIT = Order(None, HELD)
HELD_ALREADY = Gate(START + 3600, is_held=True)


def pod(cpu=1.0, **more):
    size = Size(cpu=more.get("requested", cpu))
    view = PodView(name="pod", container="main", requested=size, allocated=size, annotations={})
    return run(cpu, **{"view": view, "original": Size(cpu=1), "capped": False} | more)


def at_gate(gate=Gate()):  # noqa: B008
    return pod(state=RunState.WAITING, placed_at=None, gate=gate, waiting_for="SchedulingGated")


def bound(cpu, **more):
    return pod(cpu, pod=BoundPod("pod", "n1"), **more)


def ordering(order=None, at=0, **more):
    orders = {"pod": order} if order else {}
    times = dict.fromkeys(orders, START + at)
    return PlannerView(orders=orders, ordered_at=times, hostnames={"n1": "host-1"}, **more)


def step(life, at, planner, *runs, **workload):
    fields = {"state": RunState.RUNNING, "ref": WorkloadRef(name="j", uid="j"), "created_at": START}
    result = decide(life.job, Workload(runs=runs, **fields | workload), START + at, planner=planner)
    status = result.status
    for action in result.actions:
        status = after_success(status, action, START + at)
    life.store(status)
    return result


def latest_start(planner=None, workload=None, **spec):
    result = step(Life(**PATIENT | spec), 0, planner or ordering(), at_gate(), **workload or {})
    start = result.planning.demands["pod"].latest_start
    return start and start - START


def of_kind(kind, result):
    return [action for action in result.actions if isinstance(action, kind)]


class TestTheLatestStart:
    def test_it_leaves_time_for_the_run_its_reserve_and_a_new_node(self):
        # An estimate says nothing of waits, so they are feared to be four times the work.
        plain = latest_start()
        assert 8 * 3600 - plain == pytest.approx(5 * 600 * 1.16, abs=90)
        assert 8 * 3600 - latest_start(reserve=9) == pytest.approx(10 * 600 * 1.16, abs=150)
        assert latest_start(ordering(node_start=180)) == pytest.approx(plain - 180)

    def test_a_wild_guess_starts_earlier_than_its_reserve_asks(self):
        wild = latest_start(work={"cpuSeconds": 600, "uncertainty": 1})
        assert 8 * 3600 - wild == pytest.approx(600 * 20.1, abs=90)

    @pytest.mark.parametrize(
        "spec", [{"start": "Now"}, {"work": {}}, {"policy": {"type": "Step"}}], ids=str
    )
    def test_there_is_none_unless_it_is_planned_and_its_work_is_known(self, spec):
        assert latest_start(**spec) is None

    def test_a_kill_timer_runs_while_it_waits(self):
        assert latest_start(workload={"kill_at": START + 8 * 3600}) < 4 * 3600 - 2 * 600

    def test_the_pods_that_must_follow_it_count(self):
        alone, in_turn = latest_start(reserve=0), {"completions": 4}
        first = latest_start(reserve=0, workload=in_turn, work=WORK | {"cpuSeconds": 2400})
        assert alone - first > 3 * 600

    def test_it_is_never_after_start_by(self):
        assert latest_start(startBy=format_time(START + 900)) == 900


class TestAGatedPod:
    def test_it_waits_unchanged_for_its_order(self):
        result = step(Life(**PATIENT), 0, ordering(), at_gate())
        assert (result.actions, result.planning.needs_plan) == ((), True)
        assert result.requeue_after <= 0.5

    def test_it_is_sized_and_then_steered_by_its_nodes_label(self):
        life = Life(**PATIENT)
        resize, release = step(life, 0, ordering(STEERED), at_gate()).actions
        assert (resize.cpu, release.hostnames) == (0.3, ("host-1",))
        assert life.status.decisions[-1].message == "pod is released: It has room"

    def test_it_gets_exactly_the_room_that_was_made(self):
        resize, _ = step(
            Life(**PATIENT), 0, ordering(replace(STEERED, cpu=0.98)), at_gate()
        ).actions
        assert resize.cpu == 0.98

    def test_a_held_one_keeps_its_size_and_says_why_and_until_when(self):
        life = Life(**PATIENT)
        [hold] = step(life, 0, ordering(WAIT), at_gate()).actions
        assert isinstance(hold, HoldPod)
        assert life.status.hold.latest_start == int(hold.until)

        later = step(life, 600, ordering(WAIT), at_gate(Gate(int(hold.until), is_held=True)))
        assert (later.actions, later.requeue_after) == ((), 300)
        assert (life.reason("Ready"), life.status.holds("AtRisk")) == ("Held", False)
        assert [each.reason for each in life.status.decisions] == ["Held"]

    def test_one_with_no_cpu_request_is_planned_like_any_other(self):
        bare = replace(at_gate(), requested=0.0, allocated=0.0, original=Size(cpu=0))
        assert of_kind(HoldPod, step(Life(**PATIENT), 0, ordering(WAIT), bare))
        assert not of_kind(Resize, step(Life(**PATIENT), 0, ordering(), bare))

    def test_a_first_run_needs_room_only_for_what_it_asked_for(self):
        demand = step(Life(cpu={"max": "16"}), 0, ordering(), at_gate()).planning.demands["pod"]
        assert (demand.floor, demand.use, demand.desired, demand.takes_leftover) == (1, 1, 16, True)

    def test_its_job_wakes_in_time_to_release_it_without_an_order(self):
        life = Life(**PATIENT)
        [hold] = step(life, 0, ordering(WAIT), at_gate()).actions
        held, soon = at_gate(Gate(hold.until, is_held=True)), hold.until - START - 5
        wakes_at = soon + step(life, soon, ordering(WAIT), held).requeue_after
        assert START + wakes_at < hold.until
        assert of_kind(ReleasePod, step(life, wakes_at, ordering(WAIT), held))

    def test_an_earlier_deadline_moves_the_time_on_the_pod(self):
        far = Gate(START + 7 * 3600, is_held=True)
        [hold] = step(Life(**PATIENT | {"deadline": "2h"}), 0, ordering(WAIT), at_gate(far)).actions
        assert hold.until < START + 2 * 3600

    def test_it_is_released_on_time_even_if_the_order_to_hold_it_stands(self):
        life = Life(**PATIENT, startBy=format_time(START + 3600))
        assert step(life, 3590, ordering(WAIT), at_gate(HELD_ALREADY)).requeue_after < 10
        assert of_kind(ReleasePod, step(life, 3599.5, ordering(WAIT), at_gate(HELD_ALREADY)))

    def test_a_failing_planner_holds_no_new_pod_and_drops_no_hold(self):
        failing = ordering(is_failing=True)
        [release] = of_kind(ReleasePod, step(Life(**PATIENT), 0, failing, at_gate()))
        assert release.hostnames == ()
        assert not of_kind(ReleasePod, step(Life(**PATIENT), 0, failing, at_gate(HELD_ALREADY)))

    def test_with_no_planner_it_is_released_and_its_owner_is_told_once(self):
        life, off = Life(**PATIENT), PlannerView(why_off=NO_RIGHTS)
        assert of_kind(ReleasePod, step(life, 0, off, at_gate(HELD_ALREADY)))
        step(life, 1, off, bound(0.1))
        assert [each.message for each in life.status.decisions].count(NO_RIGHTS.message) == 1

    @pytest.mark.parametrize("spec", [{"mode": "Recommend"}, {"suspend": True}], ids=str)
    def test_a_job_that_may_not_act_only_lifts_the_gate(self, spec):
        result = step(Life(**PATIENT | spec), 0, ordering(STEERED), at_gate(HELD_ALREADY))
        [release] = result.actions
        assert (release.hostnames, result.planning.demands) == ((), {})

    @pytest.mark.parametrize(("start", "patience"), [("Now", 1.5), ("Planned", 20)])
    def test_it_waits_for_its_neighbours_to_shrink_but_not_for_ever(self, start, patience):
        life, planner = (
            Life(**PATIENT | {"start": start}),
            ordering(replace(STEERED, awaits_room=True)),
        )
        assert step(life, patience - 0.1, planner, at_gate()).actions == ()
        assert of_kind(ReleasePod, step(life, patience, planner, at_gate()))

    def test_a_refused_release_stalls_the_job_and_is_tried_again_later(self):
        life, planner = Life(**PATIENT), ordering(replace(STEERED, cpu=1.0))
        [release] = step(life, 0, planner, at_gate()).actions
        life.store(after_refusal(life.status, release, Obstacle("GateRefused", "no"), START))
        assert (step(life, 1, planner, at_gate()).actions, life.reason("Stalled")) == (
            (),
            "GateRefused",
        )
        assert of_kind(ReleasePod, step(life, 16, planner, at_gate()))

    def test_a_wait_that_makes_the_job_late_is_blamed_on_kubepace(self):
        life = Life(**PATIENT)
        step(life, 3000, ordering(STEERED), at_gate(HELD_ALREADY))
        assert life.status.ledger.seconds_slowed == 3000


@pytest.mark.parametrize(
    ("spec", "planner", "cpu", "is_gated"),
    [
        ({}, PlannerView(gates_own_jobs=True), 1, True),
        ({"start": "Now"}, PlannerView(gates_own_jobs=True), 0.1, True),
        ({"start": "Now"}, PlannerView(), 0.1, False),
        ({"mode": "Recommend"}, PlannerView(gates_own_jobs=True), None, False),
    ],
)
def test_an_own_job_gets_the_gate_without_a_webhook_and_is_not_held_shrunk(
    spec, planner, cpu, is_gated
):
    absent = {"state": RunState.ABSENT, "ref": None, "original": Size(cpu=1)}
    [launch] = step(Life(**PATIENT | spec), 0, planner, **absent).actions
    assert (launch.cpu, launch.gated) == (cpu, is_gated)


class TestARunningPod:
    TIGHT = {"deadline": "1000s", "reserve": 0, "work": WORK}

    def test_an_order_overrules_its_pacing_but_not_its_floor(self):
        def size(cpu):
            planner = ordering(Order(cpu, SHARING))
            result = step(Life(**self.TIGHT), 10, planner, bound(2, used=(10, 10)))
            return of_kind(Resize, result)[0].cpu, result.planning.demands["pod"].floor

        assert size(0.9)[0] == 0.9
        lowest, floor = size(0.1)
        assert lowest == floor > 0.6

    def test_it_asks_for_no_more_than_a_full_node_has_for_it_and_is_at_risk(self):
        life, short = Life(**self.TIGHT), ordering(Order(0.3, SHARING, is_short=True))
        [resize] = of_kind(Resize, step(life, 10, short, bound(0.2, used=(10, 2))))
        assert (resize.cpu, life.reason("AtRisk")) == (0.3, "NodeFull")
        failing = replace(short, is_failing=True)
        assert of_kind(Resize, step(life, 11, failing, bound(0.3, used=(10, 2))))[0].cpu > 0.6

    def test_a_raise_that_the_planner_grants_waits_at_the_kubelet(self):
        def withdraws(order, at):
            life, full = Life(**self.TIGHT), Obstacle("NodeFull", "Deferred", 0.2, is_queued=True)
            [raised] = step(life, 10, ordering(), bound(0.2, used=(10, 2))).actions
            waiting = bound(0.2, requested=raised.cpu, obstacle=full, used=(at, at / 5))
            result = step(life, at, ordering(order and replace(order, cpu=raised.cpu)), waiting)
            return [each.cpu for each in of_kind(Resize, result)] == [0.2]

        granted = Order(0, SHARING)
        assert (withdraws(None, 15), withdraws(granted, 15), withdraws(granted, 45)) == (
            True,
            False,
            True,
        )

    def test_it_is_not_halved_while_it_waits_for_a_new_node(self):
        def sizes(order):
            life, no_room = Life(**PATIENT), Obstacle("PodPending", "Insufficient cpu")
            pending = pod(state=RunState.WAITING, placed_at=None, obstacle=no_room)
            return [each.cpu for each in of_kind(Resize, step(life, 30, ordering(order), pending))]

        assert (sizes(Order(1.0, NEEDS_NODE, releases=True)), sizes(None)) == ([], [0.1])

    def test_it_is_never_halved_below_its_floor(self):
        life, no_room = Life(**self.TIGHT), Obstacle("PodPending", "Insufficient cpu")
        pending = pod(state=RunState.WAITING, placed_at=None, obstacle=no_room)
        [shrink] = step(life, 30, ordering(), pending).actions
        assert 0.6 < shrink.cpu < 1

    def test_a_new_leader_takes_no_cpu_back_until_it_has_heard_from_all(self):
        life = Life(**PATIENT)
        step(life, 10, ordering(Order(1.5, SHARING)), bound(1, used=(10, 10)))
        new = ordering(since=START + 100)
        assert not of_kind(Resize, step(life, 105, new, bound(1.5, used=(100, 100))))
        assert of_kind(Resize, step(life, 140, new, bound(1.5, used=(135, 135))))

    @pytest.mark.parametrize(
        "order", [Order(1.5, SHARING), Order(1, SHARING)], ids=["resized", "kept"]
    )
    def test_a_slow_takeover_takes_no_cpu_back_either(self, order):
        life = Life(**PATIENT)
        step(life, 10, ordering(order), bound(1, used=(10, 10)))
        slow = ordering(since=START + 100, is_taking_over=True)
        assert not of_kind(Resize, step(life, 200, slow, bound(order.cpu, used=(195, 195))))
        done = ordering(since=START + 100)
        assert of_kind(Resize, step(life, 240, done, bound(order.cpu, used=(235, 235))))

    def test_a_loan_that_an_earlier_release_stored_ends_and_the_lender_is_raised_again(self):
        life = Life(**self.TIGHT)
        step(life, 10, ordering(), bound(0.7, used=(10, 7)))
        stored = life.job.to_json()
        stored["status"]["runs"][0]["loan"] = {"own": "700m", "parties": {"r": {"job": "other"}}}
        life.job = DeadlineJob.model_validate(stored)

        [raised] = of_kind(Resize, step(life, 40, ordering(), bound(0.3, used=(40, 20))))
        assert raised.cpu >= 0.6
        assert life.status.runs[0].samples[0] == [START + 10, 7]


def test_the_nodes_of_a_job_are_kept_with_their_times_and_within_bounds():
    def on(node, **more):
        return run(name=node, pod=BoundPod(node, node), **more)

    first = node_uses(None, [on("a", start=5)], START + 10)
    moved = node_uses(
        first, [on("a", end=20, state=RunState.FAILED), on("b", start=30)], START + 40
    )
    assert [(use.name, use.since, use.until) for use in moved] == [
        ("a", START + 5, START + 20),
        ("b", START + 30, None),
    ]
    wide = [on(f"n{index}") for index in range(2 * MAX_NODE_USES)]
    full = node_uses(moved, wide, START + 50)
    assert [use.name for use in full] == [each.name for each in wide[:MAX_NODE_USES]]
    assert node_uses(full, wide, START + 60) == full


@pytest.mark.parametrize(("at", "reason"), [(20, "OnTrack"), (40, "PodPending")])
def test_a_pod_that_awaits_its_plan_is_a_risk_only_once_it_is_overdue(at, reason):
    life = Life(work={"cpuSeconds": 100})
    step(life, at, ordering(), at_gate(Gate(START + 30)))
    assert life.reason("AtRisk") == reason


def test_the_wait_for_room_ends_before_the_pod_is_overdue():
    late, gated = ordering(replace(STEERED, awaits_room=True), at=28.5), at_gate(Gate(START + 30))
    assert not of_kind(ReleasePod, step(Life(work=WORK), 28.8, late, gated))
    assert of_kind(ReleasePod, step(Life(work=WORK), 29.2, late, gated))


@pytest.mark.parametrize(("waited", "seconds"), [(5, 3), (30, 3), (600, 60), (7200, 300)])
def test_a_pod_with_no_node_is_left_for_longer_the_longer_it_has_waited(waited, seconds):
    pending = pod(0.1, state=RunState.WAITING, placed_at=None, waiting_for="Unschedulable")
    result = step(Life(**PATIENT), waited, ordering(), pending)
    assert (result.actions, result.requeue_after) == ((), pytest.approx(seconds, abs=0.1))


def test_a_pod_that_has_long_had_no_room_is_halved_on_time_once_its_order_ends():
    def pending(cpu):
        no_room = Obstacle("PodPending", "Insufficient cpu")
        return pod(cpu, state=RunState.WAITING, placed_at=None, obstacle=no_room)

    life, awaiting_node = Life(cpu={"max": "1"}), ordering(Order(1.0, NEEDS_NODE, releases=True))
    waiting = step(life, 600, awaiting_node, pending(1))
    assert (waiting.actions, waiting.planning.demands["pod"].lacks_room) == ((), True)
    assert 600 + waiting.requeue_after < life.status.runs[0].refusal.retry_at - START + 0.1

    life = Life(**PATIENT)
    [shrink] = step(life, 600, ordering(), pending(1)).actions
    assert step(life, 600, ordering(), pending(shrink.cpu)).requeue_after < 3.1


def test_a_lower_maximum_takes_effect_during_a_takeover():
    life = Life(**PATIENT)
    step(life, 10, ordering(Order(1.5, SHARING)), bound(1, used=(10, 10)))
    life.edit(cpu={"max": "1"})
    slow = ordering(since=START + 100, is_taking_over=True)
    assert of_kind(Resize, step(life, 200, slow, bound(1.5, used=(195, 195))))[0].cpu == 1
