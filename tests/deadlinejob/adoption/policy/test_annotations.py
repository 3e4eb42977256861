"""Annotations as people type them, and what they are told of those that are wrong."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.deadlinejob.adoption.policy.annotations import FIELDS, PREFIX
from kubepace.deadlinejob.adoption.policy.notices import not_paced, refusal_in
from tests.deadlinejob.adoption.policy.candidates import job, result_for, spec_of, warning_of
from tests.support.adoption import GUIDE, LABEL, ours


@pytest.mark.parametrize(
    ("name", "typed", "field", "value"),
    [
        *(
            ("cpu_max", typed, "cpu.max", "1500m")
            for typed in ("1.5", " 1500m\n", "1500 m", "1,5", '"1.5"', "1.5 cores")
        ),
        *(
            ("deadline", typed, "deadline", "2026-06-10T01:30:05Z")
            for typed in ("90m", "1h 30m", "1.5H", "90 min", "1 hour 30 minutes")
        ),
        *(
            ("deadline", typed, "deadline", "2026-06-10T18:00:00Z")
            for typed in ("18:00", "'18:00'", "6 PM", "6:00pm", "2026-06-10 20:00 +02:00")
        ),
        ("deadline", "12am", "deadline", "2026-06-10T00:00:00Z"),
        ("deadline", "12pm", "deadline", "2026-06-10T12:00:00Z"),
        ("cpu_min", ".02", "cpu.min", "20m"),
        ("cpu_limit", "keep", "cpu.limit", "Keep"),
        ("cpu_limit", "burst", "cpu.limit", "Burst"),
        ("reserve", "0", "reserve", 0),
        ("reserve", "1,5", "reserve", 1.5),
        ("reserve", "0,5", "reserve", 0.5),
        ("evictable", "True", "evictable", True),
        ("evictable", "no", "evictable", False),
        ("margin", "5 Mins", "margin", "5m"),
        ("cpu_seconds", "1,200", "work.cpuSeconds", 1200),
        ("cpu_seconds", "20m", "work.cpuSeconds", 1200),
        ("uncertainty", "0,25", "work.uncertainty", 0.25),
        ("history_key", " Nightly ", "work.historyKey", "Nightly"),
        ("size", "2.5m", "work.size", 2.5e6),
        ("size", "1e6", "work.size", 1e6),
        ("size", "10 GiB", "work.size", 10 * 2**30),
        ("on_miss", "STOP", "onMiss", "Stop"),
        ("container", "Main ", "container", "main"),
        ("mode", "recommend", "mode", "Recommend"),
        ("suspend", "Yes", "suspend", True),
        ("policy", "step", "policy.type", "Step"),
        ("progress", "Log", "progress", {"log": {}}),
    ],
)
def test_a_value_is_understood(name, typed, field, value):
    found = spec_of(job(**{name: typed}))
    for part in field.split("."):
        found = found[part]
    assert found == value


def test_a_zone_is_found_in_any_case():
    spec = spec_of(job(deadline="06:00", time_zone="america/new york"))
    assert spec["deadline"] == "2026-06-10T10:00:00Z"


def test_progress_takes_its_details():
    http = job(progress="http", progress_port="8080", progress_path="done", progress_total="5k")
    assert spec_of(http)["progress"] == {"http": {"port": 8080, "path": "/done", "total": 5000}}
    details = {"connection": "m", "metric": "rows", "dimensions": "a=b, pod=$pod"}
    monasca = job(progress="monasca", **{f"progress_{k}": v for k, v in details.items()})
    listed = {"adoption": {"connections": ["m"]}}
    wanted = details | {"dimensions": {"a": "b", "pod": "$pod"}}
    assert spec_of(monasca, settings=listed)["progress"] == {"monasca": wanted}
    assert "adoption.connections" in warning_of(monasca).message


@pytest.mark.parametrize(
    ("annotations", "advice"),
    [
        ({"deadline": None}, "add the annotation kubepace.io/deadline, such as 45m"),
        *(
            ({"deadline": typed}, f"kubepace.io/deadline is '{typed}', but must be a duration")
            for typed in ("45", "0s", "tomorrow", "25:00", "2026-02-30T06:00:00Z", "13pm")
        ),
        *(
            ({"cpu_max": typed}, f"kubepace.io/cpu-max is '{typed}', but must be an amount")
            for typed in ("0", "-1", "2Gi", "1,500", "5000")
        ),
        ({"cpu_mx": "2"}, "cpu-mx is not a known annotation, so write kubepace.io/cpu-max"),
        ({"min_cpu": "2"}, "so write kubepace.io/cpu-min"),
        ({"timeZone": "UTC"}, "so write kubepace.io/time-zone"),
        ({"colour": "red"}, "so remove it"),
        ({"paced": "true"}, "is only a label"),
        ({"time_zone": "Mars/Base"}, "must be an IANA zone"),
        ({"container": "app"}, "kubepace.io/container is 'app', but must be main"),
        ({"mode": "dry"}, "must be Enforce or Recommend"),
        ({"cpu_limit": "Burstable"}, "must be Burst, Follow, None or Keep"),
        ({"reserve": "10m"}, "kubepace.io/reserve is '10m', but must be a number"),
        ({"reserve": "-1"}, "kubepace.io/reserve: Input should be greater than or equal to 0"),
        ({"evictable": "never"}, "kubepace.io/evictable is 'never', but must be"),
        ({"size": "nan"}, "kubepace.io/size is 'nan'"),
        ({"size": "1e19"}, "kubepace.io/size: Input should be less than or equal to"),
        ({"uncertainty": "0,125"}, "must be a number"),
        ({"uncertainty": "25"}, "kubepace.io/uncertainty: Input should be less than"),
        ({"progress": "http"}, "add the annotation kubepace.io/progress-port"),
        ({"progress_port": "80"}, "progress-port needs kubepace.io/progress: http"),
        ({"progress_total": "80"}, "progress-total needs kubepace.io/progress"),
        ({"progress": "log", "progress_connection": "p"}, "prometheus or monasca"),
        ({"progress": "log", "progress_pattern": "("}, "kubepace.io/progress-pattern: "),
    ],
)
def test_a_bad_annotation_says_what_to_change(annotations, advice):
    warning = warning_of(job(**annotations))
    assert warning.reason == "BadAnnotation"
    assert advice in warning.message


def test_a_setting_that_is_written_as_a_label_is_pointed_out():
    misplaced = job({"labels": LABEL | ours(cpu_max="2")}, cpu_max=None)
    assert "kubepace.io/cpu-max must be an annotation, not a label" in warning_of(misplaced).message


def test_the_annotations_of_other_features_are_no_error():
    assert spec_of(job(phase_total="10", limited_at="now")) == spec_of(job())


def test_a_refusal_speaks_of_annotations():
    answer = (
        "deadlinejobs.kubepace.io \"x\" is forbidden: ValidatingAdmissionPolicy 'p' with binding"
        " 'b' denied request: spec.cpu.max is 96, but the administrator allows at most 64"
    )
    assert not_paced(job().ref, refusal_in(answer)).why.message == (
        "Not paced: kubepace.io/cpu-max is 96, but the administrator allows at most 64"
    )


TYPED = st.text(max_size=12) | st.text("0123456789.,:-+eEmhdkib TZ", max_size=12)


@given(st.dictionaries(st.sampled_from(sorted(FIELDS)), TYPED, min_size=1, max_size=2))
def test_any_text_gives_a_deadline_job_or_a_warning(annotations):
    found = result_for(job({"annotations": annotations}))
    assert (found.write is None) == bool(found.notices)


def test_the_guide_lists_every_annotation_with_examples_that_are_understood():
    section = GUIDE.read_text().partition("## Annotations")[2].partition("| Made by")[0]
    rows = dict(re.findall(r"^\| `([a-z-]+)` \|.*\| (.*) \|$", section, re.MULTILINE))
    assert [PREFIX + name for name in rows] == list(FIELDS)
    for name, examples in rows.items():
        assert all(map(FIELDS[PREFIX + name][1], re.findall("`(.*?)`", examples)))
