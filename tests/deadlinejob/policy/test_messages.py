"""Messages name each setting as the user wrote it, and hold no figure that says nothing."""

import re

import pytest

from kubepace.api.deadlinejob import DEADLINE_JOB
from kubepace.api.names import ADOPTED_UID_LABEL
from kubepace.api.resource import Reason
from kubepace.deadlinejob.policy.workload import CpuBounds, RunState
from tests.support.snapshots import START, Life, run

ORIGINS = pytest.mark.parametrize("is_labelled", [False, True], ids=["DeadlineJob", "labelled"])


def life_of(is_labelled, **spec):
    life = Life(jobRef={"name": "theirs"}, **spec)
    life.job.metadata.labels = {ADOPTED_UID_LABEL: "uid"} if is_labelled else {}
    return life


@ORIGINS
def test_the_risk_and_the_advice_name_the_maximum(is_labelled):
    life = life_of(is_labelled, work={"cpuSeconds": 3000}, mode="Recommend")
    for at in (15, 30, 45):
        life.see(at, run(2, used=(at, 2 * at)))
    cpu_max = "kubepace.io/cpu-max" if is_labelled else "spec.cpu.max"
    mode = "kubepace.io/mode" if is_labelled else "spec.mode"
    assert life.status.condition("AtRisk").message.endswith(f": {cpu_max} is 2")
    assert life.status.advice.message.startswith(f"raise {cpu_max} to ")
    assert life.status.advice.message.endswith(f"Also set {mode} to Enforce")


@ORIGINS
def test_a_notice_and_a_resize_name_the_setting_in_their_decisions(is_labelled):
    life = life_of(is_labelled, work={"cpuSeconds": 10})
    floor = CpuBounds(lowest=1, why_lowest=Reason("GuaranteedPod", "Set spec.cpu.limit to Follow"))
    life.see(15, run(0.5, used=(15, 1), bounds=floor))
    setting = "kubepace.io/cpu-limit" if is_labelled else "spec.cpu.limit"
    assert [each.message for each in life.status.decisions] == [
        f"Set {setting} to Follow",
        f"pod: 500m to 1 CPU: Set {setting} to Follow",
    ]


@ORIGINS
def test_a_job_that_ends_or_cannot_be_planned_names_its_settings_too(is_labelled):
    stopped, lost = life_of(is_labelled, onMiss="Stop"), life_of(is_labelled, timeZone="Nowhere")
    stopped.see(1001, state=RunState.ABSENT, ref=None)
    lost.see(1, run())
    on_miss = "kubepace.io/on-miss" if is_labelled else "spec.onMiss"
    zone = "kubepace.io/time-zone" if is_labelled else "spec.timeZone"
    assert stopped.status.condition("DeadlineMet").message.endswith(f"{on_miss} is Stop")
    assert lost.status.condition("Stalled").message.startswith(f"{zone}: ")


@pytest.mark.parametrize("work", [1, 1990, 2001])
def test_no_message_up_to_a_narrow_miss_has_a_zero_or_a_signed_figure(work):
    life, messages = Life(work={"cpuSeconds": work, "uncertainty": 0}), set()
    for at in (*range(15, 990, 15), 992, 996, 999.8):
        life.see(at, run(2, used=(at, 2 * at)))
        messages |= {each.message for each in (*life.status.conditions, *life.status.decisions)}
    ended = run(2, state=RunState.SUCCEEDED, end=1000.2)
    life.see(1001, ended, state=RunState.SUCCEEDED, ended_at=START + 1000.2)
    assert life.status.condition("DeadlineMet").message == "Finished 1s after the deadline"
    messages.add(life.status.gain.summary)
    assert [each for each in messages if re.search(r"about 0(\.0+)?s? |[~+-]\d+%", each)] == []


def test_the_gain_is_printed_under_a_plain_heading():
    [column] = [each for each in DEADLINE_JOB.columns if each.path == ".status.gain.summary"]
    assert column.name == "Effect of pacing"


@pytest.mark.parametrize(
    ("cpu", "message"),
    [
        ({"max": "100m"}, "pod: 300m to 100m CPU: spec.cpu.max is 100m"),
        ({"min": "1", "max": "2"}, "pod: 300m to 1 CPU: spec.cpu.min is 1"),
    ],
)
def test_a_resize_that_an_edit_forces_names_the_bound(cpu, message):
    life = Life(deadline="8h", work={"cpuSeconds": 60})
    life.see(15, run(0.3, used=(15, 1)))
    life.edit(cpu=cpu)
    life.see(200, run(0.3, used=(15, 1)))
    assert life.status.decisions[-1].message == message
