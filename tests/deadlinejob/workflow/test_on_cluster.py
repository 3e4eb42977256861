"""Real steps share a run through its WorkflowHistory, across a kill of the operator."""

import pytest

from tests.support.manifests import job_spec, sleeper

pytestmark = pytest.mark.e2e

SHORT = job_spec(sleeper(1, resources={"requests": {"cpu": "50m"}}))


def test_a_runs_deadline_and_its_steps_survive_a_restart(open_space):
    def step(name, run):
        place = {"name": "Nightly ETL", "run": run, "step": name}
        space.submit(f"{name}-{run}", workflow=place, job=SHORT)
        return space.wait_finished(f"{name}-{run}")

    def history(test):
        def probe():
            found = space.find("workflowhistories", first["step"]["history"])["status"]
            return test(found) and found

        return space.wait("extract-1", probe, "its WorkflowHistory")

    with open_space({"leaderElection": {"enabled": False}}) as space:
        first = step("extract", "1")
        history(lambda found: [s["phase"] for s in found["runs"][0]["steps"]] == ["Succeeded"])
        space.delete("deadlinejobs", "extract-1")
        space.operator.kill()
        space.operator.start()
        second = step("load", "1")
        assert second["deadlineAt"] == first["deadlineAt"]
        assert second["step"]["reason"] == "NewWorkflow"

        step("extract", "2")
        learnt = history(lambda found: found["learntFrom"] == 1)
        assert [each["name"] for each in learnt["steps"]] == ["extract", "load"]
        later = step("load", "2")
        assert later["step"]["reason"] == "SharingSlack"
        assert later["deadlineAt"] > first["deadlineAt"]
        assert "RunOnTime" in [each["reason"] for each in space.items("events")]
