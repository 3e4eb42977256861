"""How the tasks of a machine share its cores, and when they end as a result."""

import math
import random
from dataclasses import dataclass

import pytest

from benchmarks.pacing_simulator import Run, simulate
from kubepace.deadlinejob.pacing.model import Goal
from kubepace.deadlinejob.pacing.predictive import PredictivePolicy
from kubepace.deadlinejob.policy.parameters import PARAMETERS
from kubepace.simulate.jobs.cluster import CpuDemand, Timings, cores_per_request
from kubepace.simulate.jobs.deadlines import DeadlineSpec
from kubepace.simulate.jobs.model import MILLI, Host, Job, JobOptions, Size, Workload
from kubepace.simulate.jobs.pacers import KubepacePacer, Pacer, goal_for
from kubepace.simulate.jobs.power_rules import PowerRule
from kubepace.simulate.jobs.replay import Pacing, replay


@dataclass
class FixedRequest(Pacer):
    """A pacer that keeps one request, and may burst to one core."""

    request: float
    spec: DeadlineSpec = DeadlineSpec(due=math.inf, least=0.001, most=1, estimate=1)

    def desired(self, held, done, now):
        return self.request

    def settle(self, held, done, now):
        return 7.0

    def limit(self, held):
        return 1.0


def ends(jobs, requests, machines=1):
    """On machines of one core. A job whose request is None is not paced."""
    workload = Workload("t", tuple(jobs), (Host(Size(MILLI)),) * machines)
    pacers = [request and FixedRequest(request) for request in requests]
    return replay(workload, PowerRule(), Timings(), Pacing(lambda at, _: pacers[at])).ends


@pytest.mark.parametrize(
    ("demands", "share"),
    [
        ([], math.inf),
        ([(0.1, 1), (1, 3)], math.inf),
        ([(1, 4), (3, 4)], 1),
        ([(2, 1), (0.5, 4), (1, 4)], 2),
    ],
)
def test_what_one_task_leaves_goes_to_the_others_by_their_requests(demands, share):
    assert cores_per_request(4, [CpuDemand(*each) for each in demands]) == share


def test_a_job_slows_down_only_while_a_busy_neighbour_runs():
    # From 20 s to 60 s, the second job gets three quarters of the core.
    assert ends([Job(0, 100), Job(20, 30)], [0.1, 0.3]) == pytest.approx([130, 60])


@pytest.mark.parametrize(("use", "end"), [(0.8, 500), (0.2, 125)])
def test_a_job_gets_what_an_unpaced_neighbour_does_not_use(use, end):
    neighbour = Job(0, 1000, size=Size(800), use=use)
    assert ends([neighbour, Job(0, 100)], [None, 0.2]) == pytest.approx([1000, end])


def test_a_job_is_slowed_only_in_the_phases_in_which_it_lacks_cpu():
    neighbour = Job(0, 1000, size=Size(500), use=0.5)
    phased = Job(0, 200, use=0.6, phases=(0.2, 1.0))
    assert ends([neighbour, phased], [None, 0.5]) == pytest.approx([1000, 100 + 200])


def test_a_job_that_is_still_starting_takes_no_cpu():
    assert ends([Job(0, 20), Job(0, 10, startup=30)], [0.5, 0.5]) == pytest.approx([20, 40])


def test_a_parallel_job_goes_at_the_pace_of_its_busiest_machine():
    neighbour = Job(0, 1000, size=Size(400), use=0.4)
    found = ends([neighbour, Job(0, 60, width=2)], [None, 0.6], machines=2)
    assert found == pytest.approx([1000, 100])


class CappedPacer(KubepacePacer):
    def limit(self, held):
        return held


@pytest.mark.parametrize(("work", "allowed"), [(30, 100), (60, 120), (900, 2000)])
def test_a_job_with_no_idle_cpu_goes_as_it_does_when_played_second_by_second(work, allowed):
    known = {"min_cpu": 0.1, "max_cpu": 1, "estimate": work, "uncertainty": 0, "reserve": 0}
    goal = Goal(start=0, deadline=allowed - PARAMETERS.wrap_up_seconds, original_cpu=1, **known)
    fine = simulate(Run(goal=goal, work=work), PredictivePolicy(), random.Random(1))

    job, spec = (
        Job(0, work, startup=3),
        DeadlineSpec(due=allowed, least=0.1, most=1, estimate=work),
    )
    options = JobOptions(estimate_error=0, reserve=0)
    pacer = CappedPacer(job, spec, options, goal_for(job, spec, options, 0))
    workload = Workload("t", (job,), (Host(Size(MILLI)),))
    ours = replay(workload, PowerRule(), Timings(), Pacing(lambda *_: pacer))
    assert ours.ends[0] == pytest.approx(fine.finish, rel=0.05)
    assert ours.cpu.total(ours.ended) / MILLI == pytest.approx(fine.core_seconds, rel=0.05)
