"""Checks the API server, its version and in-place resize."""

import re

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import ApiError, Kube
from kubepace.doctor.check import Check, Result

OLDEST = (1, 33)
_OLDEST = ".".join(map(str, OLDEST))


async def check_api_server(kube: Kube) -> Check:
    host = kube.credentials.server
    fix = "Check the network, --kubeconfig and --context. `kubectl cluster-info` should answer."
    try:
        # Unlike /version, this is refused to those who are not logged in.
        is_kubernetes = b'"APIVersions"' in await kube.read("/api")
        cause = None if is_kubernetes else "it does not answer as Kubernetes does"
    except OutsideError as error:
        cause = str(error)
        if isinstance(error, ApiError) and error.code in (401, 403):
            cause = "it does not accept the credentials; they may have expired"
            fix = "Log in to the cluster again, or choose another --context."
    if cause:
        return Check("api-server", Result.FAILED, f"{host}: {cause}", fix)
    message = f"{kube.credentials} answers and accepts the credentials"
    return Check("api-server", Result.PASSED, message)


async def check_version(kube: Kube) -> Check:
    version = str((await kube.get("/version")).get("gitVersion"))
    if not (match := re.match(r"v(\d{1,4})\.(\d{1,4})", version)):
        fix = f"See that `kubectl version` names {_OLDEST} or later."
        return Check("version", Result.UNCHECKED, f"{version} is not a known form of version", fix)
    if (int(match[1]), int(match[2])) < OLDEST:
        fix = f"Upgrade the cluster to {_OLDEST} or later."
        return Check("version", Result.FAILED, f"Kubernetes {version} is too old", fix)
    return Check("version", Result.PASSED, f"Kubernetes {version}")


async def check_resize(kube: Kube) -> Check:
    served = (await kube.get("/api/v1"))["resources"]
    if any(resource["name"] == "pods/resize" for resource in served):
        return Check("resize", Result.PASSED, "the API server resizes pods in place")
    fix = (
        f"Use Kubernetes {_OLDEST} or later, with the feature gate InPlacePodVerticalScaling on"
        " in the API server, the scheduler and the kubelets."
    )
    return Check("resize", Result.FAILED, "the API server does not serve pods/resize", fix)
