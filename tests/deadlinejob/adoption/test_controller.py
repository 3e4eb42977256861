"""Labelled Jobs and pods on the real API server."""

from contextlib import ExitStack

import pytest
import yaml

from tests.support.adoption import (
    LABEL,
    SMALL,
    adopters,
    mark,
    ours,
    paced_job,
    paced_pod,
    post,
    told,
    wait_adopter,
    wait_told,
)
from tests.support.api_proxy import api_proxy
from tests.support.loopback import Answer
from tests.support.manifests import job_spec, pod_spec, sleeper
from tests.support.operator import Operator
from tests.support.space import Space, held_cpu, seconds

BY_JOB = "batch.kubernetes.io/job-name"


def labelled_template():
    spec = job_spec(sleeper(resources=SMALL))
    spec["template"]["metadata"] = {"labels": LABEL}
    return spec


def test_a_job_is_paced_follows_edits_and_is_let_go(module_space):
    space = module_space
    job = post(space, "jobs", paced_job("encode", labelled_template(), margin="5m"))
    name = wait_adopter(space, job)["metadata"]["name"]
    space.wait_cpu("encode", 0.05, label=BY_JOB)
    assert name in wait_told(space, job, "Paced")["message"]
    assert [each["spec"].get("jobRef") for each in space.items("deadlinejobs")] == [
        {"name": "encode"}
    ]

    mark(space, "jobs", "encode", annotations=ours(deadline="2 hours", margin=None))
    spec = wait_adopter(space, job, lambda each: "margin" not in each["spec"])["spec"]
    assert seconds(spec["deadline"]) == seconds(job["metadata"]["creationTimestamp"]) + 7200

    after = mark(space, "jobs", "encode", labels=ours(paced="false"))
    space.wait(name, lambda: not adopters(space, job), "it to be deleted")
    wait_told(space, job, "LetGo")
    space.wait_cpu("encode", 0.01, label=BY_JOB)
    assert after["spec"] == job["spec"]
    assert "kubepace" not in {each["manager"] for each in after["metadata"]["managedFields"]}


def run_by_hand(cluster, space, name):
    cluster.kubectl("-n", space.name, "create", "job", name, f"--from=cronjob/{name}")
    return space.find("jobs", name)


def test_the_cron_jobs_of_helm_charts_are_paced(cluster, module_space, shared):
    space, cases = module_space, sorted((shared / "cases/cluster").glob("chart-*.yaml"))
    cron_jobs = [post(space, "cronjobs", yaml.safe_load(each.read_text())) for each in cases]
    runs = [run_by_hand(cluster, space, each["metadata"]["name"]) for each in cron_jobs]
    assert len(runs) >= 2
    for cron_job, job in zip(cron_jobs, runs, strict=True):
        name = job["metadata"]["name"]

        def has_grown(name=name):
            return [held_cpu(each, container="work") for each in space.pods(name, BY_JOB)] == [0.1]

        assert "with the deadline 45m" in wait_told(space, cron_job, "Paced")["message"]
        space.wait(name, has_grown, "its cpu-max")
        space.delete("cronjobs", name)


def test_a_cron_jobs_own_metadata_reaches_the_run_that_is_under_way(cluster, module_space):
    space, runs = module_space, {"spec": job_spec(sleeper(resources=SMALL), suspend=True)}
    cron_job = space.create("cronjobs", "live", spec={"schedule": "@yearly", "jobTemplate": runs})
    job = run_by_hand(cluster, space, "live")
    mark(space, "cronjobs", "live", labels=LABEL)
    assert wait_adopter(space, job)["spec"]["cpu"] == {"max": "10m"}
    mark(space, "jobs", "live", annotations=ours(margin="long"))
    assert wait_told(space, cron_job, "BadAnnotation")["message"].startswith("Job live: ")
    mark(space, "cronjobs", "live", labels=ours(paced=None))
    space.wait("live", lambda: not adopters(space, job), "it to be let go")


def test_a_refusal_is_told_once_and_fixing_it_is_enough(module_space):
    space, idle = module_space, job_spec(sleeper(), suspend=True)
    job = post(space, "jobs", paced_job("refused", idle, cpu_min="2"))
    warning = wait_told(space, job, "AdoptionRefused")
    assert warning["type"] == "Warning"
    assert "kubepace.io/cpu-min must not be above kubepace.io/cpu-max" in warning["message"]
    mark(space, "jobs", "refused", labels={"looked-at": "again"})
    mark(space, "jobs", "refused", annotations=ours(cpu_max="3"))
    wait_adopter(space, job)
    assert len(told(space, job, "AdoptionRefused")) == 1


@pytest.mark.e2e
def test_what_is_not_paced_says_why_once_across_a_restart(space):
    overruled = {"name": "overruled", "labels": ours(paced="false")}
    cases = [
        (post(space, "jobs", {"metadata": overruled, "spec": labelled_template()}), "LabelIgnored"),
        (post(space, "jobs", paced_job("typo", deadlin="1h")), "BadAnnotation"),
        (post(space, "jobs", paced_job("bare", job_spec(sleeper()))), "BestEffortPod"),
        (post(space, "pods", paced_pod("lone", pod_spec(sleeper()))), "BestEffortPod"),
    ]
    for item, reason in cases:
        kind = "Normal" if reason == "LabelIgnored" else "Warning"
        assert wait_told(space, item, reason)["type"] == kind
    space.operator.stop()
    space.operator.start()
    defaults = {"type": "Container", "defaultRequest": SMALL["requests"]}
    space.create("limitranges", "defaults", spec={"limits": [defaults]})
    admitted = paced_pod("admitted", pod_spec(sleeper()))

    def gets_the_default():
        """The API server admits pods from a cache of LimitRanges."""
        tried = space.api.call("POST", "pods", space.name, json=admitted, params={"dryRun": "All"})
        return tried["status"]["qosClass"] == "Burstable"

    space.wait("admitted", gets_the_default, "the LimitRange to take effect")
    wait_told(space, post(space, "pods", admitted), "Paced")
    assert [len(told(space, *case)) for case in cases] == [1] * len(cases)
    assert [len(adopters(space, item)) for item, _ in cases] == [0, 0, 1, 0]


@pytest.mark.e2e
def test_the_outcome_outlives_the_job_and_then_goes(open_space):
    settings = {"selector": "shard=a", "adoption": {"deleteAfter": "5s"}}
    with open_space(settings) as space:
        other = post(space, "jobs", paced_job("other", job_spec(sleeper(), suspend=True)))
        brief = paced_job("brief", job_spec(sleeper(2, resources=SMALL), ttlSecondsAfterFinished=0))
        brief["metadata"]["labels"]["shard"] = "a"
        job = post(space, "jobs", brief)
        name = wait_adopter(space, job)["metadata"]["name"]
        space.wait(name, lambda: not space.find("jobs", "brief"), "the Job to be deleted")
        assert space.wait_finished(name)["phase"] == "Succeeded"
        space.wait(name, lambda: not adopters(space, job), "it to be deleted")
        assert not adopters(space, other)


@pytest.mark.e2e
def test_only_the_newest_outcomes_of_deleted_jobs_are_kept(open_space):
    with open_space({"adoption": {"historyLimit": 1}}) as space:
        jobs = {
            name: post(space, "jobs", paced_job(name, job_spec(sleeper(seconds, resources=SMALL))))
            for name, seconds in (("kept", 1), ("older", 1), ("newer", 12))
        }
        for job in jobs.values():
            space.wait_finished(wait_adopter(space, job)["metadata"]["name"])
        for name in ("newer", "older"):
            space.delete("jobs", name)
        space.wait("older", lambda: not adopters(space, jobs["older"]), "it to be deleted")
        assert adopters(space, jobs["kept"])
        assert adopters(space, jobs["newer"])


@pytest.mark.e2e
def test_it_can_be_switched_off(open_space):
    with open_space({"adoption": {"enabled": False}}) as space:
        job = post(space, "jobs", paced_job("ignored"))
        space.submit("own", cpu={"max": "50m"})
        space.wait_cpu("own", 0.05)
        assert not adopters(space, job)


@pytest.mark.e2e
def test_a_missing_right_stops_only_what_needs_it(cluster, api, tmp_path):
    def refuse(request):
        is_refused = request.path.endswith("/pods") and "paced" in request.target
        return Answer({"message": "no right to list pods"}, 403) if is_refused else None

    with ExitStack() as cleanup:
        proxy, space = cleanup.enter_context(api_proxy(api, tmp_path, refuse)), Space(api)
        cleanup.callback(space.remove)
        space.operator = Operator(cluster, tmp_path, "-n", space.name, env=proxy.env)
        cleanup.callback(space.operator.start().stop)
        wait_told(space, post(space, "jobs", paced_job("served")), "Paced")
        assert space.operator.log.count("until this is fixed: no right to list pods") == 1


@pytest.mark.e2e
def test_labels_work_without_policies_or_a_watch_of_cron_jobs(cluster, api, tmp_path):
    def refuse(request):
        if request.path.endswith("/pacingpolicies"):
            return Answer({"message": "no such resource"}, 404)
        is_refused = request.path.endswith("/cronjobs")
        return Answer({"message": "no right to list cronjobs"}, 403) if is_refused else None

    with ExitStack() as cleanup:
        proxy, space = cleanup.enter_context(api_proxy(api, tmp_path, refuse)), Space(api)
        cleanup.callback(space.remove)
        options = {"env": proxy.env, "settings": {"adoption": {"policies": True}}}
        space.operator = Operator(cluster, tmp_path, "-n", space.name, **options)
        cleanup.callback(space.operator.start().stop)
        runs = {"spec": labelled_template()}
        space.create("cronjobs", "served", spec={"schedule": "@yearly", "jobTemplate": runs})
        job = run_by_hand(cluster, space, "served")
        wait_told(space, job, "Paced")
        mark(space, "jobs", "served", labels=ours(paced="false"))
        wait_told(space, job, "LetGo")
        for cause in ("no right to list cronjobs", "no such resource"):
            assert space.operator.log.count(cause) == 1, space.operator.log
