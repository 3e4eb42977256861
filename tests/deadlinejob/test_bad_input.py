"""What the API server refuses by itself, and what only the operator can find."""

import pytest

from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.space import condition


def dry_run(api, name="job", **spec):
    body = deadline_job(name, **spec)
    return api.request("POST", "deadlinejobs", "default", json=body, params={"dryRun": "All"})


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        *(
            ({"deadline": text}, "spec.deadline")
            for text in (
                *("tomorrow", "-5m", "25:00", "06:60", "0s", "", "90", "5 m", "1m1h", 1080),
                *("2026-02-30T06:00:00Z", "2026-12-26", "2026-12-26T24:00:00Z", "5m\n"),
            )
        ),
        ({"deadline": None}, "spec.deadline"),
        ({"margin": "-1m"}, "spec.margin"),
        ({"margin": "soon"}, "spec.margin"),
        ({"cpu": {"max": "1", "min": "1001m"}}, "spec.cpu.min"),
        ({"cpu": {"max": 1, "min": 2}}, "spec.cpu.min"),
        ({"cpu": {"max": "1", "min": "0"}}, "spec.cpu.min"),
        *(({"cpu": {"max": size}}, "spec.cpu.max") for size in (0, -1, "two", "2Gi", 1.5, "1e999")),
        ({"cpu": {}}, "spec.cpu.max"),
        ({"cpu": {"max": 1, "limit": "Never"}}, "spec.cpu.limit"),
        ({"work": {"iterations": 0}}, "spec.work.iterations"),
        ({"work": {"cpuSeconds": 0}}, "spec.work.cpuSeconds"),
        ({"work": {"uncertainty": -0.1}}, "spec.work.uncertainty"),
        ({"work": {"iterations": 2}, "jobRef": {"name": "a"}}, "spec.work.iterations"),
        ({"job": None}, "exactly one of job, jobRef, podRef, chronos or marathon"),
        ({"jobRef": {"name": "a"}, "podRef": {"name": "a"}}, "exactly one of job"),
        ({"work": {"iterations": 2}, "podRef": {"name": "a"}}, "spec.work.iterations"),
        ({"onMiss": "Stop", "podRef": {"name": "a"}}, "activeDeadlineSeconds on the pod"),
        ({"job": job_spec(sleeper()), "jobRef": {"name": "a"}}, "exactly one of job"),
        ({"jobRef": {"name": "../a"}}, "spec.jobRef.name"),
        ({"progress": {}}, "exactly one of log"),
        ({"progress": {"log": {}, "http": {"port": 80}}}, "exactly one of log"),
        ({"progress": {"http": {"port": 80, "path": "@example/"}}}, "spec.progress.http.path"),
        ({"policy": {"size": "100m"}}, "spec.policy.type"),
        ({"policy": {"type": "Step", "size": "0"}}, "spec.policy.size"),
        ({"policy": {"type": "Step", "period": "0s"}}, "spec.policy.period"),
        ({"onMiss": "Retry"}, "spec.onMiss"),
        ({"name": "n" * 64}, "metadata.name"),
    ],
    ids=str,
)
def test_the_api_server_refuses_and_names_the_field(api, spec, named):
    reply = dry_run(api, **spec)
    assert reply.status_code == 422
    assert named in reply.json()["message"]


@pytest.mark.parametrize(
    "spec",
    [
        *(
            {"deadline": text}
            for text in (
                *("90s", "1h30m", "1.5h", "2d", "06:00", "6:00", "23:59:59", "2028-02-29 06:00"),
                *(
                    "2026-12-26T06:00:00Z",
                    "2026-12-26 06:00:00+00:00",
                    "2026-12-26T06:00:00.5-0330",
                ),
            )
        ),
        *({"cpu": {"max": size, "min": "100m"}} for size in (2, "2", "1.5", "1500m", ".5", "100m")),
        {"margin": "0s", "work": {"cpuSeconds": 12.5, "uncertainty": 0, "historyKey": "nightly"}},
        {"policy": {"type": "Step", "size": "400m", "period": "120s", "tolerance": 0.2}},
    ],
    ids=str,
)
def test_the_api_server_accepts(api, spec):
    reply = dry_run(api, **spec)
    assert reply.ok, reply.text


def test_a_new_object_is_not_yet_observed(api):
    created = api.call("POST", "deadlinejobs", "default", json=deadline_job("unseen", suspend=True))
    api.call("DELETE", "deadlinejobs", "default", "unseen")
    assert created["status"]["observedGeneration"] == -1


def test_an_unquoted_instant_survives_kubectl(cluster, api):
    manifest = """
apiVersion: kubepace.io/v1alpha1
kind: DeadlineJob
metadata: {name: instant}
spec:
  deadline: 2026-12-26 06:00:00+00:00
  cpu: {max: 2}
  jobRef: {name: a}
"""
    arguments = ("apply", "--dry-run=server", "-o=jsonpath={.spec.deadline}", "-f", "-")
    assert cluster.kubectl(*arguments, input=manifest).stdout == "2026-12-26 06:00:00+00:00"


MISTAKES = {
    "zone": ({"deadline": "06:00", "timeZone": "Mars/Olympus"}, "UnknownTimeZone", "Mars/Olympus"),
    "zone-path": ({"deadline": "06:00", "timeZone": "../x"}, "UnknownTimeZone", "spec.timeZone"),
    "no-job": ({"jobRef": {"name": "absent"}}, "JobNotFound", "absent"),
    "no-pod": ({"podRef": {"name": "absent"}}, "PodNotFound", "absent"),
    "empty": ({"job": {}}, "JobRefused", "spec.job.template"),
    "no-containers": ({"job": job_spec()}, "JobRefused", "containers"),
    "restart": (
        {"job": job_spec(sleeper(), pod={"restartPolicy": "Always"})},
        "JobRefused",
        "restartPolicy",
    ),
    "misspelt": ({"job": job_spec(sleeper(), backofLimit=1)}, "JobRefused", "backofLimit"),
    "amount": (
        {"job": job_spec(sleeper(resources={"limits": {"cpu": "lots"}}))},
        "JobRefused",
        "resources.limits.cpu",
    ),
    "container": ({"container": "other"}, "ContainerNotFound", "other"),
    "account": (
        {"job": job_spec(sleeper(), pod={"serviceAccountName": "absent"})},
        "PodRefused",
        "absent",
    ),
    "pattern": (
        {"progress": {"log": {"pattern": "(a"}}, "cpu": {"max": "10m"}},
        "InvalidPattern",
        "spec.progress.log.pattern",
    ),
    "connection": (
        {"progress": {"prometheus": {"connection": "theirs", "query": "up"}}},
        "ConnectionNotGranted",
        "theirs",
    ),
}


@pytest.fixture(scope="module")
def bad_input(module_space):
    for name, (spec, _, _) in MISTAKES.items():
        module_space.submit(name, **spec)
    return module_space


@pytest.mark.parametrize("name", MISTAKES)
def test_the_operator_stalls_with_the_cause(bad_input, name):
    _, reason, named = MISTAKES[name]
    assert named in bad_input.wait_condition(name, "Stalled", reason)["message"]
    status = bad_input.status(name)
    assert condition(status, "Ready")["status"] == "False"
    assert status["observedGeneration"] == 1
    warned = lambda: [e for e in bad_input.events(name) if e["reason"] == reason]  # noqa: E731
    assert bad_input.wait(name, warned, "an Event")[0]["type"] == "Warning"


def test_bad_objects_do_not_stop_a_good_one(bad_input):
    bad_input.submit("good", job=job_spec(sleeper(1)))
    assert bad_input.wait_finished("good")["phase"] == "Succeeded"


def test_a_fixed_object_recovers(bad_input):
    bad_input.submit("fixed", job=job_spec(sleeper(1), backoffLimit=-1))
    bad_input.wait_condition("fixed", "Stalled", "JobRefused")
    bad_input.edit("fixed", job={"backoffLimit": 1})
    assert condition(bad_input.wait_finished("fixed"), "Stalled")["status"] == "False"
