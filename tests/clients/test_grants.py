"""Who may use a connection, and which settings make sense."""

import pytest
from pydantic import ValidationError

from kubepace.api.connections import Connection
from kubepace.clients.connections import Connections
from kubepace.common.errors import TerminalError

URL = "http://a.example"
BASIC = {"username": "me", "passwordFile": "/p"}
KEYSTONE = BASIC | {"url": URL, "project": "p"}
GRANTS = [
    {"namespace": "a", "prefix": "/a/"},
    {"namespace": "a", "prefix": "a/new-", "create": True},
    {"namespace": "*", "prefix": "shared-"},
    {"namespace": "admin", "prefix": "", "create": True},
]


def test_a_tenant_cannot_tell_another_tenants_connection_from_none():
    theirs = Connection(type="prometheus", url=URL, grants=[{"namespace": "a"}])
    known, refusals = Connections({"main": theirs}), set()
    assert known.for_tenant("main", "prometheus", "a").name == "main"
    for each in (known, Connections({})):
        with pytest.raises(TerminalError) as refusal:
            each.for_job("main", "chronos", "b", "job", create=False)
        refusals.add(refusal.value.why)
    assert [why.reason for why in refusals] == ["ConnectionNotGranted"]


def test_the_type_must_be_one_of_those_asked_for():
    known = Connections({"main": Connection(type="mesos", url=URL, grants=[{"namespace": "*"}])})
    assert known.for_tenant("main", ("monasca", "mesos"), "a").name == "main"
    with pytest.raises(TerminalError, match="of type mesos, not chronos or marathon"):
        known.for_tenant("main", ("chronos", "marathon"), "a")


@pytest.mark.parametrize(
    ("kind", "namespace", "name", "create", "outcome"),
    [
        ("marathon", "a", "a/app", False, "main"),
        ("marathon", "a", "/a/new-app", True, "main"),
        ("marathon", "a", "/a/app", True, "CreateNotGranted"),
        ("marathon", "a", "/ab/app", False, "NameNotGranted"),
        ("marathon", "a", "/a/../b/app", False, "NameNotGranted"),
        ("marathon", "a", "/a/%2e%2e/b/app", False, "NameNotGranted"),
        ("marathon", "b", "/a/app", False, "NameNotGranted"),
        ("chronos", "b", "shared-job", False, "main"),
        ("chronos", "b", "Shared-job", False, "NameNotGranted"),
        ("chronos", "a", "shared-job", True, "CreateNotGranted"),
        ("chronos", "admin", "anything", True, "main"),
    ],
)
def test_a_job_needs_a_grant_that_covers_it(kind, namespace, name, create, outcome):
    known = Connections({"main": Connection(type=kind, url=URL, grants=GRANTS)})
    try:
        found = known.for_job("main", kind, namespace, name, create=create).name
    except TerminalError as error:
        found = error.why.reason
    assert found == outcome


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("chronos", {"grants": [{"namespace": "a"}]}, "needs a prefix"),
        ("mesos", {"grants": [{"namespace": "a", "prefix": "a"}]}, "would restrict nothing"),
        ("monasca", {}, "logs in with keystone or credentialsFile"),
        ("monasca", {"basicAuth": BASIC}, "logs in with keystone"),
        ("monasca", {"keystone": KEYSTONE | {"url": "http://me:hush@a"}}, "would reach the logs"),
        ("chronos", {"keystone": KEYSTONE}, "logs in with basicAuth"),
        ("prometheus", {"dcos": {"tokenFile": "/t"}}, "logs in with basicAuth"),
        ("mesos", {"credentialsFile": "/c"}, "logs in with basicAuth"),
        ("chronos", {"basicAuth": BASIC, "credentialsFile": "/c"}, "not both"),
        ("chronos", {"basicAuth": {"username": "me"}}, "passwordFile or passwordSecret"),
        ("chronos", {"basicAuth": BASIC | {"password": "hush"}}, "Extra inputs"),
        ("chronos", {"bearerTokenSecret": {"name": "../x", "key": "k"}}, "pattern"),
        ("marathon", {"dcos": {"passwordFile": "/p"}}, "set uid with"),
        ("marathon", {"dcos": {"uid": "me", "tokenFile": "/t"}}, "set uid with"),
    ],
)
def test_settings_that_make_no_sense_are_refused(kind, settings, cause):
    with pytest.raises(ValidationError, match=cause) as refusal:
        Connection(type=kind, url=URL, **settings)
    assert "hush" not in str(refusal.value)
