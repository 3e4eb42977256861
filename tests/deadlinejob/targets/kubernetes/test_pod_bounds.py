"""The container, the original size, the limit and the bounds that are read from a pod."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.deadlinejob.status import DeadlineJobStatus, Size
from kubepace.api.names import RESIZED_CONTAINER_ANNOTATION, WRITTEN_CPU_ANNOTATION
from kubepace.api.units import format_time
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.workload import RunState
from kubepace.deadlinejob.targets.kubernetes.cpu_rules import CpuRules
from kubepace.deadlinejob.targets.kubernetes.manifest import build_job, validated_job_spec
from kubepace.deadlinejob.targets.kubernetes.namespace_limits import (
    parse_limit_ranges,
    quota_applies,
)
from kubepace.deadlinejob.targets.kubernetes.probes import (
    PROBE_FAILED,
    has_failed,
    why_unsafe_to_shrink,
)
from kubepace.deadlinejob.targets.kubernetes.resize import view_of
from kubepace.deadlinejob.targets.kubernetes.safeguards import (
    first_bounds,
    init_notices,
    while_initializing,
    with_floors,
)
from kubepace.deadlinejob.targets.kubernetes.watches import trim_bare_pod, trim_job
from kubepace.deadlinejob.targets.kubernetes.workloads import (
    require_bare,
    runs_of,
    workload_of_job,
    workload_of_pod,
)
from tests.support.manifests import capped, job_spec, pod_spec, sleeper
from tests.support.snapshots import START, resource

META = {"name": "p", "namespace": "n", "uid": "u", "creationTimestamp": format_time(START)}
RUNNING = {"running": {"startedAt": format_time(START)}}
GUARANTEED = sleeper(resources=capped("1", memory="1Gi"))


def sized(request, limit=None, **more):
    resources = {"requests": {"cpu": request}} | ({"limits": {"cpu": limit}} if limit else {})
    return sleeper(resources=resources, **more)


def pod(*containers, annotations=None, state=RUNNING, started=True, init_state=None, **spec):
    statuses = [{"name": each["name"], "state": state, "started": started} for each in containers]
    inits = [
        {"name": each["name"], "state": init_state or {}} for each in spec.get("initContainers", ())
    ]
    return trim_bare_pod(
        {
            "metadata": META | {"annotations": annotations or {}},
            "spec": pod_spec(*containers, nodeName="node", **spec),
            "status": {"containerStatuses": statuses, "initContainerStatuses": inits},
        }
    )


def ranges(*items):
    return parse_limit_ranges([{"spec": {"limits": list(items)}}])


def owner(status=None, **spec):
    job = resource(**{"jobRef": {"name": "j"}} | spec)
    job.status = DeadlineJobStatus.model_validate(status or {})
    return job


def rules(of, *items, **spec):
    return CpuRules.for_pod(owner(**spec), of, ranges(*items))


def bounds(of, *items, risk=None, **spec):
    found = rules(of, *items, **spec)
    return with_floors(runs_of(of, found, START)[-1], found, risk).bounds


def batch_job(spec, **meta):
    return trim_job({"metadata": META | meta, "spec": spec, "status": {}})


def on_record(cpu, limit=None):
    return {"runs": [{"id": "u/0", "name": "p", "original": {"cpu": cpu, "limit": limit}}]}


@pytest.mark.parametrize(
    ("text", "original"),
    [
        ("1000m/1500m", Size(cpu=1, limit=1.5)),
        ("1000m/0m", Size(cpu=1)),
        ("900000m/900000m", Size(cpu=2, limit=2)),
        *((bad, Size(cpu=0.1, limit=0.5)) for bad in ("", "1", "-1m/1m", "2m/1m", "²/²", "1/2/3")),
    ],
)
def test_a_pods_annotation_is_believed_only_up_to_cpu_max(text, original):
    edited = pod(sized("100m", "500m"), annotations={WRITTEN_CPU_ANNOTATION: text})
    assert rules(edited).original == original


def test_the_status_outranks_the_pods_annotation():
    edited = pod(sized("100m", "100m"), annotations={WRITTEN_CPU_ANNOTATION: "1m/1m"})
    found = rules(edited, status=on_record(3, 4))
    assert (found.original, found.limit_for(100)) == (Size(cpu=3, limit=4), 4000)
    assert found.limit_for(100, frugal=True) == 100


@pytest.mark.parametrize(
    ("limit", "mode", "is_low"),
    [("100m", None, True), ("4", None, False), ("100m", "Follow", False), ("100m", "Keep", False)],
)
def test_a_limit_that_was_lowered_earlier_is_noticed_under_burst(limit, mode, is_low):
    shrunk = pod(sized("100m", limit))
    found = rules(shrunk, cpu={"max": 2, "limit": mode}, status=on_record(3, 4))
    assert runs_of(shrunk, found, START)[-1].limit_is_low == is_low


def test_an_annotation_about_another_container_is_passed_over():
    notes = {WRITTEN_CPU_ANNOTATION: "1000m/0m", RESIZED_CONTAINER_ANNOTATION: "b"}
    both = pod(sized("100m"), sized("50m", name="b"), annotations=notes)
    assert rules(both, container="main").original == Size(cpu=0.1)


def test_a_started_job_keeps_its_original_size_in_its_template():
    job = owner(on_record(0.2), jobRef=None, job=job_spec(sized("3", "4")))
    first = CpuRules.for_template(job.spec, job.spec.job["template"], ranges())
    manifest = build_job(job, first, 0.2)
    started = batch_job(manifest["spec"], annotations={WRITTEN_CPU_ANNOTATION: "9000m/9000m"})
    [container] = manifest["spec"]["template"]["spec"]["containers"]
    assert container["resources"] == sized("200m", "4")["resources"]
    assert CpuRules.for_pod(job, pod(container), ranges(), started).original == Size(cpu=3, limit=4)


def test_an_injected_sidecar_is_never_chosen():
    injected, theirs = pod(sized("10m", name="proxy"), sized("1")), batch_job(job_spec(sleeper()))
    assert CpuRules.for_pod(owner(), injected, ranges(), theirs).container["name"] == "main"
    noted = on_record(1) | {"target": {"container": "main"}}
    assert rules(injected, status=noted).container["name"] == "main"


def test_a_container_that_an_earlier_release_chose_keeps_its_record():
    injected, theirs = pod(sized("10m", name="proxy"), sized("1")), batch_job(job_spec(sleeper()))
    found = CpuRules.for_pod(owner(on_record(0.5)), injected, ranges(), theirs)
    assert (found.container["name"], found.original) == ("proxy", Size(cpu=0.5))


@given(st.integers(1, 4000), st.integers(1, 3000), st.integers(0, 500), st.sampled_from([2, 3.5]))
def test_burst_keeps_the_limit_the_class_and_the_ratio_of_the_pod(desired, limit, beside, ratio):
    memory = {"memory": "1Gi"}
    main = sleeper(
        resources={
            "requests": {"cpu": f"{limit}m"} | memory,
            "limits": {"cpu": f"{limit + 1}m"} | memory,
        }
    )
    others = [sleeper(name="b", resources=capped(f"{beside}m", **memory))] if beside else []
    found = rules(pod(main, *others), {"type": "Pod", "maxLimitRequestRatio": {"cpu": ratio}})
    request = max(desired, round(found.bounds().lowest * 1000))
    assert found.limit_for(request) == max(limit, request) + 1
    assert found.limit_for(request) + beside <= ratio * (request + beside)


@pytest.mark.parametrize(("mode", "lowest"), [(None, 0.5), ("Follow", 0.001), ("Keep", 0.5)])
def test_a_ratio_sets_a_floor_under_a_limit_that_stays(mode, lowest):
    ratio = {"type": "Container", "maxLimitRequestRatio": {"cpu": "4"}}
    assert bounds(pod(sized("1", "2")), ratio, cpu={"max": 2, "limit": mode}).lowest == lowest


def test_a_limit_range_on_the_pod_leaves_what_the_others_do_not_take():
    both = pod(sized("1", "1"), sized("100m", "300m", name="b"))
    found = bounds(both, {"type": "Pod", "min": {"cpu": "500m"}, "max": {"cpu": "2"}})
    assert (found.lowest, found.highest) == (0.4, 1.7)


@pytest.mark.parametrize("mode", [None, "Burst", "None"])
def test_a_guaranteed_pod_is_only_raised_even_above_cpu_max(mode):
    found = bounds(pod(GUARANTEED), cpu={"max": "500m", "limit": mode})
    assert found.lowest == 1
    assert "Follow" in found.why_lowest.message


def test_under_follow_a_guaranteed_pod_shrinks_only_once_it_runs():
    follow = {"max": 2, "limit": "Follow"}
    assert bounds(pod(GUARANTEED), cpu=follow).lowest == 0.001
    assert bounds(pod(GUARANTEED, state={}), cpu=follow).lowest == 1


WINDOWS_TERM = {"key": "kubernetes.io/os", "operator": "In", "values": ["windows"]}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
UNRESIZABLE = [
    ({"resources": {"limits": {"memory": "1Gi"}}}, "PodLevelResources"),
    ({"os": {"name": "windows"}}, "WindowsPod"),
    ({"nodeSelector": {"kubernetes.io/os": "windows"}}, "WindowsPod"),
    (
        {
            "affinity": {
                "nodeAffinity": {
                    REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [WINDOWS_TERM]}]}
                }
            }
        },
        "WindowsPod",
    ),
]


@pytest.mark.parametrize(("spec", "reason"), UNRESIZABLE)
def test_a_pod_that_could_not_grow_back_is_left_alone(spec, reason):
    assert bounds(pod(sized("1"), **spec)).why_fixed.reason == reason


def test_a_pod_above_a_newer_limit_range_is_left_alone():
    found = bounds(pod(sized("1", "2")), {"type": "Container", "max": {"cpu": "1"}})
    assert found.why_fixed.reason == "AboveLimitRange"


@pytest.mark.parametrize(
    ("container", "spec", "first"),
    [
        (sized("1"), {}, "100m"),
        (GUARANTEED, {}, "1"),
        (sized("1", livenessProbe={"periodSeconds": 60}), {}, "1"),
        (sized("1"), {"initContainers": [sleeper(name="init")]}, "1"),
        (sized("1"), {"initContainers": [sleeper(name="side", restartPolicy="Always")]}, "100m"),
        (sized("1"), {"runtimeClassName": "sandboxed"}, "1"),
        *((sized("1"), spec, "1") for spec, _ in UNRESIZABLE),
    ],
)
def test_a_job_starts_small_only_where_that_is_surely_harmless(container, spec, first):
    job = resource(job=job_spec(container, pod=spec))
    template = validated_job_spec(job.spec)["template"]
    found = CpuRules.for_template(job.spec, template, ranges())
    manifest = build_job(job, found, max(0.1, first_bounds(found, template["spec"]).lowest))
    [started] = manifest["spec"]["template"]["spec"]["containers"]
    assert started["resources"]["requests"]["cpu"] == first


@pytest.mark.parametrize(
    "spec", [{"os": "windows"}, {"affinity": {"podAffinity": {REQUIRED: [1]}}}]
)
def test_a_malformed_template_is_refused_by_name(spec):
    with pytest.raises(TerminalError, match=r"spec\.job\.template\.spec\."):
        validated_job_spec(resource(job=job_spec(sleeper(), pod=spec)).spec)


def test_init_containers_set_a_floor():
    inits = [sized("100m", name="early", restartPolicy="Always"), sized("700m", name="init")]
    found = bounds(pod(sized("1"), sized("200m", name="b"), initContainers=inits))
    assert (found.lowest, found.why_lowest.reason) == (0.5, "InitContainerFloor")
    assert bounds(pod(sized("300m"), initContainers=inits)).lowest == 0.3
    assert bounds(pod(sized("20m"), initContainers=inits)).why_lowest is None


def test_a_container_that_waits_for_an_init_container_is_not_raised():
    def seen(after, request="200m", init_state=RUNNING):
        inits = [sleeper(name="dump")]
        waiting = pod(sized(request), state={}, initContainers=inits, init_state=init_state)
        found, now = rules(waiting, status=on_record(0.2)), START + after
        run = while_initializing(runs_of(waiting, found, now)[-1], waiting, found, now)
        return run, [notice.reason for notice in init_notices(waiting, now)]

    assert [(run.locked, said) for run, said in (seen(5), seen(60))] == [
        (True, []),
        (True, ["WorkInInitContainer"]),
    ]
    started_large, _ = seen(60, "2")
    assert (started_large.locked, started_large.bounds.highest) == (False, 0.2)
    assert not seen(60, init_state={"terminated": {"exitCode": 0}})[0].locked


@pytest.mark.parametrize(
    ("probes", "age", "view", "reason"),
    [
        ({}, 0, {}, None),
        ({"readinessProbe": {"periodSeconds": 1}}, 0, {"is_watched": False}, None),
        ({"livenessProbe": {"periodSeconds": 10}}, 12, {}, None),
        ({"livenessProbe": {"periodSeconds": 10}}, 5, {}, "AwaitingProbe"),
        ({"livenessProbe": {"initialDelaySeconds": 60}}, 65, {}, "AwaitingProbe"),
        ({"livenessProbe": {"periodSeconds": 5}}, 99, {}, "ProbeTooStrict"),
        ({"livenessProbe": {"failureThreshold": 1, "periodSeconds": 60}}, 99, {}, "ProbeTooStrict"),
        ({"livenessProbe": {"periodSeconds": 10}}, 99, {"is_watched": False}, "ProbesUnwatched"),
        ({"startupProbe": {"periodSeconds": 1}}, 99, {"started": False}, "AwaitingProbe"),
        ({"startupProbe": {"periodSeconds": 1}}, 2, {}, None),
    ],
)
def test_a_probe_that_could_kill_before_a_raise_forbids_shrinking(probes, age, view, reason):
    probed = pod(sized("1", **probes), started=view.get("started", True))
    found, is_watched = rules(probed), view.get("is_watched", True)
    [run] = runs_of(probed, found, START + age)
    why = why_unsafe_to_shrink(probed, found.container, run, START + age, is_watched=is_watched)
    assert (why and why.reason) == reason


@pytest.mark.parametrize(
    ("probe", "at", "allocated", "counts"),
    [
        ("Liveness", 0, "1", True),
        ("Readiness", 60, "100m", True),
        ("Readiness", 5, "100m", False),
        ("Readiness", 60, "1", False),
        ("Startup", 60, "100m", False),
    ],
)
def test_which_failures_count(probe, at, allocated, counts):
    probed = pod(sized(allocated))
    [run] = runs_of(probed, rules(probed, status=on_record(1)), START)
    assert has_failed([{"probe": probe, "at": START + at}], run, START + 30) == counts


@pytest.mark.parametrize(("mode", "lowest"), [(None, 0.5), ("None", 0.5), ("Follow", 3)])
def test_after_a_failed_probe_neither_request_nor_limit_is_below_the_original(mode, lowest):
    spec = {"cpu": {"max": "200m", "limit": mode}, "status": on_record(0.5, 3)}
    assert bounds(pod(sized("100m", "100m")), risk=PROBE_FAILED, **spec).lowest == lowest


def test_after_a_failed_probe_a_following_limit_returns_without_the_request():
    shrunk, follow = pod(sized("100m", "100m")), {"max": 2, "limit": "Follow"}
    assert rules(shrunk, cpu=follow, status=on_record(0.5, 3)).limit_for(100) == 100
    found = rules(shrunk, cpu=follow, status=on_record(0.5, 3) | {"target": {"probeFailed": True}})
    assert (found.limit_for(100), runs_of(shrunk, found, START)[-1].limit_is_low) == (3000, True)


def restart_on(operator, *codes):
    rule = {"action": "Restart", "exitCodes": {"operator": operator, "values": list(codes)}}
    return {"restartPolicy": "Never", "restartPolicyRules": [rule]}


@pytest.mark.parametrize(
    ("pods_policy", "own", "code", "state"),
    [
        ("Never", restart_on("In", 42), 42, RunState.RUNNING),
        ("Never", restart_on("In", 42), 1, RunState.FAILED),
        ("Never", restart_on("In", 42), 0, RunState.SUCCEEDED),
        ("Never", restart_on("NotIn", 7), 0, RunState.RUNNING),
        ("Never", {"restartPolicy": "OnFailure"}, 1, RunState.RUNNING),
        ("OnFailure", {"restartPolicy": "Never"}, 1, RunState.FAILED),
        ("Always", {"restartPolicy": "Never"}, 0, RunState.SUCCEEDED),
    ],
)
def test_a_containers_own_restart_rules_decide_the_outcome(pods_policy, own, code, state):
    ended = {"terminated": {"exitCode": code, "finishedAt": format_time(START + 9)}}
    exited = pod(sized("1", **own), state=ended, restartPolicy=pods_policy)
    require_bare(exited, "main")
    assert workload_of_pod(exited, rules(exited), START + 10).state is state
    [run] = runs_of(exited, rules(exited), START + 10)
    assert (run.state is RunState.SUCCEEDED) == (state is RunState.SUCCEEDED)


def priority(operator, *values):
    scope = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [scope]}}


@pytest.mark.parametrize(
    ("scope", "inside", "outside"),
    [
        ({"scopes": ["Terminating", "NotBestEffort"]}, {"activeDeadlineSeconds": 9}, {}),
        ({"scopes": ["NotTerminating"]}, {}, {"activeDeadlineSeconds": 9}),
        (priority("In", "high"), {"priorityClassName": "high"}, {"priorityClassName": "low"}),
        (priority("NotIn", "high"), {}, {"priorityClassName": "high"}),
        (priority("Exists"), {"priorityClassName": "low"}, {}),
        (priority("DoesNotExist"), {}, {"priorityClassName": "low"}),
        (
            {"scopes": ["CrossNamespacePodAffinity"]},
            {"affinity": {"podAntiAffinity": {REQUIRED: [{"namespaceSelector": {}}]}}},
            {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": "zone"}]}}},
        ),
    ],
)
def test_a_quota_applies_only_within_its_scopes(scope, inside, outside):
    assert quota_applies({"spec": scope}, inside)
    assert not quota_applies({"spec": scope}, outside)


QUEUE, MAX_TIME = "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/max-exec-time-seconds"


def test_kueues_labels_go_from_the_template_to_the_job():
    definition = job_spec(sized("1"))
    definition["template"]["metadata"] = {"labels": {QUEUE: "q", MAX_TIME: "60", "app": "a"}}
    job = resource(job=definition)
    found = CpuRules.for_template(job.spec, definition["template"], ranges())
    labels = build_job(job, found, 1)["metadata"]["labels"]
    assert (labels[QUEUE], labels[MAX_TIME], "app" in labels) == ("q", "60", False)


@pytest.mark.parametrize(
    ("text", "spec", "seconds", "name"),
    [
        ("60", {}, 60, MAX_TIME),
        ("60", {"activeDeadlineSeconds": 90}, 60, MAX_TIME),
        ("60", {"activeDeadlineSeconds": 30}, 30, "activeDeadlineSeconds"),
        ("60", {"suspend": True}, None, ""),
        *((bad, {}, None, "") for bad in ("0", "-5", "soon")),
    ],
)
def test_kueues_time_limit_is_a_kill_timer(text, spec, seconds, name):
    queued = batch_job(job_spec(sleeper(), **spec), labels={QUEUE: "q", MAX_TIME: text})
    workload = workload_of_job(queued, START)
    assert workload.kill_at == (seconds and START + seconds)
    assert name in workload.kill_timer_name


def test_a_claimed_request_does_not_reach_up_to_a_large_limit():
    container = sized("100m", "200")
    claimed = pod(container, annotations={WRITTEN_CPU_ANNOTATION: "150000m/200000m"})
    assert rules(claimed, cpu={"max": 1}).original == Size(cpu=1, limit=200)


def test_a_job_whose_pods_come_in_waves_starts_as_written():
    job = resource(job=job_spec(sized("2", "4")), cpu={"max": "2"})
    template = job.spec.job["template"]
    found = CpuRules.for_template(job.spec, template, ranges())
    assert first_bounds(found, template["spec"]).lowest < 0.1
    assert first_bounds(found, template["spec"], has_later_pods=True).lowest == 2


@pytest.mark.parametrize(("code", "has_ended"), [(42, False), (1, True), (0, True)])
def test_a_container_that_a_rule_restarts_still_needs_its_restore(code, has_ended):
    rule = {"action": "Restart", "exitCodes": {"operator": "In", "values": [42]}}
    container = sized("1", restartPolicy="Never", restartPolicyRules=[rule])
    ended = pod(container, state={"terminated": {"exitCode": code}})
    assert view_of(ended, "main", None).has_ended is has_ended


@pytest.mark.parametrize("spec", [{}, {"schedulingGroup": {"podGroupName": "gang"}}])
def test_the_pods_of_a_gang_are_not_gated(spec):
    job = resource(job=job_spec(sized("1"), pod=spec))
    found = CpuRules.for_template(job.spec, job.spec.job["template"], ranges())
    started = build_job(job, found, 1, gated=True)["spec"]["template"]["spec"]
    assert ("schedulingGates" in started) is not bool(spec)
