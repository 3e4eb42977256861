"""Which objects get a DeadlineJob, when it goes, and what their owners are told."""

import re

import pytest

from kubepace.api.settings import Settings
from kubepace.deadlinejob.adoption.policy.decide import beyond_history_limit
from kubepace.deadlinejob.adoption.views import adopter_view
from tests.deadlinejob.adoption.policy.candidates import (
    CREATED,
    NOW,
    UID,
    adopted,
    condition,
    job,
    owned_by,
    pod,
    result_for,
    spec_of,
    warning_of,
)
from tests.support.adoption import LABEL, ours
from tests.support.manifests import pod_spec, sleeper

ARGO = "workflows.argoproj.io/"
NOTHING = result_for(None)


def exited(code):
    states = [{"name": "main", "state": {"terminated": {"exitCode": code}}}]
    return {"phase": "Running", "containerStatuses": states}


def test_a_job_gets_a_deadline_job_that_outlives_it():
    made = result_for(job({"labels": LABEL | {"app.kubernetes.io/instance": "shop"}})).write
    assert made["metadata"] == {
        "name": "encode-0a1b2c3d",
        "namespace": "batch",
        "labels": ours(adopted_uid=UID),
        "annotations": ours(due="2026-06-10T01:00:05Z from 1h", workload="job/encode"),
    }
    assert made["spec"] == {
        "deadline": "2026-06-10T01:00:05Z",
        "cpu": {"max": "50m"},
        "deleteAfter": "12h",
        "jobRef": {"name": "encode"},
    }


def test_a_pod_of_a_workflow_is_bare_and_named_by_its_uid():
    made = result_for(pod({"name": "a." * 120 + "z"} | owned_by("Workflow", "w", "argoproj.io/v1")))
    assert made.write["spec"]["podRef"]["uid"] == UID
    assert re.fullmatch("(a-){27}0a1b2c3d", made.write["metadata"]["name"])


@pytest.mark.parametrize(
    "candidate",
    [
        job(status={"conditions": [{"type": "Complete", "status": "True"}]}),
        job(stopped_at=CREATED),
        job({"deletionTimestamp": CREATED}),
        job({"labels": ours(paced="False")}),
        pod(status={"phase": "Failed"}, deadline="soon"),
        pod(status=exited(0)),
        pod(status=exited(1)),
    ],
)
def test_it_is_passed_over_in_silence(candidate):
    assert result_for(candidate) == NOTHING


def test_a_container_that_will_be_started_again_has_not_ended():
    assert spec_of(pod(status=exited(1), spec=pod_spec(sleeper(), restartPolicy="OnFailure")))


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (job({"labels": ours(paced="ture")}), "BadLabel"),
        (pod(owned_by("ReplicaSet", "web", "apps/v1")), "NotABatchPod"),
        (pod(spec=pod_spec(sleeper(), restartPolicy="Always")), "NotABatchPod"),
        (pod(status={"qosClass": "BestEffort"}), "BestEffortPod"),
    ],
)
def test_what_cannot_be_paced_is_told_why(candidate, reason):
    assert warning_of(candidate).reason == reason


def test_an_edit_is_passed_on_and_a_bad_one_changes_nothing():
    adopter = adopted(job())
    assert result_for(job(), adopter, NOW + 86400) == NOTHING
    assert spec_of(job(deadline="2h"), adopter=adopter)["deadline"] == "2026-06-10T02:00:05Z"
    assert "keeps its last settings" in warning_of(job(deadline="2"), adopter=adopter).message


def test_a_clock_time_counts_from_when_it_was_written_and_then_stays():
    def written(at):
        fields = {"f:metadata": {"f:annotations": {"f:kubepace.io/deadline": {}}}}
        return job({"managedFields": [{"time": at, "fieldsV1": fields}]}, deadline="06:00")

    late = written("2026-06-11T01:00:00Z")
    assert spec_of(late)["deadline"] == "2026-06-11T06:00:00Z"
    assert result_for(written("2026-06-11T07:00:00Z"), adopted(late)) == NOTHING


def test_only_the_labels_of_the_selector_are_copied_and_they_follow_the_job():
    settings = {"selector": "shard in (a, b),!legacy, tier!=x"}
    first, moved = (job({"labels": LABEL | {"shard": each, "a": "1"}}) for each in "ab")
    adopter = adopted(first, settings=settings)
    assert adopter.labels == {"shard": "a"} | ours(adopted_uid=UID)
    assert adopter.annotations["argocd.argoproj.io/sync-options"] == "Prune=false"
    assert result_for(moved, adopter, settings=settings).write["metadata"]["labels"]["shard"] == "b"


def test_without_the_label_it_is_let_go_unless_it_has_finished():
    assert result_for(job({"labels": {}}), adopted(job())).delete
    assert result_for(job({"labels": {}}), adopted(job(), {"finishedAt": CREATED})) == NOTHING


@pytest.mark.parametrize(
    ("status", "is_deleted"),
    [
        ({}, False),
        ({"workload": {"uid": UID}}, False),
        ({"finishedAt": CREATED, "conditions": [condition("Stalled", "JobDeleted")]}, False),
        ({"conditions": [condition("Stalled", "JobNotFound")]}, True),
        ({"workload": {"uid": "a later job"}}, True),
    ],
)
def test_once_the_job_is_gone_only_one_that_never_saw_it_is_deleted(status, is_deleted):
    assert result_for(None, adopted(job(), status)).delete == is_deleted


def test_one_that_ended_suspended_goes_too():
    adopter = adopted(job(suspend="true"), {"finishedAt": CREATED})
    assert result_for(None, adopter).requeue_after == 12 * 3600 - 60
    assert result_for(None, adopter, NOW + 12 * 3600).delete


def test_a_copy_of_its_deadline_job_is_not_ours_to_change():
    made = result_for(job()).write
    made["metadata"] |= {"name": "copy", "uid": "other", "generation": 1}
    assert adopter_view(made) is None


def test_conditions_become_events_once_for_each_time_that_they_arise():
    def notices(message, at=CREATED):
        conditions = [condition("Ready", "Steering"), condition("AtRisk", "Low", message, at=at)]
        return result_for(job(), adopted(job(), {"conditions": conditions, "runs": [{}]})).notices

    paced, risk = notices("It needs 3, but kubepace.io/cpu-max is 2")
    assert (paced.warning, risk.warning) == (False, True)
    assert "encode-0a1b2c3d paces it to finish by 2026-06-10T01:00:05Z" in paced.why.message
    assert risk.why.message.startswith("It needs 3, but kubepace.io/cpu-max is 2 (")
    assert notices("It needs 4")[1].occasion == risk.occasion
    assert notices("It needs 4", "2026-06-10T00:09:00Z")[1].occasion != risk.occasion


def test_a_job_that_is_labelled_after_its_deadline_is_not_stopped():
    strict, later = job(on_miss="Stop"), NOW + 7200
    assert spec_of(strict, now=later)["onMiss"] == "Continue"
    adopter = adopted(strict)
    assert (adopter.spec["onMiss"], result_for(strict, adopter, later)) == ("Stop", NOTHING)


@pytest.mark.parametrize("resizes", [0, 1])
def test_letting_go_says_that_what_was_resized_goes_back(resizes):
    runs = [{"id": "u/0", "name": "p", "original": {"cpu": "2", "limit": "4"}}]
    found = result_for(job({"labels": {}}), adopted(job(), {"runs": runs, "resizes": resizes}))
    [notice] = found.notices
    assert (found.delete, "go back" in notice.why.message) == (True, bool(resizes))


def test_a_shrunk_step_of_tekton_is_not_taken_for_one_that_has_ended():
    sizes = {"step-fetch": "250m", "step-build": "100m"}
    steps = [sleeper(name=k, resources={"requests": {"cpu": v}}) for k, v in sizes.items()]
    ended = [{"name": name, "state": {"terminated": {"exitCode": 0}}} for name in sizes]
    assert not pod(status={"containerStatuses": ended[:1]}, spec=pod_spec(*steps)).has_ended
    assert pod(status={"containerStatuses": ended}, spec=pod_spec(*steps)).has_ended


@pytest.mark.parametrize("typo", [{"cpu_max": "1 5"}, {"cpu_max": "2M"}, {"deadline": "1 30m"}])
def test_a_slip_of_the_finger_is_not_read_as_another_value(typo):
    assert warning_of(job(**typo)).reason == "BadAnnotation"


def test_an_old_outcome_is_not_told_again():
    ended = {"finishedAt": CREATED, "conditions": [condition("DeadlineMet", "OnTime")]}
    assert [each.why.reason for each in result_for(job(), adopted(job(), ended)).notices] == [
        "OnTime"
    ]
    assert result_for(job(), adopted(job(), ended), NOW + 3600) == NOTHING


def tekton(**labels):
    return {f"tekton.dev/{name}": value for name, value in labels.items()}


@pytest.mark.parametrize(
    ("labels", "annotations", "key"),
    [
        ({"dag_id": "etl", "task_id": "load"}, {}, "etl/load"),
        ({"dag_id": "e-12ab", "task_id": "load"}, {"dag_id": "etl"}, "etl/load"),
        ({"dag_id": "etl", "task_id": "load"}, ours(history_key="mine"), "mine"),
        (
            {f"{ARGO}workflow": "train-1781049600"},
            {f"{ARGO}node-name": "train-1781049600[1].fit(2:name:a (b),day:3)(0)"},
            "train/fit",
        ),
        (
            {f"{ARGO}workflow": "run-x7k2p", f"{ARGO}workflow-template": "train"},
            {f"{ARGO}node-name": "run-x7k2p.fit"},
            "train/fit",
        ),
        ({f"{ARGO}workflow": "run-x7k2p"}, {f"{ARGO}node-name": "run-x7k2p.fit"}, None),
        (tekton(pipeline="ci", pipelineRun="ci-1", pipelineTask="test"), {}, "ci/test"),
        (tekton(pipeline="ci-1", pipelineRun="ci-1", pipelineTask="test"), {}, None),
        (tekton(task="build", taskRun="build-1"), {}, "build"),
        ({}, {}, None),
    ],
)
def test_the_history_key_names_recurring_work(labels, annotations, key):
    spec = spec_of(pod({"labels": LABEL | labels, "annotations": annotations}))
    assert spec.get("work", {}).get("historyKey") == key


def test_long_names_of_airflow_give_keys_that_fit_and_differ():
    marks = [{"annotations": {"dag_id": "d" * 250, "task_id": "t" * 9 + end}} for end in "ab"]
    assert len({spec_of(pod(each))["work"]["historyKey"] for each in marks}) == 2


def test_the_owner_is_told_what_in_the_manifest_keeps_a_job_from_shrinking():
    told = {
        "at": CREATED,
        "reason": "GuaranteedPod",
        "message": "Set kubepace.io/cpu-limit to Follow",
    }
    decisions = [told, told | {"reason": "Ahead"}]
    [notice] = result_for(job(), adopted(job(), {"decisions": decisions})).notices
    assert notice.why.message.startswith("Set kubepace.io/cpu-limit to Follow")


@pytest.mark.parametrize(("later", "reasons"), [(0, ["Paced"]), (3600, [])])
def test_a_new_leader_does_not_announce_a_job_that_has_long_been_running(later, reasons):
    running = job(status={"startTime": CREATED, "ready": 1})
    status = {"conditions": [condition("Ready", "Steering")], "runs": [{"id": "a", "name": "a"}]}
    result = result_for(running, adopted(running, status), now=NOW + later)
    assert [each.why.reason for each in result.notices] == reasons


@pytest.mark.parametrize(
    ("status", "has_ended_well"),
    [
        ({}, True),
        ({"conditions": [condition("DeadlineMet", "Late", status="False")]}, False),
        ({"conditions": [condition("DeadlineMet", "JobDeleted", status="Unknown")]}, False),
        ({"history": {"key": "nightly", "owed": {"job": "encode"}}}, False),
        ({"toRelease": {"name": "encode", "uid": UID}}, False),
    ],
)
def test_the_history_limit_spares_what_still_needs_attention(status, has_ended_well):
    on_time = {"finishedAt": CREATED, "conditions": [condition("DeadlineMet", "OnTime")]}
    assert adopted(job(), on_time | status).has_ended_well is has_ended_well


@pytest.mark.parametrize(("limit", "gone"), [(4, ""), (3, ""), (1, "12"), (0, "123")])
def test_the_history_limit_takes_the_oldest(limit, gone):
    history = {day: adopted(job(), {"finishedAt": f"2026-07-0{day}T00:00:00Z"}) for day in "231"}
    assert beyond_history_limit(history, Settings(adoption={"historyLimit": limit})) == list(gone)
