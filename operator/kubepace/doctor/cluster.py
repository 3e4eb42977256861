"""MERGED: Checks the API server, its version and in-place resize.

Checks that the CRDs are there, established, and know every field of this release.
"""

import asyncio
import re
from collections.abc import Iterator

from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.crds import KINDS, structural_schema
from kubepace.api.names import GROUP, VERSION
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.common.errors import TransientError
from kubepace.doctor.report import Check, Result, is_forbidden, listed
from kubepace.kube.client import ApiError, KubeClient, Resource

OLDEST = (1, 33)
_OLDEST = ".".join(map(str, OLDEST))


async def check_api_server(kube: KubeClient) -> Check:
    host = kube.credentials.server
    fix = "Check the network, --kubeconfig and --context. `kubectl cluster-info` should answer."
    try:
        # Unlike /version, this is refused to those who are not logged in.
        is_kubernetes = b'"APIVersions"' in await kube.read("/api")
        cause = None if is_kubernetes else "it does not answer as Kubernetes does"
    except TransientError as error:
        cause = str(error)
        if isinstance(error, ApiError) and error.code in (401, 403):
            cause = "it does not accept the credentials; they may have expired"
            fix = "Log in to the cluster again, or choose another --context."
    if cause:
        return Check("api-server", Result.FAILED, f"{host}: {cause}", fix)
    message = f"{kube.credentials} answers and accepts the credentials"
    return Check("api-server", Result.PASSED, message)


async def check_version(kube: KubeClient) -> Check:
    version = str((await kube.get("/version")).get("gitVersion"))
    if not (match := re.match(r"v(\d{1,4})\.(\d{1,4})", version)):
        fix = f"See that `kubectl version` names {_OLDEST} or later."
        return Check("version", Result.UNCHECKED, f"{version} is not a known form of version", fix)
    if (int(match[1]), int(match[2])) < OLDEST:
        fix = f"Upgrade the cluster to {_OLDEST} or later."
        return Check("version", Result.FAILED, f"Kubernetes {version} is too old", fix)
    return Check("version", Result.PASSED, f"Kubernetes {version}")


async def check_resize(kube: KubeClient) -> Check:
    served = (await kube.get("/api/v1"))["resources"]
    if any(resource["name"] == "pods/resize" for resource in served):
        return Check("resize", Result.PASSED, "the API server resizes pods in place")
    fix = (
        f"Use Kubernetes {_OLDEST} or later, with the feature gate InPlacePodVerticalScaling on"
        " in the API server, the scheduler and the kubelets."
    )
    return Check("resize", Result.FAILED, "the API server does not serve pods/resize", fix)


CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
POWER_KINDS = (POWER_POOL, POWER_NODE, CAPACITY_REQUEST)
APPLY = "Run `kubepace crds | kubectl apply -f -`, or `helm upgrade` if the chart installed them."


async def check_crds(kube: KubeClient, settings: Settings) -> Check:
    kinds = [kind for kind in KINDS if settings.serves_power or kind not in POWER_KINDS]
    try:
        found = await asyncio.gather(
            *(kube.find(CRDS.path(None, f"{kind.plural}.{GROUP}")) for kind in kinds)
        )
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return await _by_discovery(kube, kinds)
    missing = [kind.plural for kind, crd in zip(kinds, found, strict=True) if not crd]
    problems = [(f"missing: {listed(missing)}", APPLY)] if missing else []
    for kind, crd in zip(kinds, found, strict=True):
        if crd and (problem := _problem(kind, crd)):
            problems.append(problem)
    if problems:
        fixes = dict.fromkeys(fix for _, fix in problems)
        return Check("crds", Result.FAILED, "; ".join(p for p, _ in problems), " ".join(fixes))
    return Check("crds", Result.PASSED, f"all {len(kinds)} are established and up to date")


async def _by_discovery(kube: KubeClient, kinds: list[Kind]) -> Check:
    """The operator itself has no right to read CRDs."""
    served = {
        each["name"]
        for each in (await kube.find(f"/apis/{API_VERSION}") or {}).get("resources", ())
    }
    if missing := [kind.plural for kind in kinds if kind.plural not in served]:
        return Check("crds", Result.FAILED, f"missing or not established: {listed(missing)}", APPLY)
    message = f"all {len(kinds)} are served, but whether they are up to date is unknown"
    fix = "Run this as a user who may get customresourcedefinitions."
    return Check("crds", Result.UNCHECKED, message, fix)


def _problem(kind: Kind, crd: Json) -> tuple[str, str] | None:
    describe = f"`kubectl describe crd {kind.plural}.{GROUP}`"
    if crd["metadata"].get("deletionTimestamp"):
        fix = f"Let that end ({describe} says what holds it up), and apply the CRDs again."
        return f"{kind.plural} is being deleted", fix
    conditions = crd.get("status", {}).get("conditions") or ()
    if not any(c["type"] == "Established" and c["status"] == "True" for c in conditions):
        fix = f"See {describe}; another CRD may have taken one of its names."
        return f"{kind.plural} is not established", fix
    version = next((v for v in crd["spec"]["versions"] if v["name"] == VERSION), None)
    if not version or not version["served"]:
        return f"{kind.plural} does not serve {VERSION}", APPLY
    known = set(_fields(version["schema"]["openAPIV3Schema"]))
    ours = structural_schema(kind.model)["properties"]
    wanted = _fields({"properties": {key: ours[key] for key in ours if key != "metadata"}})
    if lacking := [field for field in wanted if field not in known]:
        more = f" and {len(lacking) - 1} more" if lacking[1:] else ""
        return f"{kind.plural} is older than this release: it lacks {lacking[0]}{more}", APPLY
    return None


def _fields(schema: Json, path: str = "") -> Iterator[str]:
    """An older CRD would drop a new field, and refuse a new value of an enum."""
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield (field := f"{path}.{name}".lstrip("."))
        yield from _fields(inner, field)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _fields(schema[key], f"{path}[]")
