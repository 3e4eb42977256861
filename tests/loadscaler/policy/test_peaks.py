import pytest

from kubepace.loadscaler.policy.parameters import PARAMETERS
from tests.loadscaler.policy.fleets import Run

BAND = {"scaleUp": {"cpuPercent": 80}, "scaleDown": {"cpuPercent": 60, "lookBack": "10m"}}


@pytest.mark.parametrize("step", ["One", "Proportional"])
def test_replicas_that_a_recent_load_needed_stay_until_it_is_long_past(step):
    run = Run(step=step, **BAND)
    run.hold(0, 0, cpu=75, ready=10)
    proposal = run.hold(15, 600, cpu=10, ready=10)
    assert (proposal.count, proposal.why.reason) == (10, "RecentPeak")
    assert "needed 10 replicas" in proposal.why.message
    assert run.hold(615, 615, cpu=10, ready=10).count < 10


def test_a_step_down_stops_at_the_peak_which_outlives_the_step():
    run = Run(step="Proportional", **BAND)
    run.hold(0, 0, cpu=64, ready=10)
    assert run.hold(15, 135, cpu=10, ready=10).count == 8
    run.act(135)
    assert run.hold(150, 400, cpu=10, ready=8).count == 8


def test_a_peak_adds_no_replica():
    run = Run(**BAND)
    run.hold(0, 0, cpu=500)
    assert run.hold(15, 300, cpu=10).count == 2


def test_nothing_is_remembered_unless_it_is_asked_for():
    run = Run()
    run.hold(0, 60, cpu=50)
    assert not run.state.peaks


def test_few_peaks_are_kept_and_none_is_forgotten_early():
    run = Run(**BAND)
    loads = {now: 100 - now for now in range(60)}
    for now, needed in loads.items():
        run.hold(now, now, cpu=80 * needed, ready=1)
    peaks = run.state.peaks
    assert len(peaks) == PARAMETERS.max_peaks
    for now, needed in loads.items():
        assert any(peak.at >= now and peak.replicas >= needed for peak in peaks)
