"""The identities of the operator's instances, and how one finds the others by their Leases.

A process is named so that a successor on the same machine can see that it has died, and need not
wait for its Lease to expire.
"""

import hashlib
import os
import socket
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.names import GROUP, INSTANCE_LABEL, SCOPE_ANNOTATION
from kubepace.common.errors import TransientError
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.reconcile.ownership import Scope


@cache
def _machine() -> str:
    """Returns a name that two processes share only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = f"{boot}{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        place = uuid.uuid4().hex
    return f"{socket.gethostname()}_{hashlib.sha256(place.encode()).hexdigest()[:10]}"


def own_identity() -> str:
    return f"{_machine()}_{os.getpid()}"


def is_surely_dead(identity: str) -> bool:
    machine, _, pid = identity.rpartition("_")
    return machine == _machine() and pid.isdigit() and not Path("/proc", pid).exists()


LEASES = Resource("coordination.k8s.io/v1", "leases")
WHO_AM_I = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
REVIEWS = Resource("authorization.k8s.io/v1", "subjectaccessreviews")
ACCOUNTS = "system:serviceaccounts"
ACCOUNT_PREFIX = "system:serviceaccount:"


async def own_account(kube: KubeClient) -> str | None:
    """The ServiceAccount of the credentials. An instance that has one counts as installed."""
    try:
        review = await kube.create(WHO_AM_I.path(), {})
    except ApiError as error:
        if error.code in (403, 404):
            return None
        raise
    user: str = review["status"]["userInfo"].get("username", "")
    is_account = user.startswith(ACCOUNT_PREFIX)
    return user.removeprefix(ACCOUNT_PREFIX).replace(":", "/") if is_account else None


def with_scope(metadata: Json, scope: Scope) -> Json:
    """Returns a Lease's metadata, with the scope that other instances need to know."""
    said = {SCOPE_ANNOTATION: scope.model_dump_json(exclude_defaults=True)}
    return metadata | {
        "labels": metadata.get("labels", {}) | {INSTANCE_LABEL: "true"},
        "annotations": metadata.get("annotations", {}) | said,
    }


def is_vacated(lease: Json) -> bool:
    """Says whether a Lease has no holder, or one that has surely died."""
    holder = lease.get("spec", {}).get("holderIdentity")
    return not holder or is_surely_dead(holder)


async def held_leases(kube: KubeClient) -> list[tuple[Scope, Json]]:
    """Lists the held Leases of all instances, whose holders may have died on another machine."""
    found = []
    async for page in kube.pages(LEASES.path(), {"labelSelector": INSTANCE_LABEL}):
        for lease in page["items"]:
            meta = lease["metadata"]
            with suppress(KeyError, ValidationError):
                scope = Scope.model_validate_json(meta["annotations"][SCOPE_ANNOTATION])
                if scope.lease == f"{meta['namespace']}/{meta['name']}" and not is_vacated(lease):
                    found.append((scope, lease))
    return found


async def is_installed_over(kube: KubeClient, other: Scope, own: Scope) -> bool:
    """Says whether an installed operator serves all that `own` would.

    A tenant can write a Lease too, so the account that it names must have an operator's rights.
    """
    home, _, name = (other.account or "").partition("/")
    if home != other.lease.partition("/")[0] or not other.covers(own):
        return False
    who = {"user": f"{ACCOUNT_PREFIX}{home}:{name}", "groups": [ACCOUNTS, f"{ACCOUNTS}:{home}"]}
    right = {"verb": "patch", "group": GROUP, "resource": "deadlinejobs", "subresource": "status"}
    for namespace in own.namespaces or [""]:
        spec = who | {"resourceAttributes": right | {"namespace": namespace}}
        if not (await kube.create(REVIEWS.path(), {"spec": spec}))["status"]["allowed"]:
            return False
    return True


async def has_stopped(kube: KubeClient, lease_path: str) -> bool:
    """Says whether the instance of that Lease has stopped. It is False where that is unknown."""
    namespace, _, name = lease_path.partition("/")
    try:
        lease = await kube.find(LEASES.path(namespace, name))
    except TransientError:
        return False
    # Without an election, a Lease has neither a duration nor a holder.
    return lease is None or ("leaseDurationSeconds" in lease["spec"] and is_vacated(lease))
