"""The places that the label and the annotations can go, and the defaults for what is left out."""

from dataclasses import replace

import pytest

from kubepace.deadlinejob.adoption.policy.deadline import SCHEDULED_ANNOTATION
from kubepace.deadlinejob.adoption.policy.snapshot import Cpu, LimitDefaults, Namespace
from tests.deadlinejob.adoption.policy.candidates import (
    CREATED,
    NOW,
    adopted,
    condition,
    cron_job,
    job,
    owned_by,
    pod,
    result_for,
    spec_of,
    warning_of,
)
from tests.support.adoption import LABEL, SMALL, ours
from tests.support.manifests import job_spec, pod_spec, sleeper

OUT = ours(paced="false")
OF_REPORT = owned_by("CronJob", "report")
MIDNIGHT = {SCHEDULED_ANNOTATION: "2026-06-10T00:00:00Z"}
UNSET = {"deadline": None, "cpu_max": None}


def template(labels=None, annotations=None, resources=SMALL):
    spec = job_spec(sleeper(resources=resources))
    spec["template"]["metadata"] = {"labels": labels or {}, "annotations": annotations or {}}
    return spec


def run(labels=None, spec=None, meta=None, **annotations):
    whole = OF_REPORT | {"labels": labels or {}, "annotations": MIDNIGHT} | (meta or {})
    return job(whole, spec=spec, **UNSET | annotations)


def written_by(spec_fields, part, key):
    fields = {"f:metadata": {f"f:{part}": {f"f:kubepace.io/{key}": {}}}, "f:spec": spec_fields}
    return {"managedFields": [{"time": CREATED, "fieldsV1": fields}]}


@pytest.mark.parametrize(
    ("candidate", "owner"),
    [(run(), cron_job(LABEL)), (run(LABEL), cron_job()), (run(spec=template(LABEL)), cron_job())],
    ids=["CronJob", "job template", "pod template"],
)
def test_the_label_alone_is_enough_in_each_place(candidate, owner):
    made = result_for(candidate, cron_job=owner).write
    assert (made["spec"]["deadline"], made["spec"]["cpu"]) == (
        "2026-06-10T01:00:00Z",
        {"max": "10m"},
    )
    assert made["metadata"]["annotations"]["kubepace.io/workload"] == "cronjob/report"


def test_for_each_annotation_the_nearest_wins():
    owner = cron_job(LABEL, ours(margin="1m", reserve="1", cpu_max="1"))
    spec = template(annotations=ours(cpu_max="3", margin=""))
    found = spec_of(run(spec=spec, reserve="2", cpu_max="2"), cron_job=owner)
    assert (found["margin"], found["reserve"], found["cpu"]["max"]) == ("1m", 2, "3")


@pytest.mark.parametrize(("also_owns", "wins"), [({"f:template": {}}, "3"), ({}, "2")])
def test_an_annotation_that_was_put_on_the_job_later_beats_its_template(also_owns, wins):
    spec = template(annotations=ours(cpu_max="3"))
    edited = job(written_by(also_owns, "annotations", "cpu-max"), spec=spec, cpu_max="2")
    assert spec_of(edited)["cpu"]["max"] == wins


@pytest.mark.parametrize(
    ("candidate", "owner", "said"),
    [
        (
            run(spec=template(LABEL)),
            cron_job(OUT),
            'pod template is overruled by "false" on the Cron',
        ),
        (run(LABEL, template(OUT)), cron_job(), 'Job is overruled by "false" on the pod template'),
        (run(OUT), cron_job(LABEL), 'CronJob is overruled by "false" on the Job'),
    ],
)
def test_false_opts_out_wherever_it_is(candidate, owner, said):
    found = result_for(candidate, cron_job=owner)
    assert found.write is None
    assert [said in each.why.message for each in found.notices] == [True]
    assert result_for(candidate, adopted(run(), cron_job=cron_job(LABEL)), cron_job=owner).delete


def test_only_a_cron_job_that_can_be_read_lets_its_run_go():
    adopter = adopted(run(), cron_job=cron_job(LABEL))
    assert result_for(run(), adopter, cron_job=cron_job()).delete
    assert result_for(run(), adopter) == result_for(None)


@pytest.mark.parametrize(
    ("owner", "reason", "said"),
    [
        (cron_job(LABEL), "Paced", "before the next is scheduled, on at most 10m CPU"),
        (cron_job(LABEL, ours(deadline="6am", mode="recommend")), "Recommending", "deadline 6am"),
        (cron_job(LABEL, ours(deadline="soon")), "BadAnnotation", "deadline is 'soon'"),
        (cron_job(LABEL, suspend=True), "BadAnnotation", "the CronJob is suspended"),
        (cron_job(LABEL, ours(cpu_min="2", cpu_max="1")), "AdoptionRefused", "must not be above"),
        (cron_job(ours(paced="ture")), "BadLabel", "on the CronJob is 'ture'"),
        (cron_job(annotations=LABEL), "BadLabel", "must be a label, not an annotation"),
        (cron_job(LABEL, job_template={"spec": template(OUT)}), "LabelIgnored", "overruled"),
        (
            cron_job(job_template={"spec": template(LABEL, resources={})}),
            "BestEffortPod",
            "request",
        ),
    ],
)
def test_a_cron_job_is_told_about_its_label_without_waiting_for_a_run(owner, reason, said):
    found = result_for(owner.job_template, cron_job=owner)
    [notice] = found.notices
    assert (found.write, notice.about.kind, notice.why.reason) == (None, "CronJob", reason)
    assert said in notice.why.message


@pytest.mark.parametrize(
    ("candidate", "parent", "said"),
    [
        (pod(owned_by("Job", "encode")), job({"labels": {}}), "put it on Job encode"),
        (pod(owned_by("Job", "encode") | {"labels": OUT}), job(spec=template(LABEL)), "on Job"),
        (
            job({"labels": LABEL | ours(deadline_job_uid="x", deadline_job="d")}),
            None,
            "DeadlineJob d",
        ),
        (pod(written_by({}, "labels", "paced"), {"phase": "Succeeded"}), None, "has ended"),
    ],
)
def test_a_label_that_does_nothing_is_told_why(candidate, parent, said):
    found = result_for(candidate, parent=parent)
    [notice] = found.notices
    assert (found.write, notice.about, notice.why.reason) == (None, candidate.ref, "LabelIgnored")
    assert said in notice.why.message


def test_what_has_no_label_of_its_own_is_told_nothing():
    nothing, owner = result_for(None), cron_job(annotations=ours(deadline="soon"))
    assert result_for(pod(owned_by("Job", "encode")), parent=job(spec=template(LABEL))) == nothing
    assert result_for(run(), cron_job=owner) == nothing
    assert result_for(owner.job_template, cron_job=owner) == nothing


def test_warnings_about_a_run_are_repeated_on_its_cron_job():
    owner, conditions = (
        cron_job(LABEL),
        [condition("Ready", "Steering"), condition("AtRisk", "Low", "x")],
    )
    adopter = adopted(run(), {"conditions": conditions, "runs": [{}]}, cron_job=owner)
    told = result_for(run(margin="long"), adopter, NOW, cron_job=owner).notices
    repeats = [each.why for each in told if each.about.kind == "CronJob"]
    assert [each.reason for each in repeats] == ["Low", "BadAnnotation"]
    assert all(each.message.startswith("Job encode: ") for each in repeats)
    assert len({each.occasion for each in told}) == 5


def sized(request=None, limit=None):
    sides = {"requests": request, "limits": limit}
    return {side: {"cpu": amount} for side, amount in sides.items() if amount}


@pytest.mark.parametrize(
    ("resources", "defaults", "least", "expected"),
    [
        (sized("1", "2"), Cpu(), None, "2"),
        (sized("1"), Cpu(), None, "1"),
        (sized("1"), Cpu(), "3", "3"),
        (sized("1"), Cpu(500, 3000), None, "3"),
        (sized(), Cpu(500), None, "500m"),
        (sized("1", "16"), Cpu(), None, "4"),
    ],
)
def test_cpu_max_is_by_default_the_limit_or_else_the_request(resources, defaults, least, expected):
    candidate = job(spec=template(resources=resources), cpu_max=None, cpu_min=least)
    seen = {"namespace": Namespace((), LimitDefaults(defaults)), "settings": {"max_cpu": 4}}
    assert spec_of(candidate, **seen)["cpu"]["max"] == expected


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        (sized(), "add the annotation kubepace.io/cpu-max"),
        (sized("5"), "more than the ceiling of 4"),
        (sized(limit="5"), "more than the ceiling of 4"),
    ],
)
def test_where_cpu_max_has_no_default(resources, said):
    candidate = job(spec=template(resources=resources), cpu_max=None)
    assert said in warning_of(candidate, settings={"max_cpu": 4}).message


def test_the_default_does_not_follow_a_resized_pod_or_a_missing_cache():
    def bare(cpu, **annotations):
        return pod(spec=pod_spec(sleeper(resources=sized(cpu))), cpu_max=None, **annotations)

    adopter = adopted(bare("2"))
    assert result_for(bare("100m", written_cpu="2000m/0m"), adopter).write is None
    recorded = adopted(bare("2"), {"runs": [{"id": "u/0", "name": "p", "original": {"cpu": "2"}}]})
    assert result_for(bare("100m", written_cpu="9000m/0m"), recorded).write is None

    limited, candidate = Namespace((), LimitDefaults(Cpu(limit=3000))), job(cpu_max=None)
    adopter = adopted(candidate, namespace=limited)
    assert result_for(candidate, adopter, namespace=Namespace()).write
    assert not result_for(candidate, adopter, namespace=replace(limited, limit_defaults=None)).write


def test_the_operators_mode_outranks_the_annotation():
    assert spec_of(job(mode="Enforce"), settings={"mode": "Recommend"})["mode"] == "Recommend"


AIRFLOW = LABEL | {"dag_id": "etl", "task_id": "load", "run_id": "manual__1"}
STEP = {"workflow": "nightly", "workflow_run": "7", "workflow_step": "load"}


def test_the_deadline_of_a_run_is_passed_on_as_written():
    candidate = run(LABEL, deadline="6am", **STEP)
    seen = {"cron_job": cron_job(timeZone="Europe/Berlin")}
    spec = spec_of(candidate, **seen)
    place = {"name": "nightly", "run": "7", "step": "load", "scheduledAt": "2026-06-10T00:00:00Z"}
    assert (spec["workflow"], spec["deadlineScope"]) == (place, "Run")
    assert (spec["deadline"], spec["timeZone"]) == ("06:00", "Europe/Berlin")
    assert spec["work"]["historyKey"] == "nightly/load"
    status = {"conditions": [condition("Ready", "Steering")], "runs": [{}], "deadlineAt": CREATED}
    found = result_for(candidate, adopted(candidate, status, **seen), **seen)
    assert found.write is None
    assert f"run 7 of nightly to finish by {CREATED}" in found.notices[0].why.message


@pytest.mark.parametrize(
    ("annotations", "name", "scope", "deadline"),
    [
        ({}, "etl", "Step", "2026-06-10T01:00:05Z"),
        ({"deadline_scope": "run"}, "etl", "Run", "1h"),
        ({"workflow": "mine"}, "mine", "Run", "1h"),
        ({"workflow": "mine", "deadline_scope": "Step"}, "mine", "Step", "2026-06-10T01:00:05Z"),
    ],
)
def test_annotations_override_an_engine_one_by_one(annotations, name, scope, deadline):
    made = result_for(pod({"labels": AIRFLOW}, **annotations)).write
    spec, workload = made["spec"], made["metadata"]["annotations"]["kubepace.io/workload"]
    assert (spec["workflow"]["name"], spec["workflow"]["step"]) == (name, "load")
    assert (spec["deadlineScope"], spec["deadline"], workload) == (
        scope,
        deadline,
        f"workflow/{name}",
    )


def test_a_run_needs_all_three_names_unless_the_pod_only_drives_it():
    assert warning_of(job(workflow="nightly")).message.endswith(
        "add kubepace.io/workflow-run and kubepace.io/workflow-step"
    )
    driver = {"labels": LABEL | {"dagster/run-id": "1", "dagster/job": "etl"}}
    alone = spec_of(job(driver, deadline_scope="Run"))
    assert (alone["deadline"], "workflow" in alone) == ("2026-06-10T01:00:05Z", False)
