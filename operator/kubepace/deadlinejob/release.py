"""MERGED: Stops the operators from pacing and restores every pod, or lets them pace again.

Reads the administrator's ceiling on CPU, for a command that lacks the operator's settings.

It comes from the chart's admission policies, which no tenant can write.
"""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import FIELD_MANAGER, JOBS_RELEASED_ANNOTATION
from kubepace.api.settings import Settings
from kubepace.api.units import format_duration, format_time, parse_cpu
from kubepace.common.errors import TerminalError, TransientError
from kubepace.deadlinejob.targets.kubernetes.restore import (
    Outcome,
    ResizedPod,
    find_pod,
    identity_of,
    is_steered,
    recorded_pods,
    resized_by,
    restore_step,
)
from kubepace.kube.auth import Credentials
from kubepace.kube.client import DEADLINE_JOBS, ApiError, KubeClient, Resource
from kubepace.reconcile.instances import LEASES
from kubepace.reconcile.lease import RENEW_SECONDS, lease_name
from kubepace.reconcile.release_switch import UNTIL_RESUMED, release_on

POLICIES = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicies")
BINDINGS = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
_OURS = {"labelSelector": "app.kubernetes.io/name=kubepace"}
_CEILING = re.compile(r"spec\.cpu\.max\)\)\.isGreaterThan\(quantity\('([\d.]+m?)'\)\)")


@dataclass(frozen=True, slots=True)
class Ceilings:
    entries: tuple[tuple[float, list[str]], ...] = ()
    """Each is an amount of CPU and the namespaces that it binds. An empty list means all."""

    def of(self, namespace: str) -> float | None:
        binding = (cpu for cpu, names in self.entries if not names or namespace in names)
        return min(binding, default=None)


async def read_ceilings(kube: KubeClient, configured: float | None, has_settings: bool) -> Ceilings:
    """A refusal is passed on unless the operator's own settings have said that there is none."""
    if configured:
        return Ceilings(((configured, []),))
    try:
        policies = (await kube.get(POLICIES.path(), _OURS))["items"]
        bindings = (await kube.get(BINDINGS.path(), _OURS))["items"]
    except ApiError as error:
        if error.code == 403 and has_settings:
            return Ceilings()
        raise
    amounts = {
        policy["metadata"]["name"]: parse_cpu(match[1])
        for policy in policies
        for validation in policy["spec"].get("validations", ())
        if (match := _CEILING.search(validation["expression"]))
    }
    specs = (each["spec"] for each in bindings if each["spec"]["policyName"] in amounts)
    return Ceilings(tuple((amounts[spec["policyName"]], _namespaces(spec)) for spec in specs))


def _namespaces(binding: Json) -> list[str]:
    selector = binding.get("matchResources", {}).get("namespaceSelector", {})
    return [
        name for each in selector.get("matchExpressions", ()) for name in each.get("values", ())
    ]


# An uninstall gets this long to remove the operator. The release then lapses by itself.
MARGIN = 300.0
PERIOD = 1.0

Say = Callable[[str], None]

# A running operator may shrink a pod until it has next read its Lease.
NOTICE_SECONDS = 2 * RENEW_SECONDS
AT_ONCE = 16
CONFLICT_RETRIES = 5


@dataclass(frozen=True, slots=True)
class ReleaseScope:
    kubeconfig: str | None
    context: str | None
    settings: Settings
    is_one_operator: bool
    """Only the operator with these settings is meant, and not every one in the cluster."""


async def release_jobs(scope: ReleaseScope, *, patience: float, uninstall: bool, say: Say) -> None:
    """An uninstall's release lapses, and pods that still wait for room do not make it fail."""
    kube = KubeClient(await Credentials.load(scope.kubeconfig, scope.context))
    try:
        leases = await _leases(kube, scope)
        ceilings = await read_ceilings(kube, scope.settings.max_cpu, scope.is_one_operator)
        until = format_time(time.time() + patience + MARGIN) if uninstall else None
        for lease in leases:
            await _set_switch(kube, lease, until or UNTIL_RESUMED)
            say(f"{_operator(lease)} paces no pod until {until or '`kubepace resume --jobs`'}.")
        if not leases:
            say("No operator has a Lease here, so one that is started later will pace jobs.")
        left = await _Restore(kube, scope.settings, ceilings, say, uninstall).run(patience)
    finally:
        await kube.close()
    if not left:
        say("No pod is left resized.")
        return
    pods = "1 pod is" if left == 1 else f"{left} pods are"
    message = f"{pods} not restored after {format_duration(patience)}"
    if not uninstall:
        raise TerminalError("NotRestored", f"{message}. Run this again to keep trying")
    say(f"{message}.")


async def resume_jobs(scope: ReleaseScope, say: Say) -> None:
    kube = KubeClient(await Credentials.load(scope.kubeconfig, scope.context))
    try:
        released = [each for each in await _leases(kube, scope) if release_on(each, time.time())]
        for lease in released:
            await _set_switch(kube, lease, None)
            say(f"{_operator(lease)} paces jobs again.")
        if not released:
            say("No jobs were released.")
    finally:
        await kube.close()


async def _leases(kube: KubeClient, scope: ReleaseScope) -> list[Json]:
    query = {}
    if scope.is_one_operator:
        name = lease_name(scope.settings)
        if own := await kube.find(LEASES.path(kube.credentials.namespace, name)):
            return [own]
        if kube.credentials.own_pod:
            return []
        query = {"fieldSelector": f"metadata.name={name}"}
    return [
        lease
        async for page in kube.pages(LEASES.path(), query)
        for lease in page["items"]
        if any(
            each.get("manager") == FIELD_MANAGER
            for each in lease["metadata"].get("managedFields", ())
        )
    ]


async def _set_switch(kube: KubeClient, lease: Json, value: str | None) -> None:
    """Uses an update, which is the only write to its Lease that the operator's account has."""
    path = LEASES.path(lease["metadata"]["namespace"], lease["metadata"]["name"])
    for retries_left in reversed(range(CONFLICT_RETRIES)):
        fresh = await kube.get(path)
        annotations = fresh["metadata"].setdefault("annotations", {})
        annotations.pop(JOBS_RELEASED_ANNOTATION, None)
        annotations |= {JOBS_RELEASED_ANNOTATION: value} if value else {}
        try:
            await kube.replace(path, fresh)
        except ApiError as error:
            if error.code != 409 or not retries_left:
                raise
        else:
            return


def _operator(lease: Json) -> str:
    return f"The operator of Lease {lease['metadata']['namespace']}/{lease['metadata']['name']}"


class _Restore:
    def __init__(
        self, kube: KubeClient, settings: Settings, ceilings: Ceilings, say: Say, uninstall: bool
    ) -> None:
        self._kube, self._settings, self._ceilings, self._say = kube, settings, ceilings, say
        self._uninstall = uninstall
        self._pending: dict[str, ResizedPod] = {}
        self._told: set[str] = set()

    async def run(self, patience: float) -> int:
        """Returns how many pods are still not restored."""
        began = time.monotonic()
        await self._search()
        has_searched_again = False
        while self._pending or not has_searched_again:
            pods = list(self._pending.values())
            for start in range(0, len(pods), AT_ONCE):
                await asyncio.gather(*map(self._step, pods[start : start + AT_ONCE]))
            if time.monotonic() - began >= patience:
                break
            await asyncio.sleep(PERIOD)
            if not has_searched_again and time.monotonic() - began >= NOTICE_SECONDS:
                await self._search()
                has_searched_again = True
        return len(self._pending)

    async def _search(self) -> None:
        for namespace in self._settings.namespaces or [""]:
            try:
                await self._search_in(namespace)
            except ApiError as error:
                # A served namespace may have been deleted with its Role.
                if error.code == 403 and self._uninstall and namespace:
                    self._tell(f"{namespace} is left out: {error}")
                # With no CRD there are no statuses, but the pods have been found.
                elif error.code != 404:
                    raise

    async def _search_in(self, namespace: str) -> None:
        async for pod in recorded_pods(self._kube, namespace):
            self._pending.setdefault(pod["metadata"]["uid"], identity_of(pod))
        # The statuses also name the pods that were resized before pods carried a record.
        selection = {"labelSelector": self._settings.selector or ""}
        async for page in self._kube.pages(DEADLINE_JOBS.path(namespace), selection):
            self._pending |= {pod.uid: pod for job in page["items"] for pod in resized_by(job)}

    async def _step(self, resized: ResizedPod) -> None:
        try:
            outcome = await self._outcome(resized)
        except TransientError as error:
            is_stale = isinstance(error, ApiError) and error.code in (404, 409)
            obstacle = None if is_stale else f"Pod {resized.name}: {error}"
            outcome = Outcome(is_done=False, obstacle=obstacle)
        if outcome.is_done:
            del self._pending[resized.uid]
        if news := outcome.restored or outcome.obstacle:
            self._tell(f"{resized.namespace}: {news}")

    def _tell(self, line: str) -> None:
        if line not in self._told:
            self._told.add(line)
            self._say(line)

    async def _outcome(self, resized: ResizedPod) -> Outcome:
        pod = await find_pod(self._kube, resized)
        if pod is None or await self._is_anothers(pod):
            return Outcome(is_done=True)
        return await restore_step(self._kube, pod, resized, self._ceilings.of(resized.namespace))

    async def _is_anothers(self, pod: Json) -> bool:
        """Whether an operator with another selector paces it."""
        selector = self._settings.selector
        if not selector or await is_steered(self._kube, pod, selector):
            return False
        return await is_steered(self._kube, pod)
