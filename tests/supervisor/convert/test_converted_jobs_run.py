"""What `kubepace convert` prints really runs."""

import json

import yaml
from typer.testing import CliRunner

from kubepace.cli import app
from tests.support.frameworks import connected_space, states, wait_released

QOS = {"qos": {"duration": 1, "deadline": 600, "desv_deadline": 0.2}}


def test_a_chronos_job_and_a_marathon_app(open_space, tmp_path):
    jobs = [
        {"name": "Runs", "schedule": "R2//PT5M", "command": "true", "cpus": "0.2", "owner": "a"},
        {"id": "/app", "cmd": "sleep 3", "cpus": "0.2", "mem": "32", "backoffSeconds": 60},
    ]
    (file := tmp_path / "jobs.json").write_text(json.dumps([job | QOS for job in jobs]))
    printed = CliRunner().invoke(app, ["convert", str(file)]).stdout
    with connected_space(open_space, tmp_path, agent_cpus=4) as space:
        for manifest in yaml.safe_load_all(printed):
            space.api.call("POST", "deadlinejobs", space.name, json=manifest)
        assert {wait_released(space, name)["phase"] for name in ("runs", "app")} == {"Succeeded"}
        assert states(space.site.tasks("Runs")) == ["FINISHED"] * 2
        assert states(space.site.tasks("app")) == ["FINISHED"]
