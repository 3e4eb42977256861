"""Stopping a user's Job never writes a field that their manifest sets."""

import json
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.deadlinejob.status import WorkloadRef
from kubepace.api.names import STOPPED_ANNOTATION
from kubepace.common.errors import TerminalError
from kubepace.deadlinejob.policy.workload import Stop
from kubepace.deadlinejob.targets.kubernetes.stop import LAST_APPLIED, way_to_stop
from kubepace.deadlinejob.targets.kubernetes.target import KubernetesTarget


def manager(operation, fields):
    return {"operation": operation, "fieldsV1": {"f:spec": {f"f:{name}": {} for name in fields}}}


def created(**spec):
    spec = {"template": {}, "suspend": False, "parallelism": 1} | spec
    return {"metadata": {"managedFields": [manager("Update", spec)]}, "spec": spec}


def server_side(**spec):
    managers = [manager("Apply", ["template", *spec])]
    return created(**spec) | {"metadata": {"managedFields": managers}}


def client_side(**spec):
    job = created(**spec)
    job["metadata"]["annotations"] = {LAST_APPLIED: json.dumps({"spec": {"template": {}} | spec})}
    return job


@pytest.mark.parametrize("applied", [server_side, client_side])
@pytest.mark.parametrize(
    ("spec", "change"),
    [
        ({"suspend": False}, {"activeDeadlineSeconds": 1}),
        ({"activeDeadlineSeconds": 60}, {"suspend": True}),
        ({"activeDeadlineSeconds": 60, "suspend": False}, {"parallelism": 0}),
    ],
)
def test_the_first_free_field_is_used(applied, spec, change):
    assert way_to_stop(applied(**spec)) == change


@pytest.mark.parametrize("applied", [server_side, client_side])
def test_with_none_free_it_says_so(applied):
    with pytest.raises(TerminalError, match="Leave one of them out"):
        way_to_stop(applied(activeDeadlineSeconds=60, suspend=False, parallelism=1))


@pytest.mark.parametrize(
    "metadata",
    [
        {},
        {"managedFields": [manager("Apply", ["backoffLimit"])]},
        *({"annotations": {LAST_APPLIED: text}} for text in ("", "[]", "{}", '{"spec": null}')),
    ],
)
def test_with_no_record_of_the_manifest_it_does_not_guess(metadata):
    job = created(activeDeadlineSeconds=60)
    job["metadata"] |= metadata
    with pytest.raises(TerminalError, match="no record"):
        way_to_stop(job)


def under_kueue(job, **annotations):
    job["metadata"] |= {"labels": {"kueue.x-k8s.io/queue-name": "q"}, "annotations": annotations}
    return job


def test_a_job_that_kueue_would_resume_is_never_suspended():
    assert way_to_stop(under_kueue(server_side())) == {"activeDeadlineSeconds": 1}
    assert way_to_stop(under_kueue(server_side(activeDeadlineSeconds=60))) == {"parallelism": 0}
    partial = {"kueue.x-k8s.io/job-min-parallelism": "1"}
    for job in (
        under_kueue(server_side(activeDeadlineSeconds=60, parallelism=2)),
        under_kueue(server_side(activeDeadlineSeconds=60), **partial),
    ):
        with pytest.raises(TerminalError, match="Kueue"):
            way_to_stop(job)


async def test_a_job_is_not_stopped_twice():
    job, kube = server_side(activeDeadlineSeconds=1) | {"status": {}}, AsyncMock()
    job["metadata"] |= {"name": "a", "namespace": "b", "uid": "c", "resourceVersion": "1"}
    job["metadata"]["annotations"] = {STOPPED_ANNOTATION: "2026-01-01T00:00:00Z"}
    kube.find.return_value = job
    stop = Stop(WorkloadRef(name="a", uid="c"))
    owner = Mock(metadata=Mock(namespace="b"))
    assert await KubernetesTarget(kube, Mock(), Mock(), Mock()).perform(owner, stop, 0.0) is None
    kube.patch.assert_not_called()
