"""A namespace can use only the connections, and touch only the jobs, that it was granted."""

import pytest

from tests.support.frameworks import (
    changes,
    chronos_job,
    connected_space,
    connection,
    marathon_app,
    wait_released,
)

REFUSED = {
    "elsewhere": (
        {"chronos": {"connection": "others-chronos", "name": "team-a"}},
        "ConnectionNotGranted",
    ),
    "unknown": ({"marathon": {"connection": "none", "id": "team/a"}}, "ConnectionNotGranted"),
    "wrong-type": (
        {"marathon": {"connection": "own-chronos", "id": "team/a"}},
        "WrongConnectionType",
    ),
    "their-job": ({"chronos": {"connection": "own-chronos", "name": "victim"}}, "NameNotGranted"),
    "their-app": ({"marathon": {"connection": "own-marathon", "id": "/victim"}}, "NameNotGranted"),
    "by-definition": (
        {"marathon": {"connection": "own-marathon", "definition": marathon_app("victim")}},
        "NameNotGranted",
    ),
    "by-path": (
        {"marathon": {"connection": "own-marathon", "definition": marathon_app("team/../victim")}},
        "JobRefused",
    ),
    "create": (
        {"chronos": {"connection": "own-chronos", "definition": chronos_job("team-new")}},
        "CreateNotGranted",
    ),
}


@pytest.fixture(scope="module")
def space(open_space, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grants")

    def restricted(site):
        def granted(kind, **grant):
            return connection(
                kind, getattr(site, kind), folder, grants=[{"namespace": "*"} | grant]
            )

        return {
            "others-chronos": granted("chronos", namespace="others", prefix=""),
            "own-chronos": granted("chronos", prefix="team-"),
            "own-marathon": granted("marathon", prefix="/team/", create=True),
        }

    with connected_space(open_space, folder, restricted) as space:
        space.site.chronos.add(chronos_job("victim"))
        space.site.chronos.add(chronos_job("team-a"))
        space.site.marathon.add(marathon_app("victim"))
        yield space


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_before_any_call(space, name):
    target, reason = REFUSED[name]
    calls = len(space.site.chronos.requests), len(space.site.marathon.requests)
    space.submit(name, **target)
    space.wait_condition(name, "Stalled", reason)
    space.delete("deadlinejobs", name)
    space.wait(name, lambda: not space.find("deadlinejobs", name), "its deletion")
    assert (len(space.site.chronos.requests), len(space.site.marathon.requests)) == calls


def test_a_definition_cannot_name_another_job_than_the_one_that_was_checked(space):
    target = {
        "connection": "own-marathon",
        "id": "team/mine",
        "definition": marathon_app("victim", "sleep 1"),
    }
    space.submit("decoy", marathon=target)
    assert wait_released(space, "decoy")["phase"] == "Succeeded"
    assert space.site.tasks("team/mine")
    assert not changes(space.site.marathon, "victim")


def test_what_is_granted_works_and_no_credential_shows(space):
    space.submit("granted", chronos={"connection": "own-chronos", "name": "team-a"})
    assert wait_released(space, "granted")["phase"] == "Succeeded"
    shown = f"{space.operator.log} {space.items('deadlinejobs')} {space.items('events')}"
    assert "secret" not in shown
    assert "dXNlcjpzZWNyZXQ" not in shown
