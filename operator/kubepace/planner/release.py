"""The release of gated pods without a plan, and the command `kubepace release --overdue`.

All of it needs only the rights to list and patch pods, which are all that the chart's safeguard
has. It reads no DeadlineJob and no Lease, so it works whatever state the operator is in.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence

from kubepace.api.base import Json
from kubepace.api.names import GROUP
from kubepace.api.units import format_duration, format_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import plural
from kubepace.kube.auth import Credentials
from kubepace.kube.client import PODS, ApiError, KubeClient
from kubepace.kube.objects import full_name, name_of, namespace_of, pick
from kubepace.planner.policy.gate import Cause, is_waiting, release_by, release_patch

UNSCHEDULED = {"fieldSelector": "spec.nodeName=,status.phase=Pending"}
"""The query for the pods that can have a gate, which are few of a cluster's pods."""
PODS_AT_ONCE = 16
CONFLICT_RETRIES = 5

Say = Callable[[str], None]


async def gated_pods(
    kube: KubeClient, namespaces: Sequence[str]
) -> tuple[list[Json], dict[str, TransientError]]:
    """List the pods that wait at our gate in these namespaces or in all, the most urgent first.

    Also return why any namespace could not be listed. If none could be, raise that.
    """
    pods: list[Json] = []
    errors: dict[str, TransientError] = {}
    for namespace in (scopes := dict.fromkeys(namespaces or [""])):
        try:
            async for page in kube.pages(PODS.path(namespace), UNSCHEDULED):
                pods += map(trimmed, filter(is_waiting, page["items"]))
        except TransientError as error:
            errors[namespace] = error
            if len(errors) == len(scopes):
                raise
    return sorted(pods, key=release_by), errors


def trimmed(pod: Json) -> Json:
    """Reduce a gated pod to what its release needs."""
    meta, identity = pod["metadata"], ("name", "namespace", "uid", "resourceVersion")
    kept = pick(meta, *identity, "creationTimestamp", "ownerReferences")
    for part in ("labels", "annotations"):
        kept[part] = {k: v for k, v in meta.get(part, {}).items() if k.startswith(GROUP)}
    return {"metadata": kept, "spec": pick(pod["spec"], "schedulingGates")}


def subject_of(pod: Json) -> Json:
    """Return the reference by which an Event names a pod."""
    return {"apiVersion": "v1", "kind": "Pod"} | pick(pod["metadata"], "namespace", "name", "uid")


async def release_pod(kube: KubeClient, pod: Json, cause: Cause) -> bool:
    """Lift a pod's gate, and tell whether this call did so.

    The patch fails if the pod has changed. It is then read again, since another process may have
    released it, or its DeadlineJob may have given an overdue pod a later time.
    """
    namespace, name, uid = namespace_of(pod), name_of(pod), pod["metadata"]["uid"]
    for _ in range(CONFLICT_RETRIES):
        if cause in (Cause.OVERDUE, Cause.SAFEGUARD) and time.time() < release_by(pod):
            return False
        try:
            await kube.patch(PODS.path(namespace, name), release_patch(pod, time.time(), (), cause))
            return True
        except ApiError as error:
            if error.code not in (404, 409):
                raise
        found = await kube.page(PODS.path(namespace), {"fieldSelector": f"metadata.name={name}"})
        same = [each for each in found["items"] if each["metadata"]["uid"] == uid]
        if not (same and is_waiting(pod := same[0])):
            return False
    raise TransientError("it keeps changing")


async def for_each_pod(
    pods: Iterable[Json], release: Callable[[Json], Awaitable[None]]
) -> list[str]:
    """Release some pods at a time, and return a line for each failure. None stops the others."""
    waiting, failures = iter(pods), []

    async def work() -> None:
        for pod in waiting:
            try:
                await release(pod)
            except TransientError as error:
                failures.append(f"{namespace_of(pod)}: Pod {name_of(pod)} is still gated: {error}")

    await asyncio.gather(*(work() for _ in range(PODS_AT_ONCE)))
    return failures


async def release_overdue(
    kubeconfig: str | None,
    context: str | None,
    namespaces: Sequence[str],
    *,
    patience: float,
    say: Say,
) -> None:
    """Release each overdue pod of these namespaces, or of all."""
    async with KubeClient(await Credentials.load(kubeconfig, context)) as kube:
        try:
            await asyncio.wait_for(_release_overdue(kube, namespaces, say), patience)
        except TimeoutError:
            message = f"Overdue pods may be left after {format_duration(patience)}"
            raise TerminalError("NotReleased", message) from None


async def _release_overdue(kube: KubeClient, namespaces: Sequence[str], say: Say) -> None:
    async def release(pod: Json) -> None:
        if await release_pod(kube, pod, Cause.SAFEGUARD):
            say(f"Pod {full_name(pod)} is released. It was due at {format_time(release_by(pod))}.")

    gated, errors = await gated_pods(kube, namespaces)
    overdue = [pod for pod in gated if release_by(pod) < time.time()]
    for namespace, error in errors.items():
        say(f"{namespace} is left out: {error}")
    if failures := await for_each_pod(overdue, release):
        say("\n".join(failures))
        count = plural(len(failures), "overdue pod is", "overdue pods are")
        raise TerminalError("NotReleased", f"{count} still gated")
    # A served namespace may have been deleted with its Role, which must not fail every pass.
    for error in errors.values():
        if not (isinstance(error, ApiError) and error.code == 403):
            raise error
    if not overdue:
        say("No pod is overdue.")
