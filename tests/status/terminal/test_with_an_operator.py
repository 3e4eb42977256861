"""The views of a workflow and of a CronJob, over what a real operator has written."""

import json

import pytest
import requests

from tests.support.manifests import job_spec, shell, sleeper
from tests.support.page import free_port
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e


def test_runs_are_shown_while_they_last_and_once_their_jobs_are_gone(open_space, cluster, status):
    port = free_port()
    with open_space({"statusPage": {"port": port}}) as space:

        def document(name):
            ran = status(name, "-n", space.name, "-o", "json")
            return json.loads(ran.out) if ran.code == 0 else {}

        def page(path):
            return requests.get(f"http://127.0.0.1:{port}{path}", timeout=30).text

        def submit(name, step, container):
            place = {"name": "team/etl", "run": "first", "step": step}
            space.submit(name, workflow=place, job=job_spec(container, backoffLimit=0))

        busy = shell("timeout 40 yes > /dev/null; true", resources={"limits": {"cpu": "200m"}})
        asks = {"kubepace.io/deadline": "1h", "kubepace.io/mode": "Recommend"}
        asks |= {"kubepace.io/cpu-max": "200m", "kubepace.io/history-key": "own"}
        meta = {"labels": {"kubepace.io/paced": "true"}, "annotations": asks}
        template = {"metadata": meta, "spec": job_spec(busy)}
        spec = {"schedule": "0 2 * * *", "suspend": True, "jobTemplate": template}
        space.create("cronjobs", "backup", spec=spec)
        cluster.kubectl("-n", space.name, "create", "job", "by-hand", "--from=cronjob/backup")

        submit("extract", "extract", shell("sleep 2; false"))
        space.wait_finished("extract", 120)
        submit("extract-again", "extract", sleeper(2))
        space.wait_finished("extract-again", 120)
        for number in range(2):
            submit(f"load-{number}", "load", sleeper())

        def attempts():
            steps = document("workflow/team/etl").get("steps", ())
            return [[each["phase"] for each in step["attempts"]] for step in steps]

        expected = [["Failed", "Succeeded"], ["Running", "Running"]]
        wait_for(lambda: attempts() == expected, "both steps", 120, attempts)
        listing = status("-n", space.name).out
        assert (listing.count("workflow/team/etl"), "load-0" in listing) == (1, False)
        assert "retried once" in page(f"/workflow/{space.name}?name=team/etl")
        assert "load-0" not in page("/status/jobs")

        wait_for(lambda: space.find("workhistories", "own"), "the CronJob's record", 180)
        before = document("cronjob/backup")
        space.api.call("DELETE", "deadlinejobs", space.name)
        wait_for(lambda: not space.items("deadlinejobs"), "the jobs to go")
        assert document("cronjob/backup") == before
        assert (before["onTimeRate"], before["saved"]) == (1, None)
        assert before["wouldHaveSaved"]["coreHours"]["asWritten"] > 0
        assert attempts()[0] == expected[0]
