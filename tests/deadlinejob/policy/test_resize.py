"""With no estimate a run always desires `cpu.max`, which leaves only the negotiation to test."""

import pytest

from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.policy.action_results import after_refusal
from kubepace.deadlinejob.policy.workload import CpuBounds, Obstacle, Readings, RunState
from tests.support.snapshots import START, Life, run


def sizes(actions):
    return [action.cpu for action in actions]


def blocked(allocated, requested, fits=None):
    return run(allocated, requested=requested, obstacle=Obstacle("NodeFull", "Deferred", fits))


def test_a_resize_is_asked_for_once_and_counted_when_confirmed():
    life = Life()
    assert sizes(life.see(0, run(0.5))) == [2]
    assert life.see(1, run(0.5, requested=2)) == ()
    assert (life.status.resizes, life.status.cpu) == (0, 0.5)
    life.see(2, run(2))
    assert (life.status.resizes, life.status.cpu) == (1, 2)


def test_a_lowered_limit_is_asked_back_now_and_then_though_the_request_is_right():
    life, throttled = Life(), run(2, limit_is_low=True)
    assert sizes(life.see(0, throttled)) == [2]
    assert life.see(5, throttled) == ()
    assert sizes(life.see(40, throttled)) == [2]
    assert life.see(80, run(2)) == ()


def test_a_resize_that_overtakes_the_start_is_counted_once():
    life = Life()
    life.see(0, run(0.5, state=RunState.WAITING))
    life.see(1, run(2, state=RunState.WAITING))
    life.see(2, run(0.5, requested=2))
    life.see(3, run(2))
    assert life.status.resizes == 1


def test_it_takes_what_fits_and_asks_for_the_rest_later():
    life = Life()
    life.see(0, run(0.5))
    assert life.see(1, blocked(0.5, 2, fits=0.8)) == ()
    assert sizes(life.see(4, blocked(0.5, 2, fits=0.8))) == [0.8]
    assert life.see(6, run(0.8)) == ()
    told = len(life.status.decisions)

    assert sizes(life.see(110, run(0.8))) == [2]
    assert sizes(life.see(114, blocked(0.8, 2, fits=0.8))) == [0.8]
    assert len(life.status.decisions) == told
    assert sizes(life.see(220, run(0.8))) == [2]
    life.see(221, run(2))
    assert life.status.runs[0].refusal is None


def test_without_figures_it_halves_the_gap_and_then_withdraws():
    life, asked = Life(), []
    actions = life.see(0, run(1.0))
    for at in range(4, 40, 4):
        if not actions or actions[0].cpu == 1:
            break
        actions = life.see(at, blocked(1.0, actions[0].cpu))
        asked += sizes(actions)
    assert asked == [1.5, 1.25, 1.125, 1.0]


def test_an_unplaced_pod_shrinks_to_the_minimum_and_grows_once_placed():
    life, size, asked = Life(cpu={"min": "300m", "max": "2"}), 2.0, []
    for at in range(7, 42, 7):
        obstacle = Obstacle("PodPending", "Insufficient cpu")
        for resize in life.see(
            at, run(size, state=RunState.WAITING, placed_at=None, obstacle=obstacle)
        ):
            size = resize.cpu
            asked.append(size)
    assert asked == [1, 0.5, 0.3]
    assert life.status.cpu_seconds_held == 0
    assert sizes(life.see(50, run(0.3, start=45))) == [2]


def test_an_outright_refusal_stalls_until_a_retry_works():
    life = Life()
    [resize] = life.see(0, run(0.5))
    life.store(after_refusal(life.status, resize, Obstacle("ResizeRefused", "forbidden"), START))
    assert life.see(1, run(0.5)) == ()
    assert life.reason("Stalled") == "ResizeRefused"
    assert sizes(life.see(101, run(0.5))) == [2]
    life.see(102, run(2))
    assert not life.status.holds("Stalled")


def test_a_refusal_by_the_api_server_is_not_counted_as_a_resize():
    life = Life()
    [resize] = life.see(0, run(0.5))
    life.store(after_refusal(life.status, resize, Obstacle("QuotaExceeded", "quota", 0.5), START))
    assert life.see(1, run(0.5)) == ()
    assert (life.status.resizes, life.reason("AtRisk")) == (0, "QuotaExceeded")


def test_a_resize_that_is_never_confirmed_is_a_risk():
    life = Life()
    life.see(0, run(0.5))
    life.see(40, run(0.5, requested=2, used=(35, 17)))
    assert life.reason("AtRisk") == "ResizeRefused"


def test_the_bounds_of_the_pod_outrank_the_spec():
    assert sizes(Life().see(0, run(0.5, bounds=CpuBounds(highest=0.7)))) == [0.7]
    assert sizes(Life().see(0, run(4, bounds=CpuBounds(lowest=3)))) == [3]


def test_suspension_stops_resizing_but_not_reporting():
    life = Life(suspend=True)
    assert life.see(20, run(0.5, used=(20, 10))) == ()
    assert life.status.cpu_seconds_used == 10


@pytest.mark.parametrize("reason", ["QuotaExceeded", "LimitTooLow", "ResizeRefused"])
@pytest.mark.parametrize(
    "stuck",
    [
        run(0.5),
        run(3),
        blocked(0.5, 2, fits=0.5),
        run(2, state=RunState.WAITING, placed_at=None, obstacle=Obstacle("PodPending", "no room")),
    ],
    ids=["raise", "shrink", "withdrawal", "unplaced"],
)
def test_a_refusal_is_not_answered_with_a_storm_of_requests(stuck, reason):
    life, asked = Life(), 0
    for tick in range(50):
        now = 20 + tick / 10
        for resize in life.see(now, stuck):
            asked += 1
            life.store(after_refusal(life.status, resize, Obstacle(reason, "no"), START + now))
    assert 1 <= asked <= 6


def test_a_raise_does_not_feed_on_itself_between_two_reads_of_the_progress():
    life = Life(deadline="130s", work={"cpuSeconds": 7}, progress={"http": {"port": 80}}, reserve=0)
    size, raises = 0.06, []
    for at in (10, 15, 20, 21, 22, 23, 24):
        read_at = min(at, 20)
        value = Progress(START + read_at, 0.06 * read_at / 21)
        usage = Usage(START + 10, 0.6)
        readings = Readings(usage=usage, value=value, progress_read_at=START + read_at)
        for resize in life.see(at, run(size if at > 20 else 0.06, readings=readings)):
            size = resize.cpu
            raises.append(at)
    assert 0.18 < size < 0.3
    assert raises[-1] <= 20
