"""Which phase a group is in, and how far it has come."""

from kubepace.bandwidthpool.policy.groups import JobProgress, PodProgress, phase_of
from kubepace.bandwidthpool.policy.tiering.model import Phase

JOBS = {"j1": JobProgress("j1", "nightly", 100, 7), "j2": JobProgress("j2", "single", 1)}


def test_plain_pods_have_no_phase():
    assert phase_of([PodProgress()], [], {}) is None
    assert phase_of([], [], JOBS) is None


def test_a_job_is_a_phase_of_its_completions():
    assert phase_of([PodProgress(job_uid="j1")] * 3, [], JOBS) == Phase("nightly", "j1", 7, 100)
    assert phase_of([PodProgress(job_uid="j2")], [], JOBS) == Phase("single", "j2", 0, 1)


def test_an_annotation_outranks_completions():
    jobs = {"j": JobProgress("j", "queue", None, 3, total=40)}
    assert phase_of([PodProgress(job_uid="j")], [], jobs) == Phase("queue", "j", 3, 40)
    assert phase_of([PodProgress("map", "j1", total=9)], [], JOBS) == Phase("map", "map", 7, 9)


def test_labelled_pods_count_those_that_succeeded_or_say_it_themselves():
    ended = [PodProgress("map"), PodProgress("map"), PodProgress("sort")]
    assert phase_of([PodProgress("map", total=5)], ended, {}) == Phase("map", "map", 2, 5)
    working = [PodProgress("map", total=5, done=3), PodProgress("map", done=9)]
    assert phase_of(working, ended, {}) == Phase("map", "map", 5, 5)
    assert phase_of([PodProgress("map")], ended, {}) == Phase("map", "map")


def test_it_takes_most_workers_to_make_a_phase():
    assert (
        phase_of([PodProgress("map"), PodProgress("map"), PodProgress("sort")], [], {}).name
        == "map"
    )
    assert phase_of([PodProgress(job_uid="j1"), PodProgress(job_uid="j2")], [], JOBS) is None


def test_a_labelled_phase_goes_on_while_its_jobs_come_and_go():
    assert len({phase_of([PodProgress("map", uid)], [], JOBS).run for uid in JOBS}) == 1
