"""Checks what is installed: the cluster's version, kubepace's CRDs and the operators' Deployments.

An operator's settings are put together as its pod would do it: from the mounted ConfigMap, the
container's variables and its flags. Only the pod can read `valueFrom` and `envFrom`.
"""

import argparse
import asyncio
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kubepace.api.bandwidthpool import BANDWIDTH_POOL
from kubepace.api.bandwidthreport import BANDWIDTH_REPORT
from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.capacityrequest import CAPACITY_REQUEST
from kubepace.api.crds import KINDS, structural_schema
from kubepace.api.loadscaler import LOAD_SCALER
from kubepace.api.names import GROUP, VERSION
from kubepace.api.pacingpolicy import PACING_POLICY
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.common.configuration import parse_settings
from kubepace.common.errors import TerminalError, TransientError
from kubepace.doctor.report import (
    Check,
    failed,
    first_few,
    is_forbidden,
    passed,
    unchecked,
    warning,
)
from kubepace.kube.client import CONFIG_MAPS, PODS, ApiError, KubeClient, Resource

CRDS = Resource("apiextensions.k8s.io/v1", "customresourcedefinitions")
DEPLOYMENTS = Resource("apps/v1", "deployments")
MIN_VERSION = (1, 33)
_MIN_VERSION_TEXT = ".".join(map(str, MIN_VERSION))
OPERATOR_LABEL = "app.kubernetes.io/name=kubepace"
DEFAULT_NAMESPACE = "kubepace-system"
RECENT_RESTART_SECONDS = 3600
_APPLY_CRDS = (
    "Run `kubepace crds | kubectl apply -f -`, or `helm upgrade` if the chart installed them."
)


@dataclass(frozen=True, slots=True)
class CheckedOperator:
    """The operator that the doctor checks: an installed one, or the one that would run here."""

    settings: Settings
    namespace: str
    """The operator's own namespace, which holds its Lease and Secrets."""
    deployment: "OperatorDeployment | None" = None
    """None if the operator has the doctor's own credentials, files and network."""
    should_run: bool = False
    kubelet_ca: str | None = None
    """The text of an installed operator's `kubelet.caFile`, if a ConfigMap holds it."""


class OperatorDeployment:
    """An installed operator's Deployment, seen from outside its pods."""

    def __init__(self, body: Json, kubectl_flags: Sequence[str]) -> None:
        self._body, self._kubectl_flags = body, kubectl_flags
        self._pod = body["spec"]["template"]["spec"]
        self._container = _operator_container(body)
        variables = self._container.get("env", ())
        self._environment = {each["name"]: each["value"] for each in variables if "value" in each}
        self._flags = _parse_run_flags(_command_line(self._container))
        self._config = self._flags.config or self._environment.get("KUBEPACE_CONFIG")
        self.namespace: str = body["metadata"]["namespace"]
        self.name: str = body["metadata"]["name"]
        self.account: str = self._pod.get("serviceAccountName") or "default"

    def kubectl(self, verb: str, *rest: str) -> str:
        """Build a kubectl command on this Deployment, for the cluster that the user chose."""
        words = (*self._kubectl_flags, "-n", self.namespace, verb, f"deploy/{self.name}", *rest)
        return shlex.join(("kubectl", *words))

    @property
    def doctor_in_pod(self) -> str:
        """The command that runs the doctor in the operator's pod, with the operator's flags."""
        flags = [("--config", self._config), ("--selector", self._flags.selector)]
        flags += [("--namespace", name) for name in self._flags.namespace]
        words = [word for flag, value in flags if value for word in (flag, value)] or ["--local"]
        container = self._container["name"]
        return self.kubectl("exec", "-c", container, "--", "kubepace", "doctor", *words)

    def unchecked_from_here(self, message: str) -> Check:
        return unchecked(message, f"Try from the pod: {self.doctor_in_pod}")

    def check_replicas(self) -> Check:
        desired = self._body["spec"]["replicas"]
        ready = self._body["status"].get("readyReplicas", 0)
        message = f"{ready} of {desired} replicas are ready"
        if not desired:
            return failed("it is scaled to 0", f"Run `{self.kubectl('scale', '--replicas=1')}`.")
        if ready >= desired:
            return passed(message)
        fix = f"Find the cause with `{self.kubectl('describe')}` and `{self.kubectl('logs')}`."
        return warning(message, fix) if ready else failed(message, fix)

    async def check_restarts(self, kube: KubeClient) -> Check:
        """Warn of recent restarts, since a pod that is often killed still looks ready."""
        labels = self._body["spec"]["selector"].get("matchLabels", {})
        query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
        restarted = [
            f"{pod['metadata']['name']} ({last.get('reason') or last['exitCode']})"
            for pod in (await kube.get(PODS.path(self.namespace), query))["items"]
            for each in pod["status"].get("containerStatuses", ())
            if (last := each.get("lastState", {}).get("terminated", {})).get("finishedAt")
            and time.time() - parse_time(last["finishedAt"]) < RECENT_RESTART_SECONDS
        ]
        if not restarted:
            return passed("no replica was restarted in the last hour")
        logs = self.kubectl("logs", "--previous")
        fix = f"Find the cause with `{logs}`. If it was OOMKilled, raise its memory limit."
        return warning(f"restarted in the last hour: {first_few(restarted)}", fix)

    async def read_settings(self, kube: KubeClient) -> tuple[CheckedOperator | None, Check]:
        """Return the operator, if its settings can be read, and the check of those settings."""
        flags = {"namespaces": self._flags.namespace, "selector": self._flags.selector}
        flags["mode"] = self._flags.mode
        try:
            text = await self._mounted_file(kube, self._config) if self._config else ""
            if text is None:
                raise TransientError(f"{self._config} does not come from a ConfigMap")
            settings = parse_settings(text, self._environment, flags)
            ca_file = settings.kubelet.ca_file
            kubelet_ca = await self._mounted_file(kube, str(ca_file)) if ca_file else None
        except TerminalError as error:
            fix = "Correct the chart's values or the ConfigMap, or run the operator's own version."
            return None, failed(str(error), fix)
        except TransientError as error:
            return None, self.unchecked_from_here(str(error))
        operator = CheckedOperator(settings, self.namespace, self, True, kubelet_ca)
        if unread := self._unread_variables():
            message = f"they are valid without {first_few(unread)}, which only the pod can read"
            return operator, self.unchecked_from_here(message)
        return operator, describe_settings(settings)

    def _unread_variables(self) -> list[str]:
        names = [each["name"] for each in self._container.get("env", ()) if "valueFrom" in each]
        ours = [n for n in names if n.startswith("KUBEPACE_") and n != "KUBEPACE_POWER__OWN_NODE"]
        return ours + (["envFrom"] if self._container.get("envFrom") else [])

    async def _mounted_file(self, kube: KubeClient, file: str) -> str | None:
        """Read a file of the container from the ConfigMap that is mounted there, if one is."""
        path, volumes = PurePosixPath(file), {v["name"]: v for v in self._pod.get("volumes", ())}
        mounts = self._container.get("volumeMounts", ())
        above = [mount for mount in mounts if path.is_relative_to(mount["mountPath"])]
        mount = max(above, key=lambda each: len(each["mountPath"]), default=None)
        if not mount or not (source := volumes[mount["name"]].get("configMap")):
            return None
        inside = str(mount.get("subPath", "") / path.relative_to(mount["mountPath"]))
        key = next((i["key"] for i in source.get("items", ()) if i["path"] == inside), inside)
        found = await kube.find(CONFIG_MAPS.path(self.namespace, name := source["name"]))
        if not found or key not in found.get("data", ()):
            raise TerminalError("BadSetting", f"ConfigMap {name} is missing or lacks {key}")
        return str(found["data"][key])


async def find_deployments(kube: KubeClient, namespaces: Sequence[str]) -> tuple[list[Json], bool]:
    """Return the operators' Deployments, and whether the user may search every namespace."""
    if (everywhere := await _deployments_in(kube, "")) is not None:
        return everywhere, True
    likely = dict.fromkeys([*namespaces, kube.credentials.namespace, DEFAULT_NAMESPACE])
    return [each for name in likely for each in await _deployments_in(kube, name) or ()], False


def describe_settings(settings: Settings) -> Check:
    served = f"only {first_few(settings.namespaces)}" if settings.namespaces else "all namespaces"
    return passed(
        f"the operator serves {served}, {'with' if settings.serves_power else 'without'}"
        f" PowerPools, and reads CPU usage from {settings.usage.source}"
    )


async def _deployments_in(kube: KubeClient, namespace: str) -> list[Json] | None:
    try:
        listing = await kube.get(DEPLOYMENTS.path(namespace), {"labelSelector": OPERATOR_LABEL})
    except ApiError as error:
        if is_forbidden(error):
            return None
        raise
    return [each for each in listing["items"] if _operator_container(each)]


def _operator_container(deployment: Json) -> Json:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    return next((each for each in containers if "run" in _command_line(each)), {})


def _command_line(container: Json) -> list[str]:
    return [*container.get("command", ()), *container.get("args", ())]


def _parse_run_flags(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    parser.add_argument("--mode", nargs="?")
    parser.add_argument("--selector", "-l", nargs="?")
    parser.add_argument("--namespace", "-n", nargs="*", action="extend", default=[])
    return parser.parse_known_args(words[words.index("run") + 1 :])[0]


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
        fix = f"Upgrade to {_MIN_VERSION_TEXT} or later."
        return failed(f"Kubernetes {version} is too old", fix)
    return passed(f"Kubernetes {version}")


async def check_resize(kube: KubeClient) -> Check:
    """Check that the API server serves `pods/resize`. Kubelets' feature gates are not read."""
    served = (await kube.get("/api/v1"))["resources"]
    if any(resource["name"] == "pods/resize" for resource in served):
        return passed("the API server resizes pods in place")
    fix = (
        f"Use Kubernetes {_MIN_VERSION_TEXT} or later, with the feature gate"
        " InPlacePodVerticalScaling on in the API server, the scheduler and the kubelets."
    )
    return failed("the API server does not serve pods/resize", fix)


def served_kinds(settings: Settings) -> list[Kind]:
    """List the kinds whose CRDs an operator with these settings needs."""
    is_served = {
        PACING_POLICY: settings.serves_policies,
        BANDWIDTH_POOL: settings.pools.enabled,
        BANDWIDTH_REPORT: settings.pools.enabled or settings.serves_power,
        LOAD_SCALER: settings.scalers.enabled,
    } | dict.fromkeys((POWER_POOL, POWER_NODE, CAPACITY_REQUEST), settings.serves_power)
    return [kind for kind in KINDS if is_served.get(kind, True)]


async def check_crds(kube: KubeClient, settings: Settings) -> Check:
    """Check that the CRDs are established, and have every field of this version of kubepace."""
    kinds = served_kinds(settings)
    try:
        found = await asyncio.gather(
            *(kube.find(CRDS.path(None, f"{kind.plural}.{GROUP}")) for kind in kinds)
        )
    except ApiError as error:
        if not is_forbidden(error):
            raise
        return await _by_discovery(kube, kinds)
    missing = [kind.plural for kind, crd in zip(kinds, found, strict=True) if not crd]
    problems = [(f"missing: {first_few(missing)}", _APPLY_CRDS)] if missing else []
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
        return failed(f"missing or not established: {first_few(missing)}", _APPLY_CRDS)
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
