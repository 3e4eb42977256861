"""A Job of the most pods that are paced: its status fits, and loses nothing."""

import json
import random

import pytest

from kubepace.api.deadlinejob import status
from kubepace.api.deadlinejob.status import MAX_RUNS, DeadlineJobStatus
from kubepace.common.samples import Usage
from kubepace.deadlinejob.policy.workload import Readings
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule, read_log
from kubepace.reconcile.status_writer import MAX_STATUS_BYTES
from tests.support.snapshots import START, Life, run


def lived(pods):
    life, chance = Life(progress={"log": {}}, reserve=0), random.Random(1)
    speeds, logs, sizes = [chance.uniform(0.9, 1) for _ in range(pods)], {}, []
    for at in (15, 30, 45):
        runs = []
        for number, speed in enumerate(speeds):
            usage = [Usage(START, 0.0), Usage(START + at, at * speed)]
            line = LogLine(START + at - speed, f"progress {at * speed / 2:.1f}%")
            logs[number] = read_log(logs.get(number, ReaderState()), [line], LogRule(), usage)
            readings = Readings(usage=usage[1], log=logs[number], progress_read_at=START + at)
            runs.append(run(name=f"{number:063}", readings=readings))
        actions = life.see(at, *runs, completions=pods, parallelism=pods)
        sizes.append({action.run.id: action.cpu for action in actions})
    return life.status, sizes


def test_a_packed_job_is_paced_exactly_as_one_that_is_not(monkeypatch):
    plain, sizes = lived(5)
    assert "packedRuns" not in plain.to_json()
    assert min(sizes[-1].values()) < 1
    monkeypatch.setattr(status, "PACK_ABOVE_BYTES", 0)
    assert "packedRuns" in plain.to_json()
    assert lived(5) == (plain, sizes)


@pytest.mark.parametrize(("noise", "is_whole"), [(100, True), (1500, False)])
def test_the_widest_status_fits_whatever_its_pods_print(noise, is_whole):
    status, chance = lived(1)[0], random.Random(1)
    [record] = status.runs
    status.runs = [
        record.model_copy(
            update={
                "id": chance.randbytes(20).hex(),
                "reader": record.reader | {"text": chance.randbytes(noise).hex()},
            }
        )
        for _ in range(MAX_RUNS)
    ]
    stored = json.dumps(status.to_json())
    assert len(stored) < MAX_STATUS_BYTES
    back = DeadlineJobStatus.model_validate(json.loads(stored))
    assert (back == status) == is_whole
    assert all((r.samples, r.pacing) == (record.samples, record.pacing) for r in back.runs)


@pytest.mark.parametrize("text", ["", "?", "AAAA", None])
def test_notes_that_cannot_be_unpacked_leave_the_runs(text):
    stored = {"runs": [{"id": "a", "name": "a"}], "packedRuns": text}
    assert [each.id for each in DeadlineJobStatus.model_validate(stored).runs] == ["a"]
