import pytest

from kubepace.api.deadlinejob.status import DeadlineJobStatus
from kubepace.deadlinejob.policy.goals import goals_for
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.deadlinejob.policy.workload import RunState, Workload
from tests.support.snapshots import START, Life, resource, run


def goals(running, spec=None, iterations_done=0, **shape):
    runs = [run(name=str(n)) for n in range(running)]
    status = DeadlineJobStatus(iterations_done=iterations_done)
    workload = Workload(state=RunState.RUNNING, **shape)
    found = goals_for(resource(**spec or {}).spec, status, workload, runs, START + 1000, START)
    return [each.goal for each in found]


@pytest.mark.parametrize(
    ("running", "shape", "later"),
    [
        (1, {}, [0]),
        (0, {"completions": 5, "parallelism": 2}, [2]),
        (2, {"completions": 5, "parallelism": 2}, [2, 1]),
        (2, {"completions": 5, "parallelism": 2, "succeeded": 2}, [1, 0]),
        (1, {"completions": 5, "parallelism": 2, "succeeded": 4}, [0]),
        (3, {"completions": 3, "parallelism": 8}, [0, 0, 0]),
        # The pods that are about to be created run beside the first, not after it.
        (1, {"completions": 3, "parallelism": 3}, [0]),
    ],
)
def test_queued_pods_fall_to_the_oldest_runs(running, shape, later):
    assert [goal.later_runs for goal in goals(running, **shape)] == later


def test_later_iterations_count_with_all_their_waves():
    spec = {"work": {"iterations": 4, "cpuSeconds": 100}}
    first, _ = goals(2, spec, iterations_done=1, completions=4, parallelism=2)
    assert (first.later_runs, first.estimate) == (1 + 2 * 2, 25)


@pytest.mark.parametrize(("kill_at", "deadline", "later"), [(200, 200, 0), (400, 1000, 2)])
def test_the_tighter_of_the_jobs_own_limit_and_the_deadline_is_the_goal(kill_at, deadline, later):
    [goal] = goals(1, {"work": {"iterations": 3}, "margin": "1m"}, kill_at=START + kill_at)
    assert (goal.deadline, goal.later_runs) == (
        START + deadline - 60 - PARAMETERS.wrap_up_seconds,
        later,
    )


def test_a_clock_time_stays_pinned_until_it_is_edited():
    life = Life(deadline="09:00")  # START is at 08:00 UTC.
    life.see(0, run())
    life.see(7200, run())
    assert life.status.deadline_at == START + 3600
    life.edit(deadline="08:30")
    life.see(7200, run())
    assert life.status.deadline_at == START + 86400 + 1800


def test_a_bad_zone_in_an_edit_leaves_the_job_paced_to_its_old_deadline():
    life = Life(deadline="09:00")
    life.see(0, run(2.0))
    life.edit(timeZone="Nowhere", cpu={"max": "3"})
    [resize] = life.see(10, run(2.0))
    assert (resize.cpu, life.status.deadline_at) == (3, START + 3600)
    assert life.reason("Stalled") == "UnknownTimeZone"


@pytest.mark.parametrize(
    "edit", [{"deadline": "500s"}, {"margin": "500s"}, {"cpu": {"min": "1", "max": "2"}}]
)
def test_an_edit_is_acted_on_at_once(edit):
    life = Life(work={"cpuSeconds": 300}, reserve=0)
    [launch] = life.see(0, state=RunState.ABSENT, ref=None)
    assert life.see(1, run(launch.cpu)) == ()
    life.edit(**edit)
    [resize] = life.see(2, run(launch.cpu))
    assert resize.cpu > 1.5 * launch.cpu
