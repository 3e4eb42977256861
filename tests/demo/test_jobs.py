"""The demo's figures come from the pods' status, and its table tells the truth."""

import pytest
from rich.console import Console

from kubepace.api.units import format_time
from kubepace.demo import run
from kubepace.demo.jobs import DEADLINE_SECONDS, PACED, JobRecord

CREATED = 1_800_000_000


def see(record, now, cpu, finished=None, exit_code=0):
    state = {"running": {"startedAt": format_time(CREATED + 2)}}
    if finished:
        end = {"finishedAt": format_time(CREATED + finished), "exitCode": exit_code}
        state = {"terminated": state["running"] | end}
    container = {"state": state, "resources": {"requests": {"cpu": cpu}}}
    record.now = now
    record.observe_pod({"status": {"containerStatuses": [container]}})


def printed(renderable):
    console = Console(width=80, force_terminal=False)
    with console.capture() as capture:
        console.print(renderable)
    return capture.get()


@pytest.fixture
def record():
    return JobRecord(PACED, CREATED)


def test_the_mean_weighs_each_size_by_how_long_it_was_held(record):
    see(record, 3, "100m")
    see(record, 12, "400m")
    see(record, 30, "400m")
    see(record, 50, "400m", finished=42)
    assert record.mean_cpu == pytest.approx((0.1 * 10 + 0.4 * 30) / 40)
    assert (record.peak_cpu, record.resizes, record.ended) == (0.4, 1, 42)
    assert [record.cpu_at(time) for time in (1, 5, 20, 45)] == [0, 0.1, 0.4, 0]


@pytest.mark.parametrize(
    ("now", "finished", "exit_code", "result"),
    [
        (10, None, 0, "running"),
        (DEADLINE_SECONDS + 5, DEADLINE_SECONDS, 0, "on time"),
        (DEADLINE_SECONDS + 5, DEADLINE_SECONDS + 1, 0, "late"),
        (DEADLINE_SECONDS + 1, None, 0, "late"),
        (10, 9, 137, "failed"),
    ],
)
def test_the_result(record, now, finished, exit_code, result):
    see(record, now, "100m", finished, exit_code)
    assert record.result == result


def test_a_pod_that_has_not_started_holds_nothing(record):
    record.observe_pod({"status": {}})
    record.observe_pod({"status": {"containerStatuses": [{"state": {"waiting": {}}}]}})
    assert (record.peak_cpu, record.mean_cpu, record.resizes) == (0, 0, 0)


def test_a_job_that_was_not_waited_for_gets_no_finish_time(record):
    see(record, 126, "150m")
    record.observe_log_line("93%")
    row = next(line for line in printed(run.results([record])).splitlines() if "late" in line)
    assert PACED.title in row
    assert "93% at 126 s" in row


def test_the_live_view_fits_80_columns(record):
    see(record, 60, "250m")
    record.observe_log_line("71%")
    shown = printed(run.live_view([record], ["20 s  [raised]"]))
    assert "…" not in shown
    assert all(part in shown for part in ("71%", "0.25", "running", "[raised]"))
