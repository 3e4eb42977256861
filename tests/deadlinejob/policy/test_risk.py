import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.resource import Reason
from kubepace.common.samples import Progress, Usage
from kubepace.deadlinejob.policy.workload import Obstacle, Readings, RunState
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from tests.support.snapshots import START, Life, run


def test_a_job_that_can_catch_up_is_behind_but_not_at_risk():
    life = Life(work={"cpuSeconds": 600}, reserve=0)
    life.see(300, run(0.1, used=(295, 29)))
    assert (life.status.pace, life.reason("AtRisk")) == ("Behind", "OnTrack")
    assert life.status.predicted_finish < life.status.deadline_at


def test_progress_shows_that_the_maximum_is_too_low_long_before_the_deadline():
    life = Life(work={"cpuSeconds": 600}, progress={"http": {"port": 80}})
    for at in range(15, 250, 15):
        readings = Readings(usage=Usage(START + at, 2 * at), value=Progress(START + at, at / 2500))
        life.see(at, run(2, readings=readings))
    assert life.reason("AtRisk") == "CpuMaxTooLow"
    assert life.status.predicted_finish > life.status.deadline_at


def test_with_the_work_unknown_so_is_the_risk():
    life = Life()
    life.see(20, run(2, used=(15, 30)))
    assert life.status.condition("AtRisk").status == "Unknown"
    assert life.status.predicted_finish is None


def test_a_job_that_cannot_start_has_no_forecast_until_it_can():
    life = Life(work={"cpuSeconds": 100})
    life.see(5, state=RunState.ABSENT, ref=None, stall=Reason("JobNotFound", "There is no Job"))
    assert life.status.predicted_finish is None
    life.see(10, run())
    assert life.status.predicted_finish < life.status.deadline_at


@pytest.mark.parametrize("at", [5, 200])
@pytest.mark.parametrize(
    ("runs", "workload"),
    [
        ([run(state=RunState.WAITING, waiting_for="ImagePullBackOff")], {}),
        ([], {"obstacle": Obstacle("QuotaExceeded", "no room")}),
    ],
)
def test_a_job_whose_pod_cannot_start_has_no_forecast(runs, workload, at):
    life = Life(work={"cpuSeconds": 100})
    life.see(at, *runs, **workload)
    assert (life.status.predicted_finish, life.status.pace) == (None, None)


def test_the_last_recommendation_stands_when_the_work_is_done():
    life = Life(mode="Recommend", work={"cpuSeconds": 100})
    life.see(20, run(used=(15, 15)))
    recommended = life.status.recommended_cpu
    life.see(102, run(state=RunState.SUCCEEDED, end=101), succeeded=1)
    assert life.status.recommended_cpu == recommended > 0


def test_one_failed_poll_is_no_alarm_but_a_lasting_one_is():
    life = Life(work={"cpuSeconds": 100})
    failing = Readings(usage=Usage(START + 10, 5), usage_error="the kubelet did not answer")
    life.see(25, run(readings=failing))
    assert life.reason("AtRisk") == "OnTrack"
    life.see(45, run(readings=failing))
    assert life.reason("AtRisk") == "NoMetrics"
    assert "the kubelet did not answer" in life.status.condition("AtRisk").message


def test_a_run_that_is_met_late_is_not_judged_before_its_first_poll():
    life = Life(work={"cpuSeconds": 600})
    life.see(200, run(readings=Readings(is_waiting=True)))
    assert not life.status.holds("AtRisk")
    life.see(201, run(readings=Readings()))
    assert life.reason("AtRisk") == "NoMetrics"


def test_a_slow_start_is_blamed_on_the_pod_not_on_the_maximum():
    life = Life(work={"cpuSeconds": 600}, reserve=0)
    life.see(100, run(2, state=RunState.WAITING))
    assert life.reason("AtRisk") == "OnTrack"
    life.see(800, run(2, state=RunState.WAITING))
    assert life.reason("AtRisk") == "PodPending"


def test_the_cause_outlasts_the_miss_and_an_extension_lifts_it():
    life = Life(work={"cpuSeconds": 600})
    life.see(900, obstacle=Obstacle("QuotaExceeded", "no room"))
    life.see(1010, run(2, start=1000))
    assert (life.reason("AtRisk"), life.reason("DeadlineMet")) == ("QuotaExceeded", "Missed")
    life.edit(deadline="2h")
    life.see(1011, run(2, start=1000))
    assert (life.reason("AtRisk"), life.reason("DeadlineMet")) == ("OnTrack", "NotYetDue")


def test_status_says_when_no_progress_line_was_seen():
    life = Life(progress={"log": {}})
    log = read_log(ReaderState(), [LogLine(START + 5, "accuracy 97%")], LogRule(), [])
    life.see(20, run(readings=Readings(log=log)))
    assert (life.status.progress, life.status.progress_line) == (None, None)
    assert life.status.progress_note


@given(
    policy=st.sampled_from(["Predictive", "Step"]),
    estimate=st.floats(1, 3000),
    held=st.integers(100, 2000),
    times=st.lists(st.integers(100, 1500), min_size=1, max_size=8).map(sorted),
    sample=st.none() | st.tuples(st.integers(1, 10), st.floats(0, 20)),
)
def test_missing_or_stale_metrics_never_shrink_a_job(policy, estimate, held, times, sample):
    life, size = Life(work={"cpuSeconds": estimate}, policy={"type": policy}), held / 1000
    for at in times:
        for resize in life.see(at, run(size, used=sample)):
            assert resize.cpu > size
            size = resize.cpu
    assert life.reason("AtRisk") == "NoMetrics"


def test_a_job_that_is_only_wrapping_up_is_not_at_risk():
    life = Life(work={"cpuSeconds": 900})
    life.see(900, run(used=(895, 895)))
    life.see(902, run(state=RunState.SUCCEEDED, end=901), succeeded=1)
    assert life.reason("AtRisk") == "OnTrack"


def test_an_edit_that_is_first_seen_with_the_end_is_reported():
    life = Life()
    life.see(10, run())
    life.edit(job={"template": {}})
    life.see(30, state=RunState.SUCCEEDED, ended_at=START + 20)
    assert (life.status.phase, life.status.holds("EditIgnored")) == ("Succeeded", True)


def test_a_forecast_that_is_late_only_for_a_moment_raises_no_alarm():
    life = Life(work={"cpuSeconds": 600}, progress={"http": {"port": 80}})
    for at, fraction in ((10, 0.002), (15, 0.003), (25, 0.08)):
        readings = Readings(usage=Usage(START + at, 2 * at), value=Progress(START + at, fraction))
        life.see(at, run(2, readings=readings))
        assert (life.status.runs[0].late_since is not None) == (at < 25)
        assert life.reason("AtRisk") == "OnTrack"


def test_nothing_is_decided_from_stored_readings_while_fresh_ones_are_on_their_way():
    life = Life(work={"cpuSeconds": 600})
    life.see(20, run(used=(15, 15)))
    before = life.status
    assert life.see(700, run(readings=Readings(is_waiting=True))) == ()
    assert life.status == before


def test_a_failing_source_holds_back_a_shrink_even_while_its_last_sample_is_recent():
    def sizes(error):
        life = Life(work={"cpuSeconds": 100})
        readings = Readings(usage=Usage(START + 10, 20), usage_error=error)
        life.see(15, run(2, readings=readings))
        life.edit(deadline="10h")
        return [resize.cpu for resize in life.see(45, run(2, readings=readings))]

    [shrunk] = sizes(None)
    assert shrunk < 2
    assert sizes("the kubelet did not answer") == []


def test_a_raise_that_the_kubelet_is_slow_to_grant_is_not_blamed_on_the_program():
    life = Life(work={"cpuSeconds": 100})
    for at in (15, 30, 45, 60):
        life.see(at, run(0.2, used=(at, 0.2 * at)))
    life.edit(deadline="160s")
    [raised] = life.see(61, run(0.2, used=(60, 12)))
    for at in (62, 72, 82):
        life.see(at, run(0.2, requested=raised.cpu, used=(at, 0.2 * at)))
    assert life.status.runs[0].pacing["meter"].get("ceiling") is None


@pytest.mark.parametrize(
    ("stalled_share", "reason", "words"),
    [(0.01, "CannotUseMoreCpu", "the program uses only"), (0.7, "CpuMaxTooLow", "its node gives")],
)
def test_pressure_says_whether_the_node_or_the_program_is_slow(stalled_share, reason, words):
    life = Life(work={"cpuSeconds": 700}, cpu={"max": "1"})
    for at in range(15, 301, 15):
        usage = Usage(START + at, 0.3 * at, stalled_share * at)
        life.see(at, run(1.0, readings=Readings(usage=usage)))
    assert life.reason("AtRisk") == reason
    assert words in life.status.condition("AtRisk").message
