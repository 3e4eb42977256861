"""Clients written for the real servers, and replies from Marathon's docs, fit the stand-ins."""

import json

import chronos
import marathon
import pytest

from tests.support.mesos.probing import AUTH, call, deployed, reach, soon


@pytest.mark.parametrize(("site", "api"), [(2, None), (3, "v1")], indirect=["site"])
def test_chronos_python(site, api):
    client = chronos.connect(
        site.chronos.address, username=AUTH[0], password=AUTH[1], scheduler_api_version=api
    )
    job = {"name": "job", "command": "sleep 60", "owner": "me", "disabled": False, "async": False}
    job |= {"epsilon": "PT60S", "schedule": "R/2090-01-01T00:00:00Z/PT1H"}
    client.add(job)
    soon(client.list, "the job to appear")
    client.update(job | {"cpus": 0.4})
    assert [found["cpus"] for found in client.search(name="JO")] == [0.4]
    client.run("job")
    reach(site, "job", "RUNNING")
    assert client.scheduler_graph().startswith("node,job,fresh,")
    client.delete_tasks("job")
    reach(site, "job", "KILLED")
    client.delete("job")
    with pytest.raises(chronos.ChronosAPIError):
        client.run("job")


def test_the_marathon_client(site):
    client = marathon.MarathonClient(site.marathon.url, *AUTH)
    client.create_app("/team/app", marathon.MarathonApp(cmd="sleep 60", cpus=0.2, mem=32))
    deployed(site, "/team/app")
    assert [app.tasks_running for app in client.list_apps()] == [1]

    stuck = client.update_app("/team/app", marathon.MarathonApp(cpus=5))["deploymentId"]
    assert [deployment.id for deployment in client.list_deployments()] == [stuck]
    assert [item.app.cpus for item in soon(client.list_queue, "the queue")] == [5]
    with pytest.raises(marathon.exceptions.ConflictError):
        client.scale_app("/team/app", instances=2)
    client.delete_deployment(stuck)
    deployed(site, "/team/app")

    (task,) = client.get_app("/team/app").tasks
    assert [listed.id for listed in client.list_tasks("/team/app")] == [task.id]
    client.kill_task("/team/app", task.id)
    reach(site, "team/app", "KILLED", "RUNNING")
    client.delete_app("/team/app")
    with pytest.raises(marathon.NotFoundError):
        client.get_app("/team/app")


def kind(value):
    return float if type(value) is int else type(value)


def differences(ours, theirs, path=""):
    """Where `ours` lacks a field of `theirs`, or has another type. A null matches anything."""
    if ours is None or theirs is None:
        return []
    if kind(ours) != kind(theirs):
        return [path]
    if isinstance(theirs, list):
        return differences(ours[0], theirs[0], path) if ours and theirs else []
    if not isinstance(theirs, dict):
        return []
    return [
        found
        for key in theirs
        for found in (
            differences(ours[key], theirs[key], f"{path}/{key}")
            if key in ours
            else [f"{path}/{key}"]
        )
    ]


def test_replies_have_the_shape_of_the_documented_ones(site, shared):
    def documented(name):
        return json.loads((shared / "data/mesos-api" / f"marathon_{name}.json").read_text())

    def ours(path):
        return call(site.marathon, "GET", path).json()

    listed = documented("app_list")
    site.marathon.add(listed["apps"][0] | {"cmd": "sleep 60", "instances": 1})
    deployed(site, "/myapp")
    result = call(site.marathon, "PATCH", "/v2/apps/myapp", {"cpus": 5}).json()
    assert differences(result, documented("deployments_result")) == []
    assert differences(ours("/v2/apps"), listed) == []
    assert differences(ours("/v2/apps/myapp/tasks"), documented("app_tasks")) == []
    assert differences(ours("/v2/deployments"), documented("deployments")) == []

    # The example shows every field at once, even `cmd` and `args`, which exclude each other.
    app = documented("app") | {"args": None, "instances": 0}
    assert call(site.marathon, "POST", "/v2/apps", app).status_code == 201
    assert {key: ours("/v2/apps/foo")["app"][key] for key in app} == app


def test_the_example_jobs_are_accepted(site, shared):
    for framework, path in (("chronos", "/v1/scheduler/iso8601"), ("marathon", "/v2/apps")):
        example = shared / "data/mesos-api" / f"submit_{framework}_linpack1.json"
        body = json.loads(example.read_text()) | {"command": "true", "cmd": "true"}
        assert call(getattr(site, framework), "POST", path, body).ok
