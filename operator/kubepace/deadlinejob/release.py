"""The commands `kubepace release --jobs` and `kubepace resume --jobs`.

A release sets a switch on each operator's Lease, and then restores every pod and lifts every gate
itself, so it works while no operator runs. It lacks the operator's settings, so it reads the
administrator's ceiling on CPU from the chart's admission policies, which no tenant can write.
"""

import asyncio
import re
import time
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.names import FIELD_MANAGER, JOBS_RELEASED_ANNOTATION
from kubepace.api.settings import Settings
from kubepace.api.units import format_duration, format_time, parse_cpu
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import plural
from kubepace.deadlinejob import restorer
from kubepace.deadlinejob.admission.registration import remove_webhook
from kubepace.deadlinejob.restorer import Outcome, ResizedPod
from kubepace.kube.auth import Credentials
from kubepace.kube.client import DEADLINE_JOBS, PODS, ApiError, KubeClient, Resource
from kubepace.kube.objects import name_of, namespace_of
from kubepace.planner.policy.gate import Cause
from kubepace.planner.release import PODS_AT_ONCE, Say, for_each_pod, gated_pods, release_pod
from kubepace.planner.templates import gated_templates
from kubepace.reconcile.instances import LEASES
from kubepace.reconcile.lease import RENEW_SECONDS, UNTIL_RESUMED, lease_name, release_on

POLICIES = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicies")
BINDINGS = Resource("admissionregistration.k8s.io/v1", "validatingadmissionpolicybindings")
_FROM_THE_CHART = {"labelSelector": "app.kubernetes.io/name=kubepace"}
_CEILING = re.compile(r"spec\.cpu\.max\)\)\.isGreaterThan\(quantity\('([\d.]+m?)'\)\)")
# An uninstall gets this long to remove the operator. The release then lapses by itself.
UNINSTALL_SECONDS = 300.0
# A running operator may shrink a pod until it has next read its Lease.
NOTICE_SECONDS = 2 * RENEW_SECONDS
CONFLICT_RETRIES = 5
PERIOD = 1.0


@dataclass(frozen=True, slots=True)
class ReleaseScope:
    """The cluster, and the operators in it, that a command is for."""

    kubeconfig: str | None
    context: str | None
    settings: Settings
    is_one_operator: bool
    """Whether only the operator with these settings is meant, and not all in the cluster."""


@dataclass(frozen=True, slots=True)
class Ceilings:
    """The ceilings on CPU, each with the namespaces that it binds. An empty list means all."""

    entries: tuple[tuple[float, list[str]], ...] = ()

    def of(self, namespace: str) -> float | None:
        binding = (cpu for cpu, names in self.entries if not names or namespace in names)
        return min(binding, default=None)


async def release_jobs(
    scope: ReleaseScope, *, patience: float, uninstall: bool, say: Say, gates_only: bool = False
) -> None:
    """Stop all pacing. An uninstall's release lapses, and does not fail for pods that wait.

    `gates_only` is for an uninstall that leaves the sizes of pods as they are.
    """
    async with KubeClient(await Credentials.load(scope.kubeconfig, scope.context)) as kube:
        if uninstall and (removed := await remove_webhook(kube, scope.settings)):
            say(removed)
        ceilings = None
        if not gates_only:
            ceilings = await read_ceilings(kube, scope.settings.max_cpu, scope.is_one_operator)
            until = format_time(time.time() + patience + UNINSTALL_SECONDS) if uninstall else None
            await _stop_pacing(kube, scope, until, say)
        restore = _Restore(kube, scope.settings, ceilings, say, uninstall)
        resized, gated = await restore.run(patience)
        await _name_templates(kube, scope.settings, say)
    if not (resized or gated):
        say("No pod is left gated." if gates_only else "No pod is left resized. None is gated.")
        return
    left = [f"{plural(resized, 'pod is', 'pods are')} not restored"] if resized else []
    left += [f"{plural(gated, 'pod is', 'pods are')} still gated"] if gated else []
    message = f"{' and '.join(left)} after {format_duration(patience)}"
    if not uninstall:
        raise TerminalError("NotRestored", f"{message}. Run this again to keep trying")
    say(f"{message}.")


async def _stop_pacing(kube: KubeClient, scope: ReleaseScope, until: str | None, say: Say) -> None:
    leases = await _leases(kube, scope)
    for lease in leases:
        await _set_switch(kube, lease, until or UNTIL_RESUMED)
        say(f"{_operator(lease)} paces no pod until {until or '`kubepace resume --jobs`'}.")
    if not leases:
        say("No operator has a Lease here, so one that is started later will pace jobs.")


async def _name_templates(kube: KubeClient, settings: Settings, say: Say) -> None:
    templates = await gated_templates(kube, settings.namespaces)
    for line in templates.found:
        say(line)
    if templates.unchecked:
        say(f"Cannot list {', '.join(sorted(templates.unchecked))} to look for the gate in them.")


async def resume_jobs(scope: ReleaseScope, say: Say) -> None:
    async with KubeClient(await Credentials.load(scope.kubeconfig, scope.context)) as kube:
        released = [each for each in await _leases(kube, scope) if release_on(each, time.time())]
        for lease in released:
            await _set_switch(kube, lease, None)
            say(f"{_operator(lease)} paces jobs again.")
        if not released:
            say("No jobs were released.")


async def _leases(kube: KubeClient, scope: ReleaseScope) -> list[Json]:
    query = {}
    if scope.is_one_operator:
        name = lease_name(scope.settings)
        if own := await kube.find(LEASES.path(kube.credentials.namespace, name)):
            return [own]
        if kube.credentials.own_pod:
            return []
        query = {"fieldSelector": f"metadata.name={name}"}
    leases = [lease async for page in kube.pages(LEASES.path(), query) for lease in page["items"]]
    return [lease for lease in leases if FIELD_MANAGER in _managers(lease)]


def _managers(lease: Json) -> list[str]:
    return [each.get("manager") for each in lease["metadata"].get("managedFields", ())]


async def _set_switch(kube: KubeClient, lease: Json, value: str | None) -> None:
    # An update is the only write to its Lease that the operator's account may make.
    path = LEASES.path(lease["metadata"]["namespace"], lease["metadata"]["name"])
    for retries_left in reversed(range(CONFLICT_RETRIES)):
        fresh = await kube.get(path)
        annotations = fresh["metadata"].setdefault("annotations", {})
        annotations.pop(JOBS_RELEASED_ANNOTATION, None)
        annotations |= {JOBS_RELEASED_ANNOTATION: value} if value else {}
        try:
            await kube.replace(path, fresh)
            return
        except ApiError as error:
            if error.code != 409 or not retries_left:
                raise


def _operator(lease: Json) -> str:
    return f"The operator of Lease {lease['metadata']['namespace']}/{lease['metadata']['name']}"


class _Restore:
    """One command's restore of every resized pod, and its release of every gated one."""

    def __init__(
        self,
        kube: KubeClient,
        settings: Settings,
        ceilings: Ceilings | None,
        say: Say,
        uninstall: bool,
    ) -> None:
        """With no `ceilings`, it restores nothing and only lifts the gates."""
        self._kube, self._settings, self._ceilings, self._say = kube, settings, ceilings, say
        self._uninstall = uninstall
        self._pending: dict[str, ResizedPod] = {}
        self._gated: dict[str, Json] = {}
        self._said: set[str] = set()

    async def run(self, patience: float) -> tuple[int, int]:
        """Work for up to `patience` seconds. Return how many pods are left resized, and gated."""
        began, has_searched_again = time.monotonic(), False
        await self._search()
        while self._pending or self._gated or not has_searched_again:
            pods = list(self._pending.values())
            for start in range(0, len(pods), PODS_AT_ONCE):
                await asyncio.gather(*map(self._step, pods[start : start + PODS_AT_ONCE]))
            for failure in await for_each_pod(list(self._gated.values()), self._release):
                self._say_once(failure)
            if time.monotonic() - began >= patience:
                break
            await asyncio.sleep(PERIOD)
            if not has_searched_again and time.monotonic() - began >= NOTICE_SECONDS:
                await self._search()
                has_searched_again = True
        return len(self._pending), len(self._gated)

    async def _search(self) -> None:
        for namespace in self._settings.namespaces or [""]:
            try:
                await self._search_in(namespace)
            except ApiError as error:
                # A served namespace may have been deleted with its Role.
                if error.code == 403 and self._uninstall and namespace:
                    self._say_once(f"{namespace} is left out: {error}")
                # With no CRD there are no statuses, but the pods have been found.
                elif error.code != 404:
                    raise

    async def _search_in(self, namespace: str) -> None:
        gated, _ = await gated_pods(self._kube, [namespace])
        self._gated |= {each["metadata"]["uid"]: each for each in gated}
        if self._ceilings is None:
            return
        async for pod in restorer.annotated_pods(self._kube, namespace):
            self._pending.setdefault(pod.uid, pod)
        # The statuses also name the pods that an earlier version resized without an annotation.
        selection = {"labelSelector": self._settings.selector or ""}
        async for page in self._kube.pages(DEADLINE_JOBS.path(namespace), selection):
            self._pending |= {p.uid: p for job in page["items"] for p in restorer.resized_by(job)}

    async def _step(self, resized: ResizedPod) -> None:
        try:
            outcome = await self._outcome(resized)
        except TransientError as error:
            is_stale = isinstance(error, ApiError) and error.code in (404, 409)
            obstacle = None if is_stale else f"Pod {resized.name}: {error}"
            outcome = Outcome(is_done=False, obstacle=obstacle)
        if outcome.is_done:
            del self._pending[resized.uid]
        if message := outcome.restored or outcome.obstacle:
            self._say_once(f"{resized.namespace}: {message}")

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._say(line)

    async def _outcome(self, resized: ResizedPod) -> Outcome:
        pod = await self._kube.find(PODS.path(resized.namespace, resized.name), resized.uid)
        if not pod or await self._is_anothers(pod):
            return Outcome(is_done=True)
        ceiling = self._ceilings.of(resized.namespace) if self._ceilings else None
        return await restorer.restore_step(self._kube, pod, resized, ceiling)

    async def _release(self, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        # Its original size comes first, so that the scheduler finds it a node with room for that.
        for _ in range(restorer.STEPS_WHILE_GATED):
            if resized := self._pending.get(uid):
                await self._step(resized)
        is_ours = not await self._is_anothers(pod)
        if is_ours and await release_pod(self._kube, pod, Cause.JOBS_RELEASED):
            self._say(f"{namespace_of(pod)}: Pod {name_of(pod)} is released")
        del self._gated[uid]

    async def _is_anothers(self, pod: Json) -> bool:
        """Tell whether an operator with another selector paces the pod, and so goes on doing so."""
        kube, selector = self._kube, self._settings.selector
        if not selector or await restorer.is_paced(kube, pod, selector):
            return False
        return await restorer.is_paced(kube, pod)


async def read_ceilings(kube: KubeClient, configured: float | None, has_settings: bool) -> Ceilings:
    """Read the ceilings. A refusal is raised, unless the operator's settings say there is none."""
    if configured:
        return Ceilings(((configured, []),))
    try:
        policies = (await kube.get(POLICIES.path(), _FROM_THE_CHART))["items"]
        bindings = (await kube.get(BINDINGS.path(), _FROM_THE_CHART))["items"]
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
    return [name for e in selector.get("matchExpressions", ()) for name in e.get("values", ())]
