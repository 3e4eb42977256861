"""Which pods are gated, and how their CPU is changed."""

from dataclasses import replace

import pytest

from kubepace.api.deadlinejob.spec import CpuSpec
from kubepace.api.settings import Settings
from kubepace.deadlinejob.admission.observer import read_sizes
from kubepace.deadlinejob.admission.policy.decide import admitted_cpu, pacing_of, pod_patch
from kubepace.deadlinejob.admission.policy.snapshot import Pacer, Target
from kubepace.deadlinejob.adoption.policy.snapshot import JOB, POD, Candidate, Cpu, Ref, Snapshot
from tests.support.adoption import asking
from tests.support.manifests import capped, pod_spec, sleeper

NOW, LEASE = 1_800_000_000.0, "system/kubepace"
PLAIN = Target("uid", "main")
PACER = Pacer("dj", {"cpu": {"max": "2"}}, {}, (True, "2027", "a"))
GUARANTEED = capped("400m", memory="32Mi")
BURSTABLE = {"requests": {"cpu": "100m"}, "limits": {"cpu": "400m"}}


def labelled(kind=JOB, labels=None, **annotations):
    meta = asking("a", **annotations)
    labels, ref = meta["labels"] | (labels or {}), Ref(kind, "team", "a", "uid")
    candidate = Candidate(ref, NOW, labels, meta["annotations"], {"main": Cpu()})
    return replace(PLAIN, adoption=Snapshot(candidate))


def is_paced(target, *pacers, **settings):
    return pacing_of(target, pacers, Settings(**settings), LEASE, NOW) is not None


@pytest.mark.parametrize(
    ("target", "settings", "expected"),
    [
        (PLAIN, {}, False),
        (labelled(), {}, True),
        (labelled(POD), {}, True),
        (labelled(labels={"kubepace.io/paced": "false"}), {}, False),
        (labelled(labels={"kubepace.io/paced": "perhaps"}), {}, False),
        (labelled(mode="recommend"), {}, False),
        (labelled(suspend="yes"), {}, False),
        (labelled(deadline="soon"), {}, False),
        (labelled(cpu_max=None), {}, False),
        (labelled(container="other"), {}, False),
        (labelled(cpu_min="1"), {}, False),
        (labelled(step_size="1"), {}, False),
        (labelled(step_size="1", policy="Step"), {}, True),
        (labelled(on_miss="Stop"), {}, True),
        (labelled(POD, on_miss="Stop"), {}, False),
        (labelled(cpu_max="4"), {"max_cpu": 4}, True),
        (labelled(cpu_max="5"), {"max_cpu": 4}, False),
        (labelled(), {"adoption": {"enabled": False}}, False),
        (labelled(), {"mode": "Recommend"}, False),
        (labelled(), {"selector": "shard=a"}, False),
        (labelled(labels={"shard": "a"}), {"selector": "shard=a"}, True),
        (replace(labelled(), is_under_kueue=True), {}, False),
    ],
)
def test_a_label_counts_only_if_it_will_bring_an_enforcing_deadline_job(target, settings, expected):
    assert is_paced(target, **settings) == expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"served_by": LEASE, "target_uid": "uid"}, True),
        ({"stalled_for": "JobNotFound"}, True),
        ({"served_by": "other/kubepace"}, False),
        ({"stalled_for": "ResizeUnsupported"}, False),
        ({"is_over": True, "target_uid": "uid"}, False),
        ({"spec": PACER.spec | {"mode": "Recommend"}}, False),
        ({"spec": PACER.spec | {"suspend": True}}, False),
    ],
)
@pytest.mark.parametrize("target", [PLAIN, labelled(), replace(PLAIN, owner_uid="dj")])
def test_a_deadline_job_outranks_the_label(target, changes, expected):
    assert is_paced(target, replace(PACER, **changes)) == expected


@pytest.mark.parametrize("changes", [{"target_uid": "earlier"}, {"is_over": True}])
def test_the_deadline_job_of_a_namesake_does_not_count(changes):
    assert not is_paced(PLAIN, replace(PACER, **changes))
    assert is_paced(labelled(), replace(PACER, **changes))


def test_of_two_deadline_jobs_the_one_that_has_started_counts():
    watching = replace(PACER, spec=PACER.spec | {"mode": "Recommend"}, rank=(False, "2028", "b"))
    assert not is_paced(PLAIN, PACER, watching)
    assert not is_paced(PLAIN, PACER, selector="shard=a")


def limit_range(kind="Container", **bounds):
    item = {name: {"cpu": amount} for name, amount in bounds.items()}
    return {"limit_ranges": [{"spec": {"limits": [item | {"type": kind}]}}]}


def quota(hard, **more):
    return {"quotas": [{"spec": {"hard": {hard: "9"}} | more}]}


def sizes(resources, limit_ranges=(), quotas=(), **container):
    pod = {"metadata": {}, "spec": pod_spec(sleeper(resources=resources, **container))}
    return read_sizes(pod, "main", limit_ranges, quotas)


RESTARTS = {"resizePolicy": [{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]}


@pytest.mark.parametrize(
    ("resources", "mode", "around", "expected"),
    [
        ({}, None, {}, (100, 0)),
        ({}, None, limit_range("Pod", min="150m"), (150, 0)),
        ({}, None, quota("pods"), (100, 0)),
        ({}, None, quota("requests.memory", scopes=["NotBestEffort"]), None),
        ({}, None, RESTARTS, None),
        (GUARANTEED, None, {}, None),
        (GUARANTEED, "Follow", {}, None),
        (GUARANTEED, "Burst", {}, (399, 400)),
        (GUARANTEED, "Keep", {}, (399, 400)),
        (GUARANTEED, "None", {}, (400, 0)),
        (GUARANTEED, "None", quota("limits.cpu"), (399, 400)),
        (GUARANTEED, "None", quota("limits.cpu", scopes=["Terminating"]), (400, 0)),
        (GUARANTEED, "None", limit_range(max="1"), (399, 400)),
        (GUARANTEED, "Burst", limit_range(min="400m"), None),
        (GUARANTEED, "Burst", limit_range(maxLimitRequestRatio="1"), None),
        (GUARANTEED, "Burst", limit_range(maxLimitRequestRatio="2"), (399, 400)),
        (BURSTABLE, "Burst", {}, None),
        (BURSTABLE, "None", {}, (100, 0)),
        (BURSTABLE, "None", limit_range(default="1"), None),
    ],
)
def test_cpu_is_changed_only_as_asked_and_as_allowed(resources, mode, around, expected):
    assert admitted_cpu(CpuSpec(max=1, limit=mode), sizes(resources, **around)) == expected


def test_a_pod_that_must_stay_best_effort_is_not_gated():
    pod = {"metadata": {}, "spec": pod_spec(sleeper())}
    stuck = replace(sizes({}), must_stay_best_effort=True)
    assert pod_patch(pod, PLAIN, CpuSpec(max=1), stuck, NOW) == []


@pytest.mark.parametrize(("owner", "record"), [(None, "400m/400m"), ("dj", "900m/900m")])
def test_only_an_own_jobs_record_of_its_size_is_believed(owner, record):
    metadata = {"annotations": {"kubepace.io/written-cpu": "900m/900m"}}
    pod = {"metadata": metadata, "spec": pod_spec(sleeper(resources=GUARANTEED))}
    cpu, target = CpuSpec(max=1, limit="Burst"), replace(PLAIN, owner_uid=owner)
    annotations, *_ = pod_patch(pod, target, cpu, sizes(GUARANTEED), NOW)
    assert annotations["value"]["kubepace.io/written-cpu"] == record
