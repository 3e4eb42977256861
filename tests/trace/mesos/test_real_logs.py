"""The logs of a real Mesos 1.0 master and agent."""

import json
from datetime import datetime, timedelta

import pytest

from kubepace.trace.input_files import InputError
from tests.trace.mesos.rendering import traced

MASTER = "11-1.0.0-syslog-12-tasks.log"


def test_the_masters_log_gives_exactly_the_expected_tasks(shared, tmp_path):
    folder = shared / "data" / "mesos-logs"
    expected = json.loads((folder / "expected.json").read_text())[MASTER]

    trace, summary = traced(tmp_path, (folder / MASTER).read_bytes(), year=2016)

    assert (trace["incomplete_tasks"], trace["slaves"], summary.not_understood) == ([], [], 0)
    rows = zip(trace["tasks"], *map(expected.get, ("launches", "running", "terminal")), strict=True)
    for task, launch, running, terminal in rows:
        assert task["task_id"] == running["task_id"] == terminal["task_id"]
        for key in ("task_id", "framework_id", "cpus", "mem"):
            assert task[key] == launch[key]
        assert (task["slave_id"], task["terminated"]) == (launch["agent_id"], terminal["state"])
        for key, event in (("time_started", running), ("time_ended", terminal)):
            read = datetime.strptime(f"{task[key]}Z", "%Y-%m-%dT%H:%M:%S.%f%z")
            error = read - datetime.fromisoformat(f"2016-{event['time']}Z")
            assert abs(error) <= timedelta(milliseconds=10)


def test_the_agents_log_is_named_as_one(shared, tmp_path):
    log = shared / "data" / "mesos-logs" / "12-1.0.0-agent-log-not-master.log"
    with pytest.raises(InputError, match="looks like a Mesos agent's log"):
        traced(tmp_path, log.read_bytes())
