"""The labels here have the forms that each engine's source gives them."""

from dataclasses import astuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.units import parse_time
from kubepace.deadlinejob.adoption.policy.engines import ENGINE_ANNOTATIONS, recognise

SCHEDULED = "scheduled__2026-06-10T0200000000-5f3a9c1be"
UID = "0a1b2c3d-1111-2222-3333-444455556666"


def names(found):
    return found.workflow, found.run, found.step, found.history_key


def prefixed(prefix, labels):
    return {f"{prefix}/{name.replace('_', '-')}": value for name, value in labels.items()}


def airflow(**labels):
    usual = {"dag_id": "etl", "task_id": "load", "run_id": SCHEDULED, "airflow_version": "3.3.2"}
    return usual | labels


def argo(workflow, node=None):
    annotations = {} if node is None else {"node_name": workflow + node}
    marks = ({"workflow": workflow}, annotations)
    return recognise(*(prefixed("workflows.argoproj.io", each) for each in marks))


def tekton(**labels):
    return recognise(prefixed("tekton.dev", labels), {})


def nextflow(**labels):
    return recognise(prefixed("nextflow.io", {"sessionId": f"uuid-{UID}"} | labels), {})


def dagster(**labels):
    return recognise(prefixed("dagster", {"run_id": UID} | labels), {})


@pytest.mark.parametrize("labels", [{}, {"app": "shop", "run_id": "7"}, {"dag_id": "etl"}])
def test_other_pods_have_no_engine(labels):
    assert recognise(labels, {}) is None


def test_airflows_retries_and_mapped_tasks_are_one_step():
    found = recognise(airflow(), {})
    assert names(found) == ("etl", SCHEDULED, "load", "etl/load")
    assert recognise(airflow(try_number="2", map_index="17"), {}) == found


def test_the_executors_pod_is_in_the_run_of_the_operators_pod_though_names_are_cut_short():
    labels = airflow(dag_id="d" * 53 + "-0c1d2e3f4")
    whole = {
        "dag_id": "d" * 80,
        "task_id": "load",
        "run_id": "scheduled__2026-06-10T02:00:00+00:00",
    }
    executors, operators = recognise(labels, whole), recognise(labels, {})
    assert names(executors)[:3] == names(operators)[:3]
    assert executors.history_key == "d" * 80 + "/load"


@pytest.mark.parametrize(
    ("version", "run", "is_known"),
    [
        ("3.3.2", SCHEDULED, True),
        ("3.0.6-astro.1", "scheduled__2026-06-10T020000.2500000000-5f3a9c1be", True),
        ("2.11.0", SCHEDULED, False),
        ("", SCHEDULED, False),
        ("3.3.2", SCHEDULED.replace("scheduled", "backfill"), False),
        ("3.3.2", SCHEDULED.replace("scheduled", "manual"), False),
        # The label keeps a minus and drops a plus, and Airflow's own times are in UTC.
        ("3.3.2", "scheduled__2026-06-10T0200000200-5f3a9c1be", False),
        ("3.3.2", SCHEDULED.replace("-06-", "-13-"), False),
    ],
)
def test_only_a_scheduled_run_of_airflow_3_tells_when_it_was_due_to_start(version, run, is_known):
    found = recognise(airflow(airflow_version=version, run_id=run), {})
    assert found.scheduled_at == (parse_time("2026-06-10T02:00:00Z") if is_known else None)


@pytest.mark.parametrize(
    ("run", "node", "workflow", "step", "key"),
    [
        ("train-1781049600", "[1].fit(2:name:a (b),day:3)(0)", "train", "fit", "train/fit"),
        ("train-1781049600", ".outer(1).inner", "train", "outer.inner", "train/outer.inner"),
        ("train-1781049600", "(1)", "train", "train", "train"),
        ("train-1781049600", None, "train", None, None),
        ("train-x7k2p", ".fit", "train", "fit", None),
        ("train-1781049600-x7k2p", ".fit", "train", "fit", None),
        ("train-daily", ".onExit", "train-daily", "onExit", None),
    ],
)
def test_argo_names_a_run_after_its_workflow(run, node, workflow, step, key):
    assert names(argo(run, node)) == (workflow, run, step, key)


def test_only_the_name_of_a_cron_workflows_own_run_holds_its_scheduled_time():
    assert argo("train-1781049600", ".fit").scheduled_at == parse_time("2026-06-10T00:00:00Z")
    assert argo("train-1781049600-x7k2p", ".fit").scheduled_at is None


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (
            {"pipeline": "ci", "pipelineRun": "push", "pipelineRunUID": UID, "pipelineTask": "vet"},
            ("ci", "push-0a1b2c3d", "vet", "ci/vet"),
        ),
        (
            {"pipeline": "ci-x7k2p", "pipelineRun": "ci-x7k2p", "pipelineTask": "vet"},
            ("ci", "ci-x7k2p", "vet", None),
        ),
        ({"pipeline": "ci", "pipelineRun": "push"}, ("ci", "push", None, None)),
        ({"task": "build", "taskRun": "once"}, ("build", "once", "build", "build")),
        ({"task": "go-x7k2p", "taskRun": "go-x7k2p"}, ("go", "go-x7k2p", "go", None)),
    ],
)
def test_tekton_runs_a_pipeline_or_one_task(labels, expected):
    assert names(tekton(**labels)) == expected


def test_nextflow_names_no_pipeline_and_a_resumed_session_is_a_new_run():
    first = nextflow(runName="sad_curie", processName="SAREK_FASTQC", taskName="SAREK_FASTQC_3")
    assert names(first) == (None, "sad_curie-0a1b2c3d", "SAREK_FASTQC", None)
    assert nextflow(runName="happy_bohr").run != first.run
    assert nextflow(runName="sad_curie", sessionId="uuid-99999999-1").run != first.run


@pytest.mark.parametrize(
    ("labels", "workflow", "step", "key"),
    [
        (
            {"job": "etl", "op": "load", "code_location": "shop"},
            "shop/etl",
            "load",
            "shop/etl/load",
        ),
        ({"job": "etl", "op": "graph.load-part_7"}, "etl", "graph.load", "etl/graph.load"),
        ({"job": "etl"}, "etl", None, "etl"),
        ({"job": "ASSET_JOB", "op": "orders"}, None, "orders", "ASSET_JOB/orders"),
        ({"job": "ASSET_JOB"}, None, None, None),
    ],
)
def test_dagsters_ops_are_steps_and_its_run_worker_is_none(labels, workflow, step, key):
    assert names(dagster(**labels)) == (workflow, UID, step, key)


def test_a_flow_of_prefect_is_one_step():
    labels = {"flow_run_id": UID, "flow_name": "etl", "deployment_name": "nightly"}
    found = recognise(prefixed("prefect.io", labels), {})
    assert names(found) == ("etl/nightly", UID, "etl", "etl/nightly")


def test_long_steps_fit_and_differ():
    steps = {argo("train-1781049600", f".{'s' * 300}{end}").step for end in "ab"}
    assert [len(each) for each in steps] == [253, 253]


KEYS = [
    *airflow(),
    "workflows.argoproj.io/workflow",
    *(f"tekton.dev/{each}" for each in ("pipeline", "pipelineRun", "pipelineTask", "taskRun")),
    *(f"nextflow.io/{each}" for each in ("runName", "sessionId", "processName")),
    *(f"dagster/{each}" for each in ("job", "op", "run-id")),
    *(f"prefect.io/{each}" for each in ("flow-run-id", "flow-name")),
]
ODD = [
    "",
    "-",
    "-x7k2p",
    "-1781049600",
    "a-9999999999",
    "3.",
    "\ud800" * 300,
    "(" * 5000,
    SCHEDULED,
]
VALUES = st.sampled_from(ODD) | st.text()


@given(
    st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=3),
    st.dictionaries(st.sampled_from(ENGINE_ANNOTATIONS), VALUES),
)
def test_any_labels_give_names_that_a_field_can_hold(labels, annotations):
    found = recognise(labels, annotations)
    texts = [each for each in astuple(found) if isinstance(each, str)] if found else []
    assert all(0 < len(each) <= 253 for each in texts)
