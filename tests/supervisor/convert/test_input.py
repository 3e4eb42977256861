"""Files as people save them, and files that cannot be converted."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.supervisor.convert.samples import (
    CHRONOS,
    FULL_CHRONOS,
    FULL_MARATHON,
    MARATHON,
    QOS,
    documents,
    refusal,
    run,
    run_on,
    without,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_encodings_and_line_ends(encoding, mark):
    job = CHRONOS | {"description": "Größe 渲染"}
    text = json.dumps(job, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert documents(run_on((mark + text).encode(encoding))) == documents(run_on(job))


def test_a_file_in_windows_1252():
    job = CHRONOS | {"description": "Größe, été"}
    saved = json.dumps(job, ensure_ascii=False).encode("cp1252")
    assert documents(run_on(saved)) == documents(run_on(job))


def test_joined_files_are_read_like_a_list():
    joined = "".join(f"\ufeff{json.dumps(job)}\n" for job in (CHRONOS, MARATHON))
    assert documents(run_on(joined.encode())) == documents(run_on([CHRONOS, MARATHON]))


ERRORS = [
    (without(CHRONOS, "qos"), "qos: is missing"),
    ([MARATHON, without(MARATHON, "qos")], "[1].qos: is missing"),
    *((CHRONOS | {"qos": without(QOS, key)}, f"qos.{key}: is missing") for key in QOS),
    (CHRONOS | {"qos": 5}, "qos: must be an object"),
    (CHRONOS | {"qos": QOS | {"deadline": 1_800_000_000}}, "qos.deadline: must be seconds from"),
    (CHRONOS | {"qos": QOS | {"duration": 0}}, "qos.duration: must be seconds"),
    (CHRONOS | {"qos": QOS | {"duration": True}}, "qos.duration: must be seconds"),
    (CHRONOS | {"qos": QOS | {"duration": float("nan")}}, "qos.duration: must be a finite"),
    (CHRONOS | {"cpus": "NaN"}, "cpus: must be a plain number"),
    (CHRONOS | {"cpus": "1,5"}, "cpus: must be a plain number"),
    (CHRONOS | {"cpus": -1}, "cpus: must be a number from 0"),
    (CHRONOS | {"async": "maybe"}, "async: must be true or false"),
    (CHRONOS | {"schedule": "R//PT5M"}, 'schedule: "R//PT5M" is unlimited'),
    (CHRONOS | {"schedule": "R0//PT5M"}, 'schedule: "R0//PT5M" must ask for 1 to'),
    (CHRONOS | {"schedule": "daily"}, 'schedule: "daily" is not of the form'),
    (without(CHRONOS, "schedule") | {"parents": ["a"]}, "parents: a dependent job"),
    (without(CHRONOS, "name"), "name: is missing"),
    (MARATHON | {"id": "/Big_App"}, 'id: "/Big_App" is not valid in Marathon'),
    (CHRONOS | {"name": "Größe"}, 'name: "Größe" is not valid in Chronos'),
    (CHRONOS | {"container": {"type": "rkt"}}, "container.type: must be DOCKER or MESOS"),
    (b"```json\n{}\n```", "line 1, column 1: not valid JSON: remove the Markdown fence"),
    ({"qos": QOS}, "has neither a name"),
    (b'{"qos": {"duration": 1, "duration": 2}}', "qos.duration: is given twice"),
    (b'{\r\n  "name" "a"}', "line 2, column 10: not valid JSON"),
    (b'{"name": "\x81t\x81"}', "line 1: is not valid text"),
    (b'{"name": "\\ud800"}', 'name: "\\ud800" holds'),
    (b'{"mem": ' + b"9" * 5000 + b"}", "mem: must be a finite"),
    (b"[" * 100_000, "is nested more than 32"),
    (b'{"a":' * 40 + b"1" + b"}" * 40, "a." * 31 + "a: is nested more than 32"),
    (b" " * (2**20 + 1), "is larger than 1 MiB"),
    (b"", "holds no job"),
    (b"[7]", "a job must be a JSON object"),
]


@pytest.mark.parametrize(("job", "message"), ERRORS, ids=[text for _, text in ERRORS])
def test_an_error_is_named_and_nothing_is_printed(tmp_path, job, message):
    good, bad = tmp_path / "good.json", tmp_path / "bad.json"
    good.write_text(json.dumps(CHRONOS))
    bad.write_bytes(job if isinstance(job, bytes) else json.dumps(job).encode())
    assert refusal(run(good, bad)).startswith(f"kubepace: {bad}: {message}")


def test_paths_that_are_not_files(tmp_path):
    assert f"{tmp_path}: is a directory" in refusal(run(tmp_path))
    assert "gone.json: cannot be read: No such file" in refusal(run(tmp_path / "gone.json"))


@pytest.mark.parametrize(
    ("job", "field"), [(CHRONOS, "container.image"), (MARATHON, "container.docker.image")]
)
def test_a_native_job_needs_an_image(job, field):
    result = run_on(without(job, "container"), "--to", "kubernetes")
    assert f"{field}: is missing" in refusal(result)


@pytest.mark.parametrize(
    "flags",
    [
        "--cpu-max nan",
        "--cpu-max 0",
        "--cpu-min 3",
        "--namespace Maps",
        "--connection a_b",
        "--checkpoints --to kubernetes",
    ],
)
def test_a_bad_flag_is_named(flags):
    assert refusal(run_on(MARATHON, *flags.split())).startswith(f"kubepace: {flags.split()[0]}: ")


def places(value):
    for key, member in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(member, dict | list):
            yield from places(member)


@given(st.sampled_from([FULL_CHRONOS, FULL_MARATHON]), st.data())
def test_a_wrong_type_anywhere_gives_a_job_or_a_message(sample, data):
    job = json.loads(json.dumps(sample))
    holder, key = data.draw(st.sampled_from(list(places(job))))
    holder[key] = data.draw(st.sampled_from([None, True, -1, 0.5, "", "a\nb", [[]], {"a": []}]))
    result = run_on(job, "--to", "kubernetes")
    assert refusal(result) if result.exit_code else documents(result)
