"""Real Airflow runs one DAG three times, on a node of one core whose neighbour takes all idle CPU.

The runs are judged from Airflow's own records and from what the kubelet gave the pods.
"""

import time
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from statistics import mean

import pytest
import yaml

from kubepace.api.units import format_time
from kubepace.api.workhistory import history_name
from kubepace.sandbox import throwaway_cluster
from tests.support.adoption import LABEL, ours
from tests.support.airflow import real_airflow
from tests.support.fixtures import install_crds
from tests.support.manifests import capped, pod_spec, shell, worker
from tests.support.space import condition, held_cpu, seconds
from tests.support.waiting import wait_for
from tests.support.webhook import hooked_space

pytestmark = [pytest.mark.e2e, pytest.mark.alone]

DAG, STEPS = "sales", {"extract", "by_region", "by_product", "publish"}
# A run takes about three minutes, of which over a third is Airflow starting its tasks.
ALLOWED = 1500
# Beside this neighbour, a step gets its limit as written, and less once it is shrunk. Two steps use
# under half of what the neighbour leaves, above which the planner would give them their CPU back.
WRITTEN, NEIGHBOUR = 0.1, 0.52
# At its written size, this lasts long enough for the kubelet to sample it.
WORK = worker(3, reports=False)

# The steps are as small as the default `cpu-min`, so that they fit on one core.
PACING = {
    "labels": LABEL,
    "annotations": ours(deadline=f"{ALLOWED}s", deadline_scope="Run", cpu_min="40m"),
}
SOURCE = """
from datetime import datetime

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG
from kubernetes.client import V1ResourceRequirements


def step(name):
    return KubernetesPodOperator(
        task_id=name,
        image={image!r},
        cmds={command!r},
        container_resources=V1ResourceRequirements(**{resources!r}),
    )


with DAG(
    {dag!r},
    schedule="@once",
    start_date=datetime.fromisoformat({start!r}),
    default_args={default_args!r},
):
    step("extract") >> [step("by_region"), step("by_product")] >> step("publish")
"""


@dataclass
class Run:
    record: dict = field(default_factory=dict)
    """What Airflow says of it."""
    looks: list = field(default_factory=list)
    """The cores that its running steps held, at even intervals."""
    jobs: dict = field(default_factory=dict)
    """The DeadlineJob of each step."""

    @property
    def cores(self):
        by_step = defaultdict(list)
        for look in self.looks:
            for step, cores in look.items():
                by_step[step].append(cores)
        assert by_step.keys() == STEPS
        return mean(map(mean, by_step.values()))

    @property
    def statuses(self):
        return [job["status"] for job in self.jobs.values()]


def write_dag(folder):
    names = {"dag": DAG, "start": format_time(time.time()), "default_args": PACING}
    (folder / "sales.py").write_text(SOURCE.format(resources=capped(str(WRITTEN)), **WORK, **names))


def start_neighbour(space):
    spin = "for n in $(seq $(($(nproc) * 2))); do (while :; do :; done) & done; wait"
    spec = pod_spec(shell(spin, resources={"requests": {"cpu": str(NEIGHBOUR)}}))
    space.create("pods", "neighbour", spec=spec)
    space.wait("neighbour", lambda: held_cpu(space.find("pods", "neighbour")), "its start")


def follow(space, airflow, number):
    run, steps = Run(), {}

    def has_ended():
        pods = space.pods(DAG, "dag_id")
        named = [(pod["metadata"]["labels"]["task_id"], pod) for pod in pods]
        steps.update({pod["metadata"]["uid"]: step for step, pod in named})
        held = {step: held_cpu(pod, container="base") for step, pod in named}
        run.looks.append({step: cores for step, cores in held.items() if cores})
        if not pods and (records := airflow.runs(DAG)[number:]):
            [run.record] = records
        return run.record.get("end_date")

    def explain():
        return f"{yaml.safe_dump(space.items('deadlinejobs'))}\n{airflow.logs()}"

    wait_for(has_ended, f"the end of run {number + 1}", ALLOWED + 120, explain, every=2)
    assert run.record["state"] == "success", explain()
    for job in space.items("deadlinejobs"):
        if step := steps.get(job["spec"]["podRef"]["uid"]):
            run.jobs[step] = job | {"status": space.wait_finished(job["metadata"]["name"])}
    assert run.jobs.keys() == STEPS, explain()
    return run


@pytest.fixture(scope="module")
def space(tmp_path_factory):
    with ExitStack() as cleanup:
        cluster = cleanup.enter_context(throwaway_cluster(node_cpu=1))
        cleanup.enter_context(cluster.network())
        cluster.load_python_image()
        folder = tmp_path_factory.mktemp("operator")
        yield cleanup.enter_context(hooked_space(cluster, install_crds(cluster), folder))


@pytest.fixture(scope="module")
def runs(space, tmp_path_factory):
    """The scheduler starts the first run, and the others are triggered by hand."""
    folder = tmp_path_factory.mktemp("airflow")
    with space.cluster.network(), real_airflow(space.cluster, space.name, folder, write_dag) as air:
        start_neighbour(space)
        runs = [follow(space, air, 0)]
        for number in (1, 2):
            air.trigger(DAG)
            runs.append(follow(space, air, number))
        assert held_cpu(space.find("pods", "neighbour")) == NEIGHBOUR
        return runs


@pytest.fixture(scope="module")
def history(space, runs):
    """It is written a little after its steps end."""

    def once_written():
        status = space.find("workflowhistories", history_name(DAG))["status"]
        ended = [step for step in status["runs"][0]["steps"] if step["phase"] != "Running"]
        return status if len(ended) == len(STEPS) else None

    with space.cluster.network():
        return space.wait(DAG, once_written, "the last step's end in the history", timeout=120)


def test_every_run_ends_by_its_one_deadline(runs):
    for run in runs:
        [due] = {seconds(status["deadlineAt"]) for status in run.statuses}
        assert seconds(run.record["end_date"]) <= due
        first_pod = min(seconds(job["metadata"]["creationTimestamp"]) for job in run.jobs.values())
        assert int(seconds(run.record["run_after"])) <= due - ALLOWED <= first_pod


def test_the_deadline_of_a_scheduled_run_counts_from_its_scheduled_time(runs):
    record = runs[0].record
    assert record["run_type"] == "scheduled"
    assert seconds(runs[0].statuses[0]["deadlineAt"]) == seconds(record["run_after"]) + ALLOWED


def test_the_fan_out_runs_side_by_side(runs):
    for run in runs:
        assert any(look.keys() == {"by_region", "by_product"} for look in run.looks)


def test_a_pod_that_airflow_deletes_at_once_is_recorded_as_a_success(runs):
    for status in (status for run in runs for status in run.statuses):
        assert status["phase"] == "Succeeded", status
        assert condition(status, "DeadlineMet")["status"] == "True", status


def test_nothing_is_shrunk_in_the_first_run(runs):
    assert {cores for look in runs[0].looks for cores in look.values()} == {WRITTEN}


def test_the_third_run_reserves_less_than_half_the_cores_of_the_first(runs):
    cores = [run.cores for run in runs]
    print("Mean cores of a step in each run:", cores)
    assert cores[2] < cores[0] / 2, yaml.safe_dump(runs[2].statuses)


def test_the_history_has_the_three_runs(runs, history):
    recorded = history["runs"][::-1]
    assert [each["deadlineAt"] for each in recorded] == [
        run.statuses[0]["deadlineAt"] for run in runs
    ]
    for each in recorded:
        assert {step["name"]: step["phase"] for step in each["steps"]} == dict.fromkeys(
            STEPS, "Succeeded"
        )
    tails = {step["name"]: step["usualTail"] for step in history["steps"]}
    assert tails["extract"] > tails["by_region"] > tails["publish"] == 0, history
