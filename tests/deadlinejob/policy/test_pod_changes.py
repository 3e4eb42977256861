"""What is changed on a paced pod: its annotations, and its size on a restore."""

from dataclasses import replace

import pytest

from kubepace.api.deadlinejob.status import Size
from kubepace.api.names import (
    EVICTION_MARKS,
    OWN_MARKS_ANNOTATION,
    RESIZED_CONTAINER_ANNOTATION,
    WRITTEN_CPU_ANNOTATION,
)
from kubepace.deadlinejob.policy.pod_changes import PodGoal, PodView, next_pod_change, restored_size

KARPENTER, AUTOSCALER = EVICTION_MARKS
ORIGINAL, SMALL = Size(cpu=2, limit=4), Size(cpu=0.1, limit=0.2)
RECORD = {WRITTEN_CPU_ANNOTATION: "2000m/4000m", RESIZED_CONTAINER_ANNOTATION: "main"}
MARKED = RECORD | EVICTION_MARKS | {OWN_MARKS_ANNOTATION: ",".join(EVICTION_MARKS)}
PROTECT, RESTORE = PodGoal(ORIGINAL, protect=True), PodGoal(ORIGINAL, restore=True)


def pod(annotations=MARKED, size=SMALL, **more):
    return PodView(
        name="p", container="main", requested=size, allocated=size, annotations=annotations, **more
    )


def changed(view, goal):
    """The pod after one change, which must leave nothing more to do until the kubelet answers."""
    change = next_pod_change(view, goal)
    kept = {key: text for key, text in (view.annotations | change.annotations).items() if text}
    after = replace(view, annotations=kept, requested=change.size or view.requested)
    assert next_pod_change(after, goal) is None
    return after


def test_the_record_stays_until_the_kubelet_has_granted_the_restore():
    marked = changed(pod({}), PROTECT)
    assert (marked.annotations, marked.requested) == (MARKED, SMALL)
    asked = changed(marked, RESTORE)
    assert (asked.annotations, asked.requested) == (RECORD, ORIGINAL)
    assert changed(replace(asked, allocated=ORIGINAL), RESTORE).annotations == {}


@pytest.mark.parametrize("value", ["true", "false"])
@pytest.mark.parametrize("mark", EVICTION_MARKS)
def test_the_users_own_mark_is_neither_changed_nor_removed(mark, value):
    marked = changed(pod({mark: value}), PROTECT)
    assert marked.annotations.items() >= (EVICTION_MARKS | {mark: value}).items()
    assert changed(marked, RESTORE).annotations == RECORD | {mark: value}


def test_a_mark_that_the_user_has_edited_becomes_theirs():
    edited = changed(pod(MARKED | {AUTOSCALER: "true"}), PROTECT)
    assert edited.annotations[OWN_MARKS_ANNOTATION] == KARPENTER
    assert changed(edited, RESTORE).annotations == RECORD | {AUTOSCALER: "true"}


def test_a_terminating_pod_is_raised_but_never_lowered():
    assert changed(pod(is_terminating=True), PROTECT).requested == ORIGINAL
    larger = Size(cpu=5, limit=6)
    assert changed(pod(size=larger, is_terminating=True), RESTORE).requested == larger


def test_a_pod_that_is_gone_is_not_patched():
    # The patch would fail until the cache had forgotten how its Job ended.
    assert next_pod_change(pod(has_ended=True, is_gone=True), RESTORE) is None


def test_a_pod_that_has_ended_only_loses_its_marks():
    after = changed(pod(has_ended=True), RESTORE)
    assert (after.annotations, after.requested) == (RECORD, SMALL)


@pytest.mark.parametrize(
    ("present", "original", "restored"),
    [
        (SMALL, Size(cpu=900, limit=900), Size(cpu=8, limit=8)),
        (SMALL, Size(cpu=900, limit=1000), Size(cpu=7.999, limit=8)),
        (Size(cpu=0.1), Size(cpu=900), Size(cpu=8)),
        (Size(cpu=0.1, limit=16), Size(cpu=2, limit=16), Size(cpu=2, limit=16)),
        (SMALL, Size(cpu=2), Size(cpu=2, limit=2.001)),
        (Size(cpu=0.1), Size(cpu=0), Size(cpu=0.1)),
    ],
)
def test_a_restore_keeps_to_the_ceiling_and_to_what_a_resize_can_do(present, original, restored):
    assert restored_size(pod(size=present, ceiling=8), original) == restored


def test_a_pod_that_admission_made_burstable_is_restored_to_just_below_its_limit():
    assert restored_size(pod(limit_gap=0.001), Size(cpu=1, limit=1)) == Size(cpu=0.999, limit=1)
