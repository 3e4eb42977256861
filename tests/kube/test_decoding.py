"""No object, however odd, keeps its neighbours in a list or a watch from being decoded."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kubepace.api.base import API_VERSION
from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.deadlinejob.status import pack_definitions
from kubepace.kube import objects
from kubepace.kube.objects import MAX_DEPTH, MAX_VALUES, decode, decode_event

TRICKY = st.text('[]{},"\\ud8a0é😀\n')
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**63 - 1) | TRICKY,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TRICKY, inner, max_size=3),
    max_leaves=8,
)


def nested(depth):
    return b"[" * depth + b"]" * depth


def holding(value, api_version=API_VERSION):
    head = {"apiVersion": api_version, "metadata": {"name": "odd"}}
    return json.dumps(head).encode()[:-1] + b', "spec": {"deadline": "1h", "job": %b}}' % value


def listed(*items):
    return b'{"kind": "AList", "metadata": {"continue": "c"}, "items": [%b]}' % b",".join(items)


ODD = [
    (nested(MAX_DEPTH + 1), objects.TOO_DEEP),
    (nested(9_990), objects.TOO_DEEP),
    (b'{"]": ' * 1100 + b'"\\\\"' + b"}" * 1100, objects.TOO_DEEP),
    (b"[%b]" % b",".join([nested(50)] * 1001), objects.TOO_LARGE),
    (b"1e999", objects.OUT_OF_RANGE),
    (b'"\\ud800 \xff"', "\ufffd \ufffd"),
]


@given(VALUES, st.sampled_from(range(len(ODD))))
def test_only_the_odd_field_of_the_odd_object_is_lost(value, choice):
    (odd, in_its_place), healthy = ODD[choice], holding(json.dumps(value).encode())
    page = decode(listed(healthy, holding(odd), healthy))
    before, spoilt, after = page["items"]
    assert before == after == json.loads(healthy)
    assert page["metadata"] == {"continue": "c"}
    assert spoilt["spec"] == {"deadline": "1h", "job": in_its_place}
    assert decode(holding(odd)) == spoilt
    event = decode_event(b'{"type": "ADDED", "object": %b}' % holding(odd))
    assert event == {"type": "ADDED", "object": spoilt}


@pytest.mark.parametrize(
    "item",
    [
        holding(nested(MAX_DEPTH)),
        holding(json.dumps([0] * MAX_VALUES).encode()),
        holding(json.dumps("[{," * 400_000).encode()),
        holding(json.dumps([0] * 2 * MAX_VALUES).encode(), "v1"),
    ],
    ids=["deep", "wide", "long text", "another kind"],
)
def test_what_is_within_the_limits_stays_whole(item):
    assert decode(listed(item, item))["items"] == [json.loads(item)] * 2


def test_an_object_is_whole_without_its_managed_fields():
    pod = b'{"metadata": {"name": "a", "managedFields": %b}, "spec": {}}' % nested(1100)
    assert decode(pod) == {"metadata": {"name": "a"}, "spec": {}}


@pytest.mark.parametrize("text", [b"", b"<html>", b"[]", b'{"a": ' + b"[" * 5000])
def test_what_is_no_object_is_an_error(text):
    with pytest.raises(ValueError, match=r"JSON|Expected|truncated"):
        decode(text)


@pytest.mark.parametrize(
    "target", [{"job": {"x": [[]]}}, {"chronos": {"connection": "c", "definition": {"x": [[]]}}}]
)
def test_a_definition_is_kept_as_text_and_reads_the_same(target):
    spec = {"deadline": "1h", "cpu": {"max": "1"}} | target
    assert repr(b'{"x":[[]]}') in repr(pack_definitions(spec))
    assert DeadlineJobSpec(**pack_definitions(spec)) == DeadlineJobSpec(**spec)
