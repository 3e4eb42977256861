"""What versions of pods, Jobs and nodes become in a trace."""

import pytest

from kubepace.common.samples import Rate, Usage
from kubepace.trace.kubernetes.objects import Selection
from kubepace.trace.kubernetes.recording import Recording
from kubepace.trace.model import Task
from tests.trace.kubernetes.objects import T0, at, container, job, node, owned_by, pod, state


class Recorder:
    def __init__(self):
        self.entries = []
        self.recording = Recording(self.entries.append, Selection())

    def see(self, item, now=None, **options):
        self.recording.observe(item["kind"], item, now and T0 + now, **options)
        return self

    def sample(self, when, used, kind=Usage):
        self.recording.add_samples({("batch", "one", "main"): kind(T0 + when, used)})
        return self

    def close(self):
        self.recording.close()
        return self.entries


def entries(*items):
    recorder = Recorder()
    for item in items:
        recorder.see(item)
    return recorder.close()


def test_a_jobs_pod_is_one_task_however_often_it_is_seen():
    ended = pod(end=70, limit="1", version=2, **owned_by("Job", "nightly"))
    assert entries(job(), ended, ended, pod(**owned_by("Job", "nightly"))) == [
        Task(
            task_id="one",
            framework_id="batch",
            job_id="nightly",
            slave_id="n1",
            cpus=0.5,
            cpu_limit=1,
            mem=1024,
            time_submitted=T0,
            time_started=T0 + 10,
            time_ended=T0 + 70,
            terminated="TASK_FINISHED",
        )
    ]


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        ({"initContainers": [container("setup", "2")]}, 2),
        ({"initContainers": [container("proxy", "100m", restartPolicy="Always")]}, 0.6),
        ({"overhead": {"cpu": "250m"}}, 0.75),
        ({"resources": {"requests": {"cpu": "3"}}}, 3),
    ],
)
def test_a_pod_asks_for_what_the_scheduler_counts(spec, cpus):
    assert [task.cpus for task in entries(pod(spec=spec))] == [cpus]


def deletion(due, grace):
    return {"deletionTimestamp": at(due), "deletionGracePeriodSeconds": grace}


@pytest.mark.parametrize(
    ("item", "outcome", "end"),
    [
        (pod(end=70, status={"phase": "Failed"}), "TASK_FAILED", 70),
        (pod(end=70, status={"phase": "Failed", "reason": "Evicted"}), "TASK_KILLED", 70),
        (pod(end=70, **deletion(100, 30)), "TASK_KILLED", 70),
        (pod(end=70, **deletion(70, 0)), "TASK_FINISHED", 70),
        (pod(**deletion(50, 0)), "TASK_KILLED", 50),
    ],
)
def test_endings(item, outcome, end):
    assert [(task.terminated, task.time_ended - T0) for task in entries(item)] == [(outcome, end)]


def test_services_hold_room_and_a_nodes_own_pods_are_left_out():
    always = {"restartPolicy": "Always"}
    owners = {"web": "ReplicaSet", "logs": "DaemonSet", "etcd": "Node"}
    [web] = entries(*(pod(name, spec=always, **owned_by(by, "x")) for name, by in owners.items()))
    assert (web.task_id, web.kind, web.time_ended, web.is_complete) == (
        "web",
        "service",
        None,
        False,
    )


@pytest.mark.parametrize(
    ("item", "names"),
    [
        (job(), ["nightly"]),
        (job(parallelism=2, succeeded=2), ["nightly-0", "nightly-1"]),
        (job(succeeded=2), []),
        (job(parallelism=2, failed=1), []),
    ],
)
def test_a_job_stands_in_for_its_pods_only_if_they_ran_together(item, names):
    found = [(t.task_id, t.cpus, t.mem, t.time_ended - t.time_started) for t in entries(item)]
    assert found == [(name, 2, 64, 60) for name in names]


def test_a_node_that_returns_has_two_stays():
    stays = entries(
        node(), node(ready="Unknown", since=100), node(ready="Unknown"), node(since=300)
    )
    assert [(each.time_started, each.time_ended) for each in stays] == [
        (T0, T0 + 100),
        (T0 + 300, None),
    ]
    assert {(each.cpus, each.mem) for each in stays} == {(3.92, 2048)}


def test_the_last_seconds_follow_the_last_rate():
    recorder = Recorder().see(pod(), 11).sample(30, 2).sample(50, 10)
    [task] = recorder.see(pod(end=60), 61).close()
    assert (task.cpu_seconds, task.cpu_seconds_held) == (14, None)


def test_a_resize_counts_from_when_it_is_granted():
    pending = pod(limit="500m", spec={"containers": [container(cpu="1", limit="1")]})
    recorder = Recorder().see(pod(limit="500m"), 11).see(pending, 20).sample(30, 10)
    recorder.see(pod(cpu="1", limit="1"), 40)
    [task] = recorder.see(pod(end=50, cpu="1", limit="1"), 51).close()
    assert (task.cpus, task.cpu_seconds_held, task.cpu_seconds) == (0.5, 25, 25)


def test_a_resize_in_saved_output_has_no_time():
    [task] = entries(pod(), pod(cpu="1"), pod(end=50, cpu="1"))
    assert (task.cpus, task.cpu_seconds_held) == (0.5, None)


@pytest.mark.parametrize(("restarts", "used"), [(1, 15 + 10), (3, None)])
def test_restarts_add_up_if_none_was_missed(restarts, used):
    def again(end=None, **more):
        told = {"name": "main", "state": state(45, end), "lastState": state(10, 40)}
        return pod(end=end, status={"containerStatuses": [told | {"restartCount": restarts}]})

    recorder = Recorder().see(pod(), 11).sample(30, 10).see(again(), 46)
    [task] = recorder.sample(30, 10).sample(55, 5).see(again(65), 66).close()
    assert (task.time_started, task.cpu_seconds) == (T0 + 10, used)


@pytest.mark.parametrize(
    ("samples", "end", "used"),
    [
        ([], 20, None),
        ([(30, 10)], 3600, None),
        ([(40, 0.5, Rate), (70, 0.1, Rate)], 80, 19),
        ([(3500, 0.5, Rate)], 3600, None),
    ],
)
def test_cpu_time_is_unknown_where_too_little_was_measured(samples, end, used):
    recorder = Recorder().see(pod(), 11)
    for sample in samples:
        recorder.sample(*sample)
    assert [task.cpu_seconds for task in recorder.see(pod(end=end), end).close()] == [used]


def test_nothing_is_remembered_of_what_was_deleted():
    recorder = Recorder()
    for items in ([job(), pod(end=70, **owned_by("Job", "nightly"))], [node()]):
        for item in items:
            recorder.see(item, 80)
        for item in items:
            recorder.recording.forget(item["metadata"]["uid"], T0 + 90)
    kept = [each for each in vars(recorder.recording).values() if isinstance(each, dict | set)]
    assert (len(recorder.entries), len(kept) > 0, any(kept)) == (2, True, False)


@pytest.mark.parametrize(
    ("annotations", "due"),
    [
        ({"kubepace.io/deadline": "45 min"}, T0 + 2700),
        ({"kubepace.io/deadline": "soon"}, None),
        ({"kubepace.io/deadline": "45m", "kubepace.io/workflow": "etl"}, None),
        (
            {
                "kubepace.io/deadline": "06:00",
                "batch.kubernetes.io/cronjob-scheduled-timestamp": "2027-01-15T02:00:00+09:00",
            },
            1_799_960_400,
        ),
    ],
)
def test_a_pod_has_the_deadline_and_the_workflow_of_its_job(annotations, due):
    owner = job()
    owner["metadata"]["annotations"] = annotations
    [task] = entries(owner, pod(end=70, **owned_by("Job", "nightly")))
    assert (task.time_due, task.workflow) == (due, annotations.get("kubepace.io/workflow"))
