"""What a PacingPolicy opts in, what it skips, and what its status says."""

from dataclasses import replace

import pytest

from kubepace.api.pacingpolicy import PacingPolicyStatus
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.deadlinejob.adoption.policy.deadline import SCHEDULED_ANNOTATION
from kubepace.deadlinejob.adoption.policy.pacing_policies import (
    next_status,
    policies_for,
    read_policy,
)
from kubepace.deadlinejob.adoption.policy.snapshot import LastRun, Namespace
from tests.deadlinejob.adoption.policy.candidates import (
    CREATED,
    NOW,
    adopted,
    cron_job,
    job,
    owned_by,
    result_for,
    spec_of,
)
from tests.support.adoption import LABEL, ours
from tests.support.manifests import job_spec, sleeper

RUNNING = {"startTime": CREATED, "ready": 1}
SCHEDULED = {"annotations": {SCHEDULED_ANNOTATION: "2026-06-10T00:00:00Z"}}
POLICY = "kubepace.io/pacing-policy"


def policy(name="all", **spec):
    meta = {"name": name, "uid": name, "generation": 1}
    return read_policy({"metadata": meta, "spec": {"defaults": {"deadline": "2h"}} | spec})


ENFORCING = policy(mode="Enforce")
STALLED = policy(mode="Enforce", defaults={"deadline": "soon"})


def under(*policies, labels=None):
    return {"namespace": Namespace(policies_for(policies, labels or {}))}


def plain(meta=None, status=RUNNING, spec=None, **annotations):
    unset = {"deadline": None, "cpu_max": None}
    return job({"labels": {}} | (meta or {}), status, spec, **unset | annotations)


def test_it_starts_in_recommend_and_no_annotation_makes_it_enforce():
    made = result_for(plain(mode="Enforce"), **under(policy())).write
    assert (made["spec"]["mode"], made["spec"]["deadline"]) == ("Recommend", "2026-06-10T02:00:05Z")
    assert made["metadata"]["annotations"][POLICY] == "all"
    assert "mode" not in spec_of(plain(), **under(ENFORCING))
    assert spec_of(plain(), **under(policy(suspend=True)))["suspend"]


def test_a_workloads_own_annotation_wins():
    spec = spec_of(plain(deadline="1h", mode="Recommend"), **under(ENFORCING))
    assert (spec["deadline"], spec["mode"]) == ("2026-06-10T01:00:05Z", "Recommend")


@pytest.mark.parametrize("observing", [policy("a", defaults={"margin": "1m"}), STALLED])
def test_a_policy_that_recommends_or_is_stalled_changes_nothing_for_a_labelled_job(observing):
    assert result_for(job(), **under(observing)).write == result_for(job()).write


def test_a_labelled_job_takes_defaults_from_the_first_policy_that_enforces():
    spec = spec_of(plain({"labels": LABEL}, {}), **under(policy("a"), ENFORCING))
    assert (spec["deadline"], spec.get("mode")) == ("2026-06-10T02:00:05Z", None)


def test_the_order_is_priority_then_recommend_then_name():
    named = [policy("d", mode="Enforce", priority=1), policy("b"), policy("c"), ENFORCING]
    assert list(policies_for(named[::-1], {})) == named


def test_the_selectors_see_the_namespace_and_the_labels_of_every_level():
    spec = job_spec(sleeper(resources={"requests": {"cpu": "1"}}))
    spec["template"]["metadata"] = {"labels": {"pod": "1"}}
    run = plain({"labels": {"job": "1"}} | owned_by("CronJob", "report"), spec=spec)
    every = {"matchLabels": {"pod": "1", "job": "1", "cron": "1"}}
    narrow = policy(selector=every, namespaceSelector={"matchLabels": {"tier": "batch"}})
    batch, owner = under(narrow, labels={"tier": "batch"}), cron_job({"cron": "1"})
    assert result_for(run, cron_job=owner, **batch).write
    assert not result_for(run, cron_job=cron_job(), **batch).write
    assert not result_for(run, cron_job=owner, **under(narrow)).write
    assert (policies_for([narrow], None), policies_for([ENFORCING], None)) == (None, (ENFORCING,))


@pytest.mark.parametrize(
    ("candidate", "seen", "reason"),
    [
        (plain({"labels": ours(paced="false")}), {}, "OptedOut"),
        (plain({"annotations": {"helm.sh/hook": "pre-upgrade"}}), {}, "Hook"),
        (plain({"annotations": {"argocd.argoproj.io/hook": "PreSync"}}), {}, "Hook"),
        (plain({"labels": {"app.kubernetes.io/name": "kubepace"}}), {}, "PartOfKubepace"),
        (plain({"labels": ours(deadline_job_uid="x")}), {}, "HasDeadlineJob"),
        (plain(), {"named_by": "mine"}, "HasDeadlineJob"),
        (plain(), under(policy(defaults={})), "NoDeadline"),
        (plain(spec=job_spec(sleeper())), {}, "NoCpuRequest"),
        (plain(margin="long"), {}, "BadAnnotation"),
        (plain(cpu_max="9"), {"settings": {"max_cpu": 8}}, "AdoptionRefused"),
        (plain(status={"startTime": CREATED, "active": 1}), {}, "TooShort"),
        (plain(), under(STALLED, policy("z", mode="Enforce")), "PolicyStalled"),
    ],
)
def test_a_skip_is_counted_and_costs_no_write_or_event(candidate, seen, reason):
    found = result_for(candidate, **under(ENFORCING) | seen)
    assert (found.write, found.notices, found.match.skip.reason) == (None, (), reason)


def test_a_job_is_left_alone_until_it_has_run_long_enough_unless_its_last_run_did():
    run = plain(SCHEDULED | owned_by("CronJob", "report"))
    seen = {"cron_job": cron_job(), "now": NOW - 45} | under(ENFORCING)
    last = LastRun(600, parse_time("2026-06-09T23:10:00Z"))
    young = result_for(run, **seen)
    assert (young.write, young.requeue_after, young.match) == (None, 45, None)
    assert result_for(run, last_run=last, **seen).write
    assert not result_for(run, last_run=replace(last, seconds=59), **seen).write
    assert not result_for(run, last_run=replace(last, finished_at=NOW - 7200), **seen).write


def test_its_deadline_job_follows_the_policy_and_outlasts_only_what_is_not_known():
    adopter = adopted(plain(), **under(ENFORCING))
    assert spec_of(plain(), adopter=adopter, **under(policy()))["mode"] == "Recommend"
    gone = result_for(plain(), adopter)
    assert gone.delete
    assert gone.notices[0].why.message.startswith("PacingPolicy all no longer applies")
    assert result_for(plain(), adopter, namespace=Namespace(policies=None)) == result_for(None)

    kept = result_for(plain(), adopter, **under(STALLED))
    assert (kept.write, kept.delete) == (None, False)
    assert result_for(plain(), adopter, **under(policy(defaults={"deadline": "soon"}))).delete
    labelled = result_for(job(), adopter).write
    assert POLICY not in labelled["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("labels", "left"),
    [
        (LABEL, ()),
        (LABEL, (policy(),)),
        ({}, (policy("z", mode="Enforce", defaults={}),)),
        ({}, (policy(mode="Enforce", suspend=True, defaults={}),)),
    ],
)
def test_backing_out_restores_a_job_that_only_the_policy_gave_a_deadline(labels, left):
    candidate = plain({"labels": labels})
    adopter = adopted(candidate, **under(ENFORCING))
    assert result_for(candidate, adopter, **under(*left)).delete
    assert not result_for(candidate, adopter, namespace=Namespace(policies=None)).delete


def test_backing_out_does_not_depend_on_an_edit_of_the_container():
    [name] = plain().containers
    naming = policy("z", mode="Enforce", defaults={"deadline": "2h", "container": name})
    assert result_for(plain(), adopted(plain(), **under(naming)), **under(policy())).delete


@pytest.mark.parametrize(
    ("own", "zone", "due"),
    [("12:00", "Asia/Tokyo", "03:00"), ("12:00", None, "10:00"), (None, "Asia/Tokyo", "04:00")],
)
def test_its_time_zone_does_not_move_a_deadline_in_the_cron_jobs_own(own, zone, due):
    berlin = policy(mode="Enforce", defaults={"deadline": "06:00", "time-zone": "Europe/Berlin"})
    run = plain(SCHEDULED | owned_by("CronJob", "report"), deadline=own)
    spec = spec_of(run, cron_job=cron_job(timeZone=zone), **under(berlin))
    assert spec["deadline"] == f"2026-06-10T{due}:00Z"


@pytest.mark.parametrize(("later", "on_miss"), [(0, "Stop"), (7200, "Continue")])
def test_it_does_not_stop_a_run_that_was_late_before_it_applied(later, on_miss):
    strict = policy(mode="Enforce", defaults={"on-miss": "Stop"})
    run = plain(SCHEDULED | owned_by("CronJob", "report"))
    assert spec_of(run, now=NOW + later, cron_job=cron_job(), **under(strict))["onMiss"] == on_miss


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"defaults": {"dealine": "1h"}}, "dealine is not a known annotation, so write deadline"),
        ({"defaults": {"written-cpu": "1m/1m"}}, "written-cpu is not a known annotation"),
        ({"defaults": {"cpu-max": "lots"}}, "spec.defaults: cpu-max is 'lots', but must be"),
        ({"defaults": {"reserve": "-1"}}, "reserve: Input should be greater"),
        ({"defaults": {"cpu-min": "2", "cpu-max": "1"}}, "cpu-min must not be above cpu-max"),
        ({"defaults": {"mode": "Enforce"}}, "set spec.mode instead"),
        ({"selector": {"matchLabels": {"no good": "a"}}}, "is not the name of a label"),
    ],
)
def test_a_mistake_stalls_it(spec, said):
    status = next_status(policy(**spec), PacingPolicyStatus(), [], None, Settings(), NOW)
    assert said in status.trouble("Stalled").message


def test_the_status_counts_each_workload_once_and_keeps_its_counts_through_an_outage():
    first, second, owner = ENFORCING, policy("z", mode="Enforce"), cron_job()
    hook = {"annotations": {"helm.sh/hook": "test"}}
    jobs = [plain(), job(), plain(hook), plain(hook | {"name": "a"})]
    matches = [result_for(each, **under(first, second)).match for each in jobs]
    matches.append(result_for(owner.job_template, cron_job=owner, **under(first, second)).match)

    def status_of(which, before, matches, trouble=None):
        return next_status(which, before, matches, trouble, Settings(), NOW)

    status = status_of(first, PacingPolicyStatus(), matches)
    assert (status.matched, status.paced, status.skipped) == (5, 2, 3)
    assert [(each.reason, each.count, each.example) for each in status.skips] == [
        ("Hook", 2, "batch/job/a"),
        ("OwnLabel", 1, "batch/job/encode"),
    ]
    assert status_of(first, PacingPolicyStatus(**status.to_json()), matches) == status
    [skip] = status_of(second, PacingPolicyStatus(), matches).skips
    assert (skip.reason, skip.count) == ("OtherPolicy", 5)
    blind = status_of(first, status, [], "cannot watch jobs")
    assert (blind.matched, blind.holds("Ready")) == (5, False)


@pytest.mark.parametrize(("own", "next_run"), [(None, "2026-06-10T01:00:00Z"), ("06:00", None)])
def test_only_an_owners_deadline_lets_the_runs_of_a_cron_job_overlap(own, next_run):
    morning = policy(mode="Enforce", defaults={"deadline": "06:00"})
    run = plain(SCHEDULED | owned_by("CronJob", "report"), deadline=own)
    spec = spec_of(run, cron_job=cron_job(), **under(morning))
    assert spec.get("nextRun", {}).get("at") == next_run
