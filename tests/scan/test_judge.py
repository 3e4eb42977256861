"""Verdicts, savings, policies and reports, from the objects and pods that a scan has read."""

import json
from dataclasses import replace

import pytest
import yaml

from kubepace.api.prices import Prices
from kubepace.api.units import format_time
from kubepace.deadlinejob.adoption.policy.engines import recognise
from kubepace.deadlinejob.adoption.policy.pacing_policies import read_policy
from kubepace.deadlinejob.adoption.policy.snapshot import CronJob
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import LimitRanges
from kubepace.scan.cluster import LiveCluster, add_pod, read_cron_job
from kubepace.scan.command import Options, judge
from kubepace.scan.model import GIB, History, PastPod, Requests
from kubepace.scan.recorded import read_recorded
from kubepace.scan.report import print_scan, scan_json, scan_page
from kubepace.scan.timing import runs_a_month
from kubepace.trace.model import FINISHED, Task
from kubepace.trace.writer import writing_trace

HOUR, DAY = 3600, 86_400
NOW = 20_000 * DAY
OPTIONS = Options(window=3 * DAY, prices=Prices(), min_saving=1.0, replay_pods=4)
FOUR = {"requests": {"cpu": "4", "memory": "2Gi"}}
GUARANTEED = {"limits": FOUR["requests"]}
ALL_OF_IT = 4 * 365 / 12 * Prices().core_hour
"""The monthly price of four cores for an hour a day."""


def metadata(name, **more):
    created = format_time(NOW - 9 * DAY)
    return {"name": name, "namespace": "etl", "uid": name, "creationTimestamp": created} | more


def cron_job(name="nightly", resources=FOUR, pod=None, meta=None, **spec):
    containers = [{"name": "main", "resources": resources}]
    job = {"spec": {"template": {"spec": {"containers": containers} | (pod or {})}}}
    spec = {"schedule": "0 2 * * *", "jobTemplate": job} | spec
    return read_cron_job(
        {"metadata": metadata(name, **meta or {}), "spec": spec}, LimitRanges(), NOW
    )


def nights(name="nightly", use=1.0, seconds=HOUR, **more):
    return [
        PastPod(
            namespace="etl",
            name=f"{name}-{at}",
            started=at,
            ended=at + seconds,
            requests=Requests(4, 2 * GIB),
            cpu_seconds=use and use * seconds,
            job=f"{name}-{at // 60}",
            **more,
        )
        for at in range(NOW - 3 * DAY + 2 * HOUR, NOW, DAY)
    ]


def steps(dag):
    for number, pod in enumerate(nights(dag)):
        labels = {"dag_id": dag, "task_id": "load", "run_id": f"run-{number}"}
        yield replace(pod, job=None, labels=labels, step=recognise(labels, {}))


def scanned(cron_jobs, pods, **options):
    live, history = LiveCluster(list(cron_jobs)), History("a test", tuple(pods), NOW)
    return judge(live, history, replace(OPTIONS, **options), lambda *_: None)


def only(found, pods, **options):
    [estimate] = scanned([found], pods, **options).estimates
    return estimate


def test_idle_cpu_is_saved_and_used_cpu_is_not():
    estimate = only(cron_job(), nights())
    assert (estimate.verdict, estimate.cpu_used, estimate.cpu_request) == ("worth it", 1, 4)
    assert estimate.timing.slack == 23 * HOUR
    assert estimate.saving == pytest.approx(0.75 * ALL_OF_IT)


def test_failed_runs_and_other_containers_save_nothing():
    failed, *others = nights()
    estimate = only(cron_job(), [replace(failed, has_failed=True), *others])
    assert estimate.saving == pytest.approx(0.5 * ALL_OF_IT)
    init = {"initContainers": [{"name": "fetch", "resources": {"requests": {"cpu": "3"}}}]}
    assert only(cron_job(pod=init), nights()).saving == pytest.approx(0.25 * ALL_OF_IT)


@pytest.mark.parametrize(
    ("written", "ran", "verdict", "reason"),
    [
        ({}, {"use": 3.9}, "little to gain", "UsesItsRequest"),
        ({}, {"seconds": 120}, "little to gain", "Cheap"),
        ({}, {"use": None}, "unknown", "UseUnknown"),
        ({}, {"name": "another"}, "unknown", "NoRuns"),
        ({}, {"seconds": 20}, "unsuitable", "TooShort"),
        ({}, {"has_failed": True}, "unsuitable", "AlwaysFails"),
        ({"schedule": "*/30 * * * *"}, {}, "unsuitable", "NoSlack"),
        ({"suspend": True}, {}, "unsuitable", "Suspended"),
        ({"resources": GUARANTEED}, {}, "unsuitable", "GuaranteedPod"),
        ({"resources": {}}, {}, "unsuitable", "BestEffortPod"),
        ({"meta": {"labels": {"kubepace.io/paced": "false"}}}, {}, "unsuitable", "OptedOut"),
        ({"timeZone": "Mars/Olympus"}, {}, "unsuitable", "Unreadable"),
    ],
)
def test_verdicts(written, ran, verdict, reason):
    estimate = only(cron_job(**written), nights(**ran))
    assert (estimate.verdict, estimate.why.reason) == (verdict, reason)
    assert (estimate.saving is None) == (verdict != "little to gain")


def test_a_request_that_cannot_be_read_is_unknown_and_not_zero():
    estimate = only(cron_job(resources={"requests": {"cpu": "four"}}), nights())
    assert estimate.why.reason == "Unreadable"
    assert (estimate.cpu_request, estimate.memory_request) == (None, None)


def test_a_deadline_or_a_timeout_shortens_the_time_allowed():
    early = cron_job(meta={"annotations": {"kubepace.io/deadline": "03:30"}})
    assert only(early, nights(), min_saving=99).timing.allowed == 1.5 * HOUR
    timed = cron_job(pod={"activeDeadlineSeconds": 4 * HOUR})
    assert only(timed, nights(), min_saving=99).timing.allowed == 2 * HOUR


@pytest.mark.parametrize(
    ("schedule", "a_year"),
    [("*/5 9-16 * * 1-5", 96 * 261), ("@monthly", 12), ("@every 2h", 4380), ("0 0 31 2 *", 0)],
)
def test_runs_are_counted_from_the_schedule(schedule, a_year):
    assert runs_a_month(CronJob(schedule)) == pytest.approx(a_year / 12)


def test_with_no_history_live_pods_give_the_slack_and_no_saving():
    live, at = LiveCluster([cron_job()]), NOW - 22 * HOUR
    times = {"startedAt": format_time(at), "finishedAt": format_time(at + HOUR)}
    status = {"phase": "Succeeded", "containerStatuses": [{"state": {"terminated": times}}]}
    spec = {"restartPolicy": "Never", "containers": [{"name": "main", "resources": FOUR}]}
    owner = {"kind": "Job", "name": f"nightly-{at // 60}", "controller": True}
    for more in ({"ownerReferences": [owner]}, {"labels": {"dag_id": "sales", "task_id": "a"}}):
        add_pod(
            live, {"metadata": metadata("p", **more), "spec": spec, "status": status}, None, NOW
        )
    result = json.loads(scan_json(judge(live, None, OPTIONS, lambda *_: None)))
    rows = [(x["workload"], x["verdict"], x["slack_seconds"]) for x in result["workloads"]]
    assert rows == [("cronjob/nightly", "unknown", 23 * HOUR), ("workflow/sales", "unknown", None)]
    assert (result["monthly_saving"], result["replay"], result["policies"]) == (None, None, [])
    assert "cannot be known" in result["notes"][0]


def test_a_trace_gives_the_history(tmp_path):
    with writing_trace(path := str(tmp_path / "trace.json"), "kubernetes") as writer:
        for pod in nights():
            task = Task(task_id=pod.name, framework_id="etl", cpus=4, mem=2048, cpu_seconds=HOUR)
            task = replace(
                task, time_started=pod.started, time_ended=pod.ended, terminated=FINISHED
            )
            writer.add(replace(task, job_id=pod.job))
            writer.add(replace(task, workflow="sales"))
    estimates = scanned([cron_job()], read_recorded(path, ["etl"]).pods).estimates
    savings = {each.found.workload: each.saving for each in estimates}
    expected = dict.fromkeys(["cronjob/nightly", "workflow/sales"], 0.75 * ALL_OF_IT)
    assert savings == pytest.approx(expected)
    assert read_recorded(path, ["other"]).pods == ()


def test_the_replay_packs_the_nodes_and_says_when_it_samples():
    names = [f"job-{number}" for number in range(6)]
    pods = [pod for name in names for pod in nights(name)]
    whole = scanned(map(cron_job, names), pods, replay_pods=7).total
    assert (whole.pods, whole.seconds, whole.is_sample) == (6, DAY, False)
    assert [whole.figure(rule, "peak_nodes") for rule in ("as_ran", "kubepace")] == [2, 1]
    assert whole.saving > 0
    sample = scanned(map(cron_job, names), pods, replay_pods=3).total
    assert "3 pods of a sample of 3 workloads" in sample.scope()


def test_the_total_repeats_a_run_no_more_often_than_its_schedule():
    names = [f"job-{number}" for number in range(6)]

    def saving(schedule):
        found = [cron_job(name, schedule=schedule) for name in names]
        pods = [nights(name)[-1] for name in names]
        return scanned(found, pods, replay_pods=6, min_saving=0).total.saving

    daily = saving("0 2 * * *")
    assert 0 < daily <= 2 * (16 * Prices().core_hour + 64 * Prices().gib_hour) * 365 / 12
    assert saving("0 2 1 * *") == pytest.approx(daily * 12 / 365)


BURST = tuple(
    replace(pod, started=NOW - ago * 600, ended=NOW - ago * 600 + 300, cpu_seconds=300)
    for ago, pod in enumerate(steps("trial"), 1)
)


def test_a_burst_of_workflow_runs_is_spread_over_the_whole_history():
    [estimate] = scanned([], [*nights(), *BURST], min_saving=99).estimates
    assert estimate.timing.runs_a_month == pytest.approx(3 * 730 / 70, rel=0.01)
    history = History("a test", BURST, NOW, sampled_since=NOW - 14 * DAY)
    [estimate] = judge(LiveCluster(), history, OPTIONS, lambda *_: None).estimates
    assert estimate.timing.runs_a_month == pytest.approx(3 * 730 / (14 * 24), rel=0.01)


def test_a_lone_burst_in_a_short_history_has_no_monthly_saving():
    scan = scanned([], BURST, min_saving=0)
    [estimate] = scan.estimates
    assert (estimate.verdict, estimate.why.reason) == ("unknown", "PeriodUnknown")
    assert (estimate.saving, estimate.cost, scan.total) == (None, None, None)


def test_policies_select_the_good_candidates_or_say_that_they_cannot():
    def labelled(name, resources=FOUR, **labels):
        return cron_job(name, resources, meta={"labels": labels})

    found = [
        labelled("a", app="a"),
        labelled("b", app="b", team="x"),
        labelled("c", app="c"),
        labelled("pinned", GUARANTEED, app="c", size="fixed"),
        labelled("twin", app="d"),
        labelled("other-twin", GUARANTEED, app="d"),
    ]
    pods = [*(pod for each in found for pod in nights(each.name)), *steps("sales")]
    policies = scanned(found, pods, replay_pods=1).policies
    specs = []
    for manifest in yaml.safe_load_all(policies.as_yaml()):
        policy = read_policy(manifest | {"metadata": {"name": "x", "uid": "", "generation": 1}})
        assert (policy.error, policy.spec.mode) == (None, "Recommend")
        specs.append(policy.spec)
    chosen = {
        x.name for x in found for spec in specs if spec.selector.matches(x.templates[0].labels)
    }
    assert chosen == {"a", "b", "c", "twin", "other-twin"}
    [warning] = policies.warnings
    assert "etl/cronjob/twin from the unsuitable cronjob/other-twin" in warning
    [for_workflow] = [spec for spec in specs if spec.defaults]
    assert for_workflow.selector.to_text() == "dag_id in (sales)"
    assert for_workflow.defaults == {"deadline": "24h", "deadline-scope": "Run"}


def test_names_stay_text(capsys):
    name = "<b>[red]\x1b\nkind: x"
    scan = scanned([], (replace(pod, labels={}) for pod in steps(name)))
    assert "<b>[red]" not in (page := scan_page(scan))
    assert "&lt;b&gt;[red]" in page
    print_scan(scan)
    assert "<b>[red]\\x1b kind: x" in capsys.readouterr().out
    assert list(yaml.safe_load_all(scan.policies.as_yaml())) == []
