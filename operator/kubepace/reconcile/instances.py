"""MERGED: Tells this instance of the operator from others, and finds those by their Leases.

Names this process in a Lease, in a way that lets a successor see that it has died.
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
    """The same for two processes only if they see the same process ids."""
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


def describing(metadata: Json, scope: Scope) -> Json:
    """A Lease's metadata, with what other instances need to know of this one."""
    said = {SCOPE_ANNOTATION: scope.model_dump_json(exclude_defaults=True)}
    return metadata | {
        "labels": metadata.get("labels", {}) | {INSTANCE_LABEL: "true"},
        "annotations": metadata.get("annotations", {}) | said,
    }


def is_let_go(lease: Json) -> bool:
    holder = lease.get("spec", {}).get("holderIdentity")
    return not holder or is_surely_dead(holder)


async def held_leases(kube: KubeClient) -> list[tuple[Scope, Json]]:
    """Of all instances. Their holders may have died on another machine."""
    found = []
    async for page in kube.pages(LEASES.path(), {"labelSelector": INSTANCE_LABEL}):
        for lease in page["items"]:
            meta = lease["metadata"]
            with suppress(KeyError, ValidationError):
                scope = Scope.model_validate_json(meta["annotations"][SCOPE_ANNOTATION])
                if scope.lease == f"{meta['namespace']}/{meta['name']}" and not is_let_go(lease):
                    found.append((scope, lease))
    return found


async def is_installed_over(kube: KubeClient, other: Scope, own: Scope) -> bool:
    """A tenant can write a Lease too, so its account must have an operator's rights."""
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
    """False where that cannot be told, as without the right to read its Lease."""
    namespace, _, name = lease_path.partition("/")
    try:
        lease = await kube.find(LEASES.path(namespace, name))
    except TransientError:
        return False
    # Without an election, a Lease has neither a duration nor a holder.
    return lease is None or ("leaseDurationSeconds" in lease["spec"] and is_let_go(lease))
