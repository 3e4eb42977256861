"""Stopping a user's Job never writes a field that their manifest sets."""

import pytest

from kubepace.adapters.errors import MistakeError
from kubepace.adapters.jobs.target import way_to_stop


def applied(**spec):
    manager = {"operation": "Apply", "fieldsV1": {"f:spec": {f"f:{name}": {} for name in spec}}}
    defaults = {"suspend": False, "parallelism": 1}
    return {"metadata": {"managedFields": [manager]}, "spec": defaults | spec}


@pytest.mark.parametrize(
    ("job", "change"),
    [
        (applied(suspend=False), {"activeDeadlineSeconds": 1}),
        (applied(activeDeadlineSeconds=60), {"suspend": True}),
        (applied(activeDeadlineSeconds=60, suspend=False), {"parallelism": 0}),
    ],
)
def test_the_first_free_field_is_used(job, change):
    assert way_to_stop(job) == change


def test_with_none_free_it_says_so():
    with pytest.raises(MistakeError, match="Leave one of them out"):
        way_to_stop(applied(activeDeadlineSeconds=60, suspend=False, parallelism=1))
