"""Ordinary Jobs, CronJobs and pods with the label. The others run while the CronJob ticks."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import yaml

from kubepace.api.workhistory import history_name
from kubepace.sandbox import BUSYBOX_IMAGE
from tests.support.adoption import asking, paced_job, post, recipe, wait_adopter, wait_told
from tests.support.manifests import capped, job_spec, pod_spec, sleeper, worker
from tests.support.space import condition, held_cpu, seconds

pytestmark = pytest.mark.e2e

ALLOWED = 75
BRIEF = {"image": BUSYBOX_IMAGE, "command": ["sleep", "8"]}
# Long enough for the kubelet to sample it.
MEASURABLE = BRIEF | {"command": ["sleep", "40"]}


@pytest.fixture(scope="module")
def space(cluster, python_image, module_space):
    """The CronJob's first run is started by hand, which saves waiting for one period."""
    # Even at cpu.max, the work lasts long enough for the kubelet to sample it.
    template = {
        "metadata": asking(None, deadline=f"{ALLOWED}s", cpu_max="950m", reserve="0"),
        "spec": job_spec(worker(16, reports=False, resources=capped("500m"))),
    }
    spec = {"schedule": f"@every {ALLOWED + 2}s", "jobTemplate": template}
    module_space.create("cronjobs", "often", spec=spec)
    cluster.kubectl("-n", module_space.name, "create", "job", "often-0", "--from=cronjob/often")
    return module_space


def taken(job):
    return seconds(job["status"]["completionTime"]) - seconds(job["metadata"]["creationTimestamp"])


def finish(space, item):
    status = space.wait_finished(wait_adopter(space, item)["metadata"]["name"], timeout=120)
    assert status["phase"] == "Succeeded", status
    return status


def test_a_job_that_is_too_small_is_saved(space):
    # Left at its 50m, this work takes 160 s.
    spec = job_spec(worker(8, reports=False, resources=capped("50m")))
    job = post(space, "jobs", paced_job("small", spec, deadline="60s", cpu_max="600m"))
    assert condition(finish(space, job), "DeadlineMet")["status"] == "True"
    done = space.find("jobs", "small")
    assert taken(done) <= 60
    assert done["spec"] == job["spec"]
    [pod] = space.pods("small", "batch.kubernetes.io/job-name")
    assert pod["status"]["containerStatuses"][0]["restartCount"] == 0
    assert not any(key.startswith("kubepace.io") for key in pod["metadata"]["labels"])
    wait_told(space, job, "OnTime")


def test_the_cron_job_recipe_run_by_hand(cluster, space):
    written = yaml.safe_load(recipe("CronJob"))
    written["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0] |= BRIEF
    post(space, "cronjobs", written)
    cluster.kubectl("-n", space.name, "create", "job", "rerun", "--from=cronjob/nightly-report")
    job = space.find("jobs", "rerun")
    spec = wait_adopter(space, job)["spec"]
    space.wait_cpu("rerun", 1.0, label="batch.kubernetes.io/job-name")
    due = datetime.fromisoformat(spec["deadline"]).astimezone(ZoneInfo("Europe/Berlin"))
    assert f"{due:%H:%M}" == "06:00"
    # From 02:00 it is today's, and until the next 02:00 it stays so. A clock change adds an hour.
    assert -21 <= (due.timestamp() - seconds(job["metadata"]["creationTimestamp"])) / 3600 <= 5
    assert spec["work"]["historyKey"] == "nightly-report"
    finish(space, job)
    space.delete("cronjobs", "nightly-report")


def test_a_job_that_starts_just_after_its_clock_time_is_late_and_not_stopped(space):
    passed = datetime.now(UTC) - timedelta(minutes=1)
    asked = {"deadline": f"{passed:%H:%M}", "on_miss": "Stop", "cpu_seconds": "1"}
    spec = job_spec(sleeper(15, resources=capped("20m")))
    job = post(space, "jobs", paced_job("tardy", spec, **asked))
    space.wait_cpu("tardy", 0.05, label="batch.kubernetes.io/job-name")
    assert condition(finish(space, job), "DeadlineMet")["reason"] == "Late"
    assert wait_told(space, job, "Late")["type"] == "Warning"


def test_a_run_that_outlasts_the_next_one_is_neither_stopped_nor_late(space):
    template = {
        "metadata": asking(None, deadline="45m", on_miss="Stop"),
        "spec": job_spec(sleeper(25, resources=capped("50m"))),
    }
    spec = {"schedule": "@every 10s", "concurrencyPolicy": "Forbid", "jobTemplate": template}
    space.create("cronjobs", "slow", spec=spec)

    def first_run():
        runs = (job for job in space.items("jobs") if job["metadata"]["name"].startswith("slow"))
        return next(runs, None)

    job = space.wait("slow", first_run, "its first run")
    status, paced = finish(space, job), wait_adopter(space, job)["spec"]
    space.delete("cronjobs", "slow")
    assert seconds(paced["deadline"]) == seconds(job["metadata"]["creationTimestamp"]) + 45 * 60
    assert seconds(paced["nextRun"]["at"]) < seconds(status["finishedAt"])
    assert condition(status, "DeadlineMet")["reason"] == "OnTime"


def airflow_pod():
    """As KubernetesPodOperator makes it with do_xcom_push, whose sidecar outlasts the task."""
    k8s = SimpleNamespace(V1ResourceRequirements=dict)
    names = {"KubernetesPodOperator": dict, "k8s": k8s, "timedelta": timedelta}
    task = eval(recipe("Airflow"), names)
    timeout = task["active_deadline_seconds"]
    assert timeout == task["execution_timeout"].total_seconds()
    marks = {"dag_id": "sales", "task_id": task["task_id"], "kubernetes_pod_operator": "True"}
    base = MEASURABLE | {"name": "base", "resources": task["container_resources"]}
    return {
        "metadata": {
            "name": "transform-4devg7t1",
            "labels": task["labels"] | marks,
            "annotations": task["annotations"],
        },
        "spec": pod_spec(base, sleeper(name="airflow-xcom-sidecar"), activeDeadlineSeconds=timeout),
    }


def argo_pod():
    """As a CronWorkflow's, with the executor's container first."""
    written = yaml.safe_load(recipe("Argo Workflows"))
    [template] = written["spec"]["workflowSpec"]["templates"]
    workflow, meta = f"{written['metadata']['name']}-1781049600", template["metadata"]
    main = template["container"] | MEASURABLE | {"name": "main"}
    return {
        "metadata": {
            "name": workflow,
            "labels": meta["labels"] | {"workflows.argoproj.io/workflow": workflow},
            "annotations": meta["annotations"] | {"workflows.argoproj.io/node-name": workflow},
        },
        "spec": pod_spec(BRIEF | {"name": "wait"}, main),
    }


@pytest.mark.parametrize(
    ("build", "container", "key"),
    [(airflow_pod, "base", "sales/transform"), (argo_pod, "main", "train")],
)
def test_the_recipe_for_pods(space, build, container, key):
    pod = post(space, "pods", build())
    name = pod["metadata"]["name"]

    def has_exited():
        states = space.find("pods", name)["status"]["containerStatuses"]
        return any(each["name"] == container and "terminated" in each["state"] for each in states)

    space.wait(name, lambda: held_cpu(space.find("pods", name), container=container) == 1, "1 CPU")
    space.wait(name, has_exited, "its work to end", timeout=90)
    space.delete("pods", name)
    assert condition(finish(space, pod), "DeadlineMet")["status"] == "True"
    assert wait_adopter(space, pod)["spec"]["work"]["historyKey"] == key
    [record] = space.find("workhistories", history_name(key))["status"]["records"]
    assert record["uid"] == wait_adopter(space, pod)["metadata"]["uid"]


def test_recommend_mode_changes_nothing_and_tells_what_it_would_have_held(space):
    spec = job_spec(sleeper(40, resources=capped("200m")))
    asked = {"mode": "Recommend", "cpu_max": "200m", "cpu_min": "20m", "cpu_seconds": "1"}
    job = post(space, "jobs", paced_job("advised", spec, **asked))
    wait_told(space, job, "Recommending")
    cores = finish(space, job)["gain"]["coreHours"]
    [pod] = space.pods("advised", "batch.kubernetes.io/job-name")
    assert pod["metadata"]["generation"] == 1
    assert cores["ifPaced"] < 0.5 * cores["asWritten"]


def test_a_cron_job_with_no_estimate_learns(space):
    def three_runs():
        runs = [job for job in space.items("jobs") if job["metadata"]["name"].startswith("often")]
        return runs[:3] if len(runs) >= 3 else None

    runs = space.wait("often", three_runs, "three runs", timeout=200)
    space.edit("often", "cronjobs", suspend=True)
    cores = []
    for run in runs:
        status, name = finish(space, run), run["metadata"]["name"]
        assert taken(space.find("jobs", name)) <= ALLOWED, status
        assert condition(status, "DeadlineMet")["status"] == "True", status
        [pod] = space.pods(name, "batch.kubernetes.io/job-name")
        ran = pod["status"]["containerStatuses"][0]["state"]["terminated"]
        cores.append(
            status["cpuSecondsHeld"] / (seconds(ran["finishedAt"]) - seconds(ran["startedAt"]))
        )
    # While the other tests keep the node busy, the planner gives it up to its written request.
    is_busy = "NodeBusy" in [each["reason"] for each in status["decisions"]]
    assert cores[2] < (0.525 if is_busy else cores[0] / 2), cores
    assert status["history"]["learntFrom"] == 2
    assert len(space.find("workhistories", "often")["status"]["records"]) == 3
