"""Checks that the Lease is renewed, whether jobs are released, and what other instances serve."""

import asyncio
import time
from contextlib import suppress

from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.report import MOST_LISTED, Check, Result, listed
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.reconcile.instances import LEASES, held_leases, is_installed_over, is_surely_dead
from kubepace.reconcile.lease import ACTING_SECONDS, lease_name, scope_of
from kubepace.reconcile.ownership import Scope
from kubepace.reconcile.release_switch import release_on

NAMESPACES = Resource("v1", "namespaces")
PERIOD = 0.5


async def check_leader(kube: KubeClient, subject: CheckedOperator) -> Check:
    if not subject.settings.leader_election.enabled:
        message = "leaderElection is off, so no Lease tells whether an operator acts"
        return Check("leader", Result.UNCHECKED, message, "See that exactly one process runs.")
    name = lease_name(subject.settings)
    lease = f"Lease {subject.namespace}/{name}"
    holder, is_renewed = await _watch(kube, LEASES.path(subject.namespace, name))
    if is_renewed:
        waiting = "" if subject.should_run else ", so another `kubepace run` would stand by"
        return Check("leader", Result.PASSED, f"{holder} holds and renews {lease}{waiting}")
    state = f"{holder} has stopped renewing {lease}" if holder else f"nobody holds {lease}"
    if subject.should_run:
        logs = subject.installed.kubectl("logs") if subject.installed else "kubectl logs"
        fix = f"Read why with `{logs}`. An operator that has just started needs up to 15 s."
        return Check("leader", Result.FAILED, f"{state}, so nothing is paced", fix)
    if await _is_missing(kube, subject.namespace):
        fix = f"Run `kubectl create namespace {subject.namespace}`, or use another --context."
        return Check("leader", Result.FAILED, f"the namespace of {lease} does not exist", fix)
    for other in await _covering(kube, subject):
        holder, is_renewed = await _watch(kube, LEASES.path(*other.lease.split("/")))
        if is_renewed:
            message = f"{holder} holds and renews Lease {other.lease}, and serves all of this"
            return Check("leader", Result.PASSED, message)
    message = f"no operator runs with these settings: {state}"
    return Check("leader", Result.FAILED, message, "Start one with `kubepace run`, or install it.")


async def check_pacing(kube: KubeClient, subject: CheckedOperator) -> Check:
    lease = await kube.find(LEASES.path(subject.namespace, lease_name(subject.settings)))
    if released := release_on(lease, time.time()):
        fix = "Run `kubepace resume --jobs` to pace them again."
        return Check("pacing", Result.WARNING, released.message, fix)
    return Check("pacing", Result.PASSED, "jobs are not released")


async def check_instances(kube: KubeClient, subject: CheckedOperator) -> Check:
    own = scope_of(subject.settings, subject.namespace)
    held = [scope for scope, _ in await held_leases(kube)]
    near = [each for each in held if each.lease != own.lease and each.overlaps(own)]
    watched = await asyncio.gather(
        *(_watch(kube, LEASES.path(*each.lease.split("/"))) for each in near[:MOST_LISTED])
    )
    if live := [each.lease for each, (_, renews) in zip(near, watched, strict=False) if renews]:
        message = f"its scope overlaps that of Lease {listed(live)}; only one acts on a resource"
        fix = "Stop one of them, or give them separate namespaces or selectors."
        return Check("instances", Result.WARNING, message, fix)
    return Check("instances", Result.PASSED, "no other that runs has an overlapping scope")


async def _covering(kube: KubeClient, subject: CheckedOperator) -> list[Scope]:
    own = scope_of(subject.settings, subject.namespace)
    with suppress(ApiError):
        held = [scope for scope, _ in await held_leases(kube)]
        others = [each for each in held if each.lease != own.lease]
        return [each for each in others if await is_installed_over(kube, each, own)]
    return []


async def _watch(kube: KubeClient, path: str) -> tuple[str | None, bool]:
    """The holder, and whether it renews while a leader may act. No clocks are compared."""
    give_up_at, first = time.monotonic() + ACTING_SECONDS, None
    while True:
        spec = (await kube.find(path) or {}).get("spec", {})
        holder = spec.get("holderIdentity")
        if not holder or is_surely_dead(holder):
            return holder, False
        first = first or spec
        if spec.get("renewTime") != first.get("renewTime"):
            return holder, True
        if time.monotonic() > give_up_at:
            return holder, False
        await asyncio.sleep(PERIOD)


async def _is_missing(kube: KubeClient, namespace: str) -> bool:
    # Few users may read namespaces.
    with suppress(ApiError):
        return not await kube.find(NAMESPACES.path(None, namespace))
    return False
