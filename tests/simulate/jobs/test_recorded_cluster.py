"""What a replay makes of a recorded cluster's machines, and of its old pods."""

import json

import pytest

from kubepace.simulate.jobs.model import JobOptions
from kubepace.simulate.jobs.workload import workload_of
from kubepace.trace.reader import read_trace
from tests.trace.kubernetes.objects import at, listing, node, owned_by, pod, traced

TAINT = {"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}


def replayed(folder, *items, **keys):
    (folder / "saved.json").write_text(json.dumps(listing(*items)))
    trace = traced(folder, folder / "saved.json")
    (folder / "trace.json").write_text(json.dumps(trace | keys))
    return workload_of(read_trace(str(folder / "trace.json")), JobOptions())


@pytest.mark.parametrize(("cpu", "room"), [("1", 3420), ("3900m", 3920)])
def test_daemonsets_take_room_unless_a_task_shows_that_it_was_there(tmp_path, cpu, room):
    daemons = [pod(name, **owned_by("DaemonSet", "proxy")) for name in ("old", "new")]
    workload = replayed(tmp_path, node(), *daemons, pod(end=60, cpu=cpu))
    assert [host.size.cpu for host in workload.hosts] == [room]


def test_the_control_plane_is_no_machine_to_switch_off(tmp_path):
    dns = pod("dns", spec={"nodeName": "head", "restartPolicy": "Always"})
    head = node("head") | {"spec": {"taints": [TAINT]}}
    workload = replayed(tmp_path, head, node(), dns, pod(end=60))
    assert (len(workload.hosts), [job.name for job in workload.jobs]) == (1, ["one"])


@pytest.mark.parametrize(("since", "names"), [(1000, ["new"]), (9000, ["old", "new"])])
def test_old_pods_count_only_if_none_ended_during_the_recording(tmp_path, since, names):
    pods = pod("old", end=60), pod("new", start=5000, end=5060)
    workload = replayed(tmp_path, node(), *pods, time_recording_started=at(since))
    assert [job.name for job in workload.jobs] == names
