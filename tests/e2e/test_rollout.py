"""A PacingPolicy over workloads that nobody has edited, under an operator for the whole cluster."""

import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from kubepace.api.units import format_time
from kubepace.deadlinejob.adoption.policy_status import STATUS_SECONDS
from tests.support.adoption import MERGE, adopters, ours, pacing_policy, post, wait_adopter
from tests.support.api_proxy import api_proxy
from tests.support.manifests import job_spec, pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, condition, held_cpu, seconds

pytestmark = pytest.mark.e2e

WRITTEN, PACED = 0.1, 0.02
WORK = sleeper(900, resources={"requests": {"cpu": "100m"}, "limits": {"cpu": "200m"}})
# An estimate lets the very first run be shrunk.
DEFAULTS = {"cpu-seconds": "1", "cpu-min": "20m"}
SHORT_JOBS = 200


@pytest.fixture
def operator(cluster, api, tmp_path, request):
    """With the parameter `counted`, its `calls` are all that it has asked of the API server."""
    with ExitStack() as cleanup:
        calls, env = [], None
        if getattr(request, "param", None) == "counted":
            env = cleanup.enter_context(api_proxy(api, tmp_path, calls.append)).env
        started = Operator(cluster, tmp_path, env=env)
        started.calls = calls
        cleanup.callback(started.stop)
        yield started.start()
    assert "Traceback" not in started.log, started.log


@pytest.fixture
def spaces(api, operator):
    with ExitStack() as cleanup:
        made = [Space(api) for _ in range(3)]
        for space in made:
            space.operator = operator
            cleanup.callback(space.remove)
        yield made


def cron_job(space, name, schedule, **metadata):
    spec = {"schedule": schedule, "timeZone": "Etc/UTC", "jobTemplate": {"spec": job_spec(WORK)}}
    head = {"apiVersion": "batch/v1", "kind": "CronJob"}
    return head | {"metadata": {"name": name, "namespace": space.name} | metadata, "spec": spec}


def one(space, plural, name="backup"):
    def find():
        return [e for e in space.items(plural) if e["metadata"]["name"].startswith(name)]

    [found] = space.wait(name, find, f"its {plural}", timeout=120)
    return found


def counts(status):
    skips = {each["reason"]: each["count"] for each in status.get("skips", ())}
    return condition(status, "Ready").get("reason"), status.get("paced"), skips


def test_from_recommend_to_enforce_to_deleted(cluster, spaces):
    soon = datetime.now(UTC) + timedelta(seconds=70)
    daily, first = f"{soon.minute} {soon.hour} * * *", spaces[0]
    in_git = [cron_job(space, "backup", daily) for space in spaces]
    in_git.append(cron_job(first, "exempt", daily, labels=ours(paced="false")))
    in_git.append(cron_job(first, "hook", "@yearly", annotations={"helm.sh/hook": "post-install"}))
    manifests, skips = yaml.dump_all(in_git), {"OptedOut": 1, "Hook": 1}
    cluster.kubectl("apply", "-f", "-", input=manifests)

    def wait_for_stage(cpu):
        for space in spaces:

            def is_reached(space=space):
                pod = one(space, "pods")
                is_marked = bool(pod["metadata"].get("annotations"))
                return (held_cpu(pod), is_marked) == (cpu, cpu != WRITTEN)

            space.wait("backup", is_reached, f"{cpu} CPU", timeout=120)
            assert held_cpu(one(space, "pods"), "limits") == 0.2
            for item in (*space.items("cronjobs"), *space.items("jobs")):
                assert "kubepace" not in {e["manager"] for e in item["metadata"]["managedFields"]}
        assert cluster.kubectl("diff", "-f", "-", input=manifests).stdout == ""
        assert one(first, "pods", "exempt")["metadata"]["generation"] == 1

    with pacing_policy(*spaces, minDuration="3s", defaults=DEFAULTS) as policy:
        policy.wait_status(lambda status: counts(status) == ("Recommending", 3, skips), "counts")
        for space in spaces:
            job = one(space, "jobs")
            adopter = wait_adopter(space, job, lambda e: "recommendedCpu" in e.get("status", {}))
            due = soon.replace(second=0, microsecond=0) + timedelta(days=1)
            assert seconds(adopter["spec"]["deadline"]) == due.timestamp()
            assert adopter["spec"]["cpu"]["max"] == "200m"
        wait_for_stage(WRITTEN)
        for pod in (one(space, "pods") for space in spaces):
            assert pod["metadata"]["generation"] == 1
            assert "kubepace" not in {each["manager"] for each in pod["metadata"]["managedFields"]}

        for mode, cpu in (("Enforce", PACED), ("Recommend", WRITTEN), ("Enforce", PACED)):
            policy.edit(mode=mode)
            wait_for_stage(cpu)
        policy.wait_status(lambda status: counts(status) == ("Enforcing", 3, skips), "Enforcing")

    wait_for_stage(WRITTEN)
    for space in spaces:
        assert space.items("deadlinejobs") == []
        assert one(space, "pods")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_bare_pod_is_paced_and_restored_and_a_mistake_changes_nothing(spaces):
    space = spaces[0]
    pod = space.create("pods", "task", spec=pod_spec(WORK))
    space.create("pods", "service", spec=pod_spec(WORK, restartPolicy="Always"))

    def wait_for_cpu(cpu):
        space.wait("task", lambda: held_cpu(space.find("pods", "task")) == cpu, f"{cpu} CPU")

    defaults = DEFAULTS | {"deadline": "12h"}
    with pacing_policy(space, mode="Enforce", minDuration="2s", defaults=defaults) as policy:
        wait_for_cpu(PACED)
        policy.wait_status(lambda status: counts(status) == ("Enforcing", 1, {}), "one pod")
        policy.edit(defaults={"reserve": "lots"})
        stalled = policy.wait_status(lambda s: counts(s)[0] == "BadDefaults", "its stall")
        assert "reserve is 'lots'" in condition(stalled, "Stalled")["message"]
        [adopter] = adopters(space, pod)
        assert adopter["metadata"]["generation"] == 1
    wait_for_cpu(WRITTEN)
    assert not adopters(space, pod)


@pytest.mark.parametrize("operator", ["counted"], indirect=True)
def test_short_jobs_cost_no_deadline_job_and_no_call_of_their_own(api, operator, spaces):
    space, began, now = spaces[0], time.monotonic(), format_time(time.time())
    # No controller serves these Jobs, so the test reports their progress and no pod has to run.
    spec = job_spec(WORK, managedBy="example.com/test")
    endings = [{"type": each, "status": "True"} for each in ("SuccessCriteriaMet", "Complete")]
    running = {"startTime": now, "active": 1, "ready": 1}
    done = {"active": 0, "ready": 0, "succeeded": 1, "completionTime": now, "conditions": endings}
    names = [f"short-{number}" for number in range(SHORT_JOBS)]

    def report(name, status):
        api.call(
            "PATCH", "jobs", space.name, f"{name}/status", json={"status": status}, headers=MERGE
        )

    with pacing_policy(
        space, mode="Enforce", minDuration="10m", defaults={"deadline": "1h"}
    ) as policy:
        policy.wait_status(lambda status: counts(status) == ("Enforcing", 0, {}), "it to be served")
        operator.calls.clear()
        for name in names:
            post(space, "jobs", {"metadata": {"name": name}, "spec": spec})
            report(name, running)
        policy.wait_status(lambda status: counts(status)[2] == {"TooShort": SHORT_JOBS}, "them all")
        for name in names:
            report(name, done)
        policy.wait_status(lambda status: status["matched"] == 0, "their end")

    calls = [e for e in operator.calls if "/leases" not in e.path and "watch=" not in e.target]
    calls = [each for each in calls if not each.path.endswith("accessreviews")]
    calls = [each for each in calls if "/savingsreports" not in each.path]
    writes = [each.path for each in calls if each.method != "GET"]
    assert set(writes) == {f"/apis/kubepace.io/v1alpha1/pacingpolicies/{policy.name}/status"}
    assert len(writes) <= 1 + (time.monotonic() - began) / STATUS_SECONDS
    assert len(calls) < SHORT_JOBS / 5
    assert space.items("deadlinejobs") == []
