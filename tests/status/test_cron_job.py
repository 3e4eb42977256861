"""Which runs count for a CronJob, and what they add up to."""

import pytest

from kubepace.api.resource import Mode
from kubepace.deadlinejob.adoption.policy.pacing_policies import read_policy
from kubepace.status.cron_job import CronJobRuns, entries_of, why_not_opted_in
from kubepace.status.summary import summarize
from tests.status.terminal.objects import holds, resource
from tests.status.workloads import cron_run, entry, gain, stored

NOW = 1_800_000_000


def runs_of(*jobs, key="backup", **status):
    history = resource("WorkHistory", "any", {"key": key}, **status)
    bodies = [stored(each, NOW) for each in jobs]
    live = [(summarize("DeadlineJob", each), each) for each in bodies]
    return CronJobRuns(live, entries_of("backup", history, NOW))


def test_a_run_counts_once_and_one_with_no_known_end_not_at_all():
    recorded = entry(NOW, 1)
    ended = {"finishedAt": recorded["finishedAt"], "gain": gain()}
    met = [holds("DeadlineMet", "True", "OnTime")]
    runs = runs_of(
        cron_run("running", NOW, gain=gain()),
        cron_run("run-1", NOW, phase="Succeeded", conditions=met, **ended),
        cron_run("deleted", NOW, phase="Failed", finishedAt=recorded["finishedAt"]),
        records=[recorded, entry(NOW, 2, "Late")],
    )
    assert sorted(run.result for run in runs.runs) == ["Late", "OnTime", "Running", "Unknown"]
    assert (runs.on_time_rate, runs.saving(Mode.ENFORCE)) == (0.5, (2, (6, 8), None, False))


def test_the_rate_is_over_the_last_twenty_runs_with_their_failures():
    last, *earlier = (entry(NOW, days, "Failed") for days in (0.5, 1.5, 2.5, 2.6, 2.7, 90))
    records = [entry(NOW, days) for days in range(1, 21)]
    runs = runs_of(records=records, lastFailure=last, earlierFailures=earlier)
    assert (len(runs.ended), runs.on_time_rate) == (20, 0.75)


def test_what_recommend_would_have_saved_is_never_called_saved():
    watched = entry(NOW, 2, mode="Recommend", gain=gain(4.0, ifPaced=2.5))
    runs = runs_of(records=[entry(NOW, 1), watched, entry(NOW, 3, gain=None)])
    assert runs.saving(Mode.ENFORCE) == (1, (3, 4), None, False)
    assert runs.saving(Mode.RECOMMEND) == (1, (1.5, 4), None, False)
    assert (runs_of().on_time_rate, runs_of().saving(Mode.ENFORCE)) == (None, None)


def test_a_failed_run_counts_no_saving_and_an_estimate_is_marked():
    guessed = entry(NOW, 1, gain=gain() | {"isEstimated": True})
    runs = runs_of(records=[guessed], lastFailure=entry(NOW, 2, "Failed"))
    assert runs.saving(Mode.ENFORCE) == (1, (3, 4), None, True)


def labelled(own=None, template=None):
    def level(label, **spec):
        labels = {"kubepace.io/paced": label} if label else {"app": "backup"}
        return {"metadata": {"labels": labels}, "spec": spec}

    return level(own, jobTemplate={"spec": {"template": level(template)}})


@pytest.mark.parametrize(
    ("own", "template", "policies", "reason"),
    [
        ("true", None, [], None),
        ("true", "false", None, "OptedOut"),
        (None, None, [], "NotOptedIn"),
        (None, None, None, None),
    ],
)
def test_whether_its_labels_opt_its_next_run_in(own, template, policies, reason):
    why = why_not_opted_in(labelled(own, template), policies, None)
    assert (why and why.reason) == reason


@pytest.mark.parametrize(
    ("app", "team", "namespace_labels", "reason"),
    [
        ("backup", "data", {"team": "data"}, None),
        ("backup", "data", None, None),
        ("backup", "video", {"team": "data"}, "NotOptedIn"),
        ("report", "data", None, "NotOptedIn"),
    ],
)
def test_a_policy_for_other_workloads_does_not_opt_it_in(app, team, namespace_labels, reason):
    spec = {
        "selector": {"matchLabels": {"app": app}},
        "namespaceSelector": {"matchLabels": {"team": team}},
    }
    policy = read_policy({"metadata": {"name": "left", "uid": "1", "generation": 1}, "spec": spec})
    why = why_not_opted_in(labelled(), [policy], namespace_labels)
    assert (why and why.reason) == reason


def test_a_shared_key_gives_only_its_own_runs_and_older_records_count():
    def bare(days, **more):
        return {key: value for key, value in entry(NOW, days).items() if key != "report"} | more

    records = [
        entry(NOW, 1),
        entry(NOW, 2, workload="cronjob/other"),
        bare(3),
        bare(4, job="backup-29999999-0123abcd"),
    ]
    assert len(runs_of(records=records).ended) == 3
    jobs = [run.job for run in runs_of(key="shared", records=records).ended]
    assert jobs == ["run-1", "backup-29999999-0123abcd"]
