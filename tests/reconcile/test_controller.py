"""What becomes of a resource that the API server has accepted and the operator cannot read."""

import inspect
from unittest.mock import AsyncMock, Mock

import pytest

from kubepace.api.names import FINALIZER
from kubepace.api.resource import condition_of
from kubepace.bandwidthpool.controller import BandwidthPoolController
from kubepace.deadlinejob.controller import DeadlineJobController
from kubepace.loadscaler.controller import LoadScalerController
from kubepace.powerpool.capacityrequest import CapacityRequestController
from kubepace.powerpool.controller import PowerPoolController
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.status_writer import ControllerContext

LONG_AGO = "2026-01-01T00:00:00Z"
HELD = {"deletionTimestamp": LONG_AGO, "finalizers": ["example.org/other", FINALIZER]}


async def reconcile(controller, metadata, status):
    """Returns what was written, by its path, and the warnings."""
    metadata = metadata | {"name": "a", "uid": "1", "generation": 2, "resourceVersion": "7"}
    body = {
        "metadata": metadata | {"creationTimestamp": LONG_AGO},
        "spec": {"mode": "OfAnotherRelease", "onEnd": {}},
        "status": status,
    }
    parts = {name: Mock() for name in inspect.signature(controller).parameters}
    kube, events = Mock(patch=AsyncMock(return_value=body)), Mock()
    parts["context"] = ControllerContext(kube, events, Mock())
    await controller(**parts).reconcile(CachedObject(body, lambda: None))
    changes = [call.args[1][-1] for call in kube.patch.call_args_list]
    warnings = [call.args[2] for call in events.post.call_args_list]
    return {each["path"]: each["value"] for each in changes}, warnings


@pytest.mark.parametrize(
    "controller",
    [
        BandwidthPoolController,
        CapacityRequestController,
        DeadlineJobController,
        LoadScalerController,
        PowerPoolController,
    ],
)
async def test_every_kind_stalls_and_keeps_the_rest_of_its_status(controller):
    written, _ = await reconcile(controller, {}, {"ofAnotherRelease": 1})
    stalled = condition_of(written["/status"], "Stalled")
    assert (stalled["status"], stalled["reason"]) == ("True", "InvalidSpec")
    assert written["/status"]["ofAnotherRelease"] == 1


@pytest.mark.parametrize(
    ("controller", "words"),
    [
        (DeadlineJobController, "render is left as it is: spec.mode"),
        (BandwidthPoolController, "It ends without its clean-up: spec.mode"),
    ],
)
async def test_its_deletion_goes_ahead_and_says_what_is_left(controller, words):
    status = {"toUndo": {"kind": "MarathonApp", "name": "render"}}
    written, (warning,) = await reconcile(controller, HELD, status)
    assert written == {"/metadata/finalizers": ["example.org/other"]}
    assert warning.reason == "LeftBehind"
    assert warning.message.startswith(words)
