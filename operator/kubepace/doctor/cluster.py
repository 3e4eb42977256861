"""Checks the cluster: its API server, its version, in-place resize, and kubepace's CRDs."""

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
from kubepace.doctor.report import (
    Check,
    failed,
    is_forbidden,
    listed,
    passed,
    unchecked,
)
from kubepace.kube.client import ApiError, KubeClient, Resource

MIN_VERSION = (1, 33)
_MIN_VERSION_TEXT = ".".join(map(str, MIN_VERSION))
CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
POWER_KINDS = (POWER_POOL, POWER_NODE, CAPACITY_REQUEST)
_APPLY_CRDS = (
    "Run `kubepace crds | kubectl apply -f -`, or `helm upgrade` if the chart installed them."
)


async def check_api_server(kube: KubeClient) -> Check:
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
        return failed(f"{kube.credentials.server}: {cause}", fix)
    return passed(f"{kube.credentials} answers and accepts the credentials")


async def check_version(kube: KubeClient) -> Check:
    version = str((await kube.get("/version")).get("gitVersion"))
    if not (match := re.match(r"v(\d{1,4})\.(\d{1,4})", version)):
        fix = f"Check that `kubectl version` shows {_MIN_VERSION_TEXT} or later."
        return unchecked(f"{version} is not a version number that kubepace understands", fix)
    if (int(match[1]), int(match[2])) < MIN_VERSION:
        return failed(
            f"Kubernetes {version} is too old", f"Upgrade to {_MIN_VERSION_TEXT} or later."
        )
    return passed(f"Kubernetes {version}")


async def check_resize(kube: KubeClient) -> Check:
    served = (await kube.get("/api/v1"))["resources"]
    if any(resource["name"] == "pods/resize" for resource in served):
        return passed("the API server resizes pods in place")
    fix = (
        f"Use Kubernetes {_MIN_VERSION_TEXT} or later, with the feature gate"
        " InPlacePodVerticalScaling on in the API server, the scheduler and the kubelets."
    )
    return failed("the API server does not serve pods/resize", fix)


async def check_crds(kube: KubeClient, settings: Settings) -> Check:
    """Check that the CRDs are established, and have every field of this version of kubepace."""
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
    problems = [(f"missing: {listed(missing)}", _APPLY_CRDS)] if missing else []
    for kind, crd in zip(kinds, found, strict=True):
        if crd and (problem := _problem(kind, crd)):
            problems.append(problem)
    if problems:
        fixes = dict.fromkeys(fix for _, fix in problems)
        return failed("; ".join(p for p, _ in problems), " ".join(fixes))
    return passed(f"all {len(kinds)} are established and up to date")


async def _by_discovery(kube: KubeClient, kinds: list[Kind]) -> Check:
    """Check only that the CRDs are served, for a user or an operator that may not read them."""
    discovery = await kube.find(f"/apis/{API_VERSION}") or {}
    served = {each["name"] for each in discovery.get("resources", ())}
    if missing := [kind.plural for kind in kinds if kind.plural not in served]:
        return failed(f"missing or not established: {listed(missing)}", _APPLY_CRDS)
    message = f"all {len(kinds)} are served, but whether they are up to date is unknown"
    return unchecked(message, "Run this as a user who may get customresourcedefinitions.")


def _problem(kind: Kind, crd: Json) -> tuple[str, str] | None:
    """Return what is wrong with a CRD, if anything, and the fix."""
    describe = f"`kubectl describe crd {kind.plural}.{GROUP}`"
    if crd["metadata"].get("deletionTimestamp"):
        fix = f"Wait for that ({describe} says what holds it up), and apply the CRDs again."
        return f"{kind.plural} is being deleted", fix
    conditions = crd.get("status", {}).get("conditions") or ()
    if not any(c["type"] == "Established" and c["status"] == "True" for c in conditions):
        fix = f"See {describe}; another CRD may have taken one of its names."
        return f"{kind.plural} is not established", fix
    version = next((v for v in crd["spec"]["versions"] if v["name"] == VERSION), None)
    if not version or not version["served"]:
        return f"{kind.plural} does not serve {VERSION}", _APPLY_CRDS
    known = set(_fields(version["schema"]["openAPIV3Schema"]))
    ours = structural_schema(kind.model)["properties"]
    wanted = _fields({"properties": {key: ours[key] for key in ours if key != "metadata"}})
    if lacking := [field for field in wanted if field not in known]:
        more = f" and {len(lacking) - 1} more" if lacking[1:] else ""
        return f"{kind.plural} is older than this release: it lacks {lacking[0]}{more}", _APPLY_CRDS
    return None


def _fields(schema: Json, path: str = "") -> Iterator[str]:
    """Yield each field and enum value, since an older CRD would drop or refuse a new one."""
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield (field := f"{path}.{name}".lstrip("."))
        yield from _fields(inner, field)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _fields(schema[key], f"{path}[]")
