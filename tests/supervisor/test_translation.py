"""From the body of a call to what is stored."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.deadlinejob.spec import CHRONOS_NAME, MARATHON_ID, DeadlineJobSpec
from kubepace.api.names import LAST_RUN_ANNOTATION, STARTED_ANNOTATION
from kubepace.api.settings import Settings
from kubepace.common.errors import TerminalError
from kubepace.common.listener import HttpError
from kubepace.supervisor import callbacks
from kubepace.supervisor.bodies import RunEnded, read_call, read_json, read_task
from kubepace.supervisor.callbacks import annotations_to_write
from kubepace.supervisor.deadline_jobs import (
    RouteConfig,
    deadline_job,
    handover_patch,
    replaced_by,
    resource_name,
)
from tests.support.supervisor import chronos_task, marathon_task

NOW = 1_800_000_000
UUID = "0123456789abcdef0123456789abcdef"


def chronos(**more):
    return chronos_task(**{"deadline": NOW + 1800.7, "uuid": UUID} | more)


def connection(kind, prefix="", namespace="batch"):
    grant = {"namespace": namespace} | ({} if kind == "monasca" else {"prefix": prefix})
    return {"type": kind, "url": "http://127.0.0.1:1", "credentialsFile": "a", "grants": [grant]}


def route_config(connections=None, **supervisor):
    connections = connections or {kind: connection(kind) for kind in ("chronos", "marathon")}
    settings = Settings.model_validate({"connections": connections, "supervisor": supervisor})
    return RouteConfig.of(settings.supervisor, settings.connections, "batch")


def spec(body, config=None):
    written = deadline_job(read_task(body, NOW), config or route_config(), {})["spec"]
    DeadlineJobSpec.model_validate(written)
    return written


def refusal(read, *arguments):
    with pytest.raises(HttpError) as refused:
        read(*arguments)
    return f"{refused.value.status} {refused.value}"


def test_a_chronos_task_has_an_absolute_deadline_and_is_deleted_at_the_end():
    assert spec(chronos()) == {
        "deadline": "2027-01-15T08:30:00Z",
        "cpu": {"min": "100m", "max": "2"},
        "policy": {"type": "Predictive"},
        "work": {"iterations": 4},
        "chronos": {
            "connection": "chronos",
            "name": "linpack",
            "duration": "6m40s",
            "countEarlierRuns": True,
            "onFinish": "Delete",
        },
    }


def test_a_marathon_task_follows_the_configuration():
    config = route_config(
        {"apps": connection("marathon"), "metrics": connection("monasca")},
        cpu={"min": "250m", "max": 8},
        policy={"type": "Step", "size": 0.5, "period": "1m"},
        restartTime=1.5,
    )
    assert spec(marathon_task("/team/app", uuid=UUID, desv_deadline=0), config) == {
        "deadline": "8m",
        "cpu": {"min": "250m", "max": "8"},
        "policy": {"type": "Step", "size": "500m", "period": "1m", "tolerance": 0},
        "work": {"cpuSeconds": 400},
        "marathon": {
            "connection": "apps",
            "id": "team/app",
            "checkpoints": True,
            "restartTime": "1s500ms",
            "usage": {"connection": "metrics", "dimensions": {"name": UUID}},
            "publish": {"connection": "metrics"},
        },
    }


@pytest.mark.parametrize("body", [chronos(), marathon_task(uuid=UUID)])
def test_numbers_may_be_strings(body):
    assert spec({key: str(value) for key, value in body.items()}) == spec(body)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_a_body_may_be_saved_by_windows(encoding):
    body = chronos() | {"owner": "Jürgen"}
    assert read_json(json.dumps(body, ensure_ascii=False).encode(encoding)) == body


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("framework", "spark"),
        ("framework", ["chronos"]),
        ("name", ""),
        ("name", "../job"),
        ("name", "job\n"),
        ("name", "x" * 256),
        ("name", 7),
        ("uuid", "a,b=c"),
        ("uuid", "\ud800"),
        ("deadline", 1800),
        ("deadline", NOW * 1000),
        ("deadline", None),
        ("iterations", 0),
        ("iterations", 1.5),
        ("iterations", True),
        ("iterations", 10**400),
        ("job_duration", 0),
        ("job_duration", "nan"),
        ("job_duration", "1e999"),
        ("job_duration", "1,5"),
        ("job_duration", "1_000"),
        ("desv_deadline", -0.1),
    ],
)
def test_a_bad_field_is_named(field, value):
    assert refusal(read_task, chronos(**{field: value}), NOW).startswith(f"400 {field}: ")


def test_a_marathon_deadline_is_not_an_instant():
    assert refusal(read_task, marathon_task(deadline=NOW), NOW).startswith("400 deadline: ")


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ({"started_at": "", "finished_at": NOW}, "started_at: must be a number"),
        ({"started_at": NOW}, "finished_at: is missing"),
        ({"started_at": NOW, "finished_at": NOW - 1}, "finished_at: must not be before"),
        ({"started_at": NOW, "finished_at": NOW + 10**6}, "finished_at: must be seconds since"),
    ],
)
def test_absurd_times_are_refused(times, cause):
    assert refusal(read_call, RunEnded, {"uuid": UUID} | times, NOW).startswith(f"400 {cause}")


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"", "not JSON"),
        (b'{"a": 1,\n}', "line "),
        (b"[]", "a JSON object"),
        (b'{"a": "\x81"}', "UTF-8"),
        (b'{"a": NaN}', "a: must be a finite"),
        (b'{"a": [-1e999]}', "a: must be a finite"),
        (b'{"a": ' + b"9" * 5000 + b"}", "too long"),
        (b'{"a": ' + b"[" * 20 + b"]" * 20 + b"}", "a: is nested"),
        (b"[" * 100_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_body_that_is_no_plain_object_is_refused(raw, cause):
    assert cause in refusal(read_json, raw)


@given(
    st.from_regex(CHRONOS_NAME, fullmatch=True).map(lambda name: chronos(name=name[:255]))
    | st.from_regex(MARATHON_ID, fullmatch=True)
    .filter(lambda name: len(name) < 256)
    .map(marathon_task)
)
def test_any_name_gives_a_valid_one_that_differs_with_the_uuid(body):
    name = resource_name(read_task(body, NOW))
    assert re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name)
    assert name != resource_name(read_task(body | {"uuid": "other"}, NOW))


def test_a_name_outside_the_grant_is_refused():
    config = route_config({"chronos": connection("chronos", prefix="team-")})
    config.require_granted(read_task(chronos(name="team-a"), NOW))
    assert refusal(config.require_granted, read_task(chronos(), NOW)).startswith("403 name: ")
    task = read_task(marathon_task(), NOW)
    assert refusal(config.require_granted, task).startswith("400 framework: no marathon")


def test_a_choice_of_connections_is_not_guessed():
    two = {"east": connection("chronos"), "west": connection("chronos")}
    assert route_config(two, chronos="west").connection_names == {"chronos": "west"}
    for connections, asked in [(two, None), ({"east": connection("chronos", "", "other")}, "east")]:
        with pytest.raises(TerminalError, match=r"supervisor\.chronos must name"):
            route_config(connections, chronos=asked)


def test_an_unreadable_last_run_is_overwritten():
    run = {LAST_RUN_ANNOTATION: "2027-01-15T08:00:00Z/2027-01-15T08:30:00Z"}
    assert annotations_to_write({LAST_RUN_ANNOTATION: "yesterday"}, run) == run


def test_early_callbacks_are_bounded_and_expire():
    annotations = {STARTED_ANNOTATION: "2027-01-15T08:00:00Z"}
    full = {
        str(n): callbacks.EarlyCallback(received=NOW + n, marks=annotations)
        for n in range(callbacks.MAX_EARLY_CALLBACKS)
    }
    entries = callbacks.with_callback(full, UUID, annotations, NOW + 5000)
    assert entries.keys() == full.keys() - {"0"} | {UUID}
    data = {uuid: entry.model_dump_json() for uuid, entry in entries.items()} | {"edited": "{"}
    assert list(callbacks.current_entries(data, NOW + callbacks.EARLY_CALLBACK_SECONDS + 4000)) == [
        UUID
    ]


def test_a_finished_launch_keeps_its_outcome_but_may_no_longer_delete_the_job():
    status = {"phase": "Succeeded", "finishedAt": "2027-01-15T08:00:00Z", "toUndo": {}}
    assert handover_patch({"status": status}, replaced_by("next"), NOW) == {"toUndo": None}
