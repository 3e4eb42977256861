"""MERGED: Finds the installed operators, and reads their settings as their pods would.

The operator that is examined: an installed one, or the one that would run here.
"""

import argparse
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kubepace.api.base import Json
from kubepace.api.settings import Settings
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.doctor.report import Check, Result, is_forbidden, listed
from kubepace.kube.client import PODS, ApiError, KubeClient, Resource


@dataclass(frozen=True, slots=True)
class OperatorDeployment:
    """A Deployment, seen from outside its pods."""

    namespace: str
    name: str
    container: str
    account: str
    flags: tuple[str, ...]
    """Those of its `kubepace run` that the doctor takes too."""
    kubectl_flags: tuple[str, ...]
    """The user's, so that a printed command reaches the same cluster."""

    def kubectl(self, verb: str, *rest: str) -> str:
        words = (*self.kubectl_flags, "-n", self.namespace, verb, f"deploy/{self.name}", *rest)
        return shlex.join(("kubectl", *words))

    @property
    def from_the_pod(self) -> str:
        doctor = ("kubepace", "doctor", *(self.flags or ["--local"]))
        return self.kubectl("exec", "-c", self.container, "--", *doctor)


@dataclass(frozen=True, slots=True)
class CheckedOperator:
    settings: Settings
    namespace: str
    """Its own, which holds its Lease and Secrets."""
    installed: OperatorDeployment | None = None
    """Absent if it has the doctor's own credentials, files and network."""
    should_run: bool = False
    kubelet_ca: str | None = None
    """The text of an installed one's `kubelet.caFile`, if a ConfigMap holds it."""


DEPLOYMENTS = Resource("apps/v1", "deployments")
CONFIG_MAPS = Resource("v1", "configmaps")
LABEL = "app.kubernetes.io/name=kubepace"
USUAL_NAMESPACE = "kubepace-system"
RECENT_SECONDS = 3600
NEVER = "1970-01-01T00:00:00Z"

ParseSettings = Callable[[str, Mapping[str, str], Json], Settings]
"""Takes the file's text, the environment and the flags."""


async def find_deployments(kube: KubeClient, hints: Sequence[str]) -> tuple[list[Json], bool]:
    """The operators' Deployments, and whether every namespace could be searched."""
    if (everywhere := await _list(kube, "")) is not None:
        return everywhere, True
    namespaces = dict.fromkeys([*hints, kube.credentials.namespace, USUAL_NAMESPACE])
    return [each for name in namespaces for each in await _list(kube, name) or ()], False


async def _list(kube: KubeClient, namespace: str) -> list[Json] | None:
    try:
        listing = await kube.get(DEPLOYMENTS.path(namespace), {"labelSelector": LABEL})
    except ApiError as error:
        if is_forbidden(error):
            return None
        raise
    return [each for each in listing["items"] if _operator(each)]


def _operator(deployment: Json) -> Json | None:
    containers = deployment["spec"]["template"]["spec"]["containers"]
    return next((each for each in containers if "run" in _words(each)), None)


def _words(container: Json) -> list[str]:
    return [*container.get("command", ()), *container.get("args", ())]


class DeploymentReader:
    def __init__(self, kube: KubeClient, deployment: Json, kubectl_flags: tuple[str, ...]) -> None:
        self._kube, self._deployment = kube, deployment
        self._pod = deployment["spec"]["template"]["spec"]
        self._container = _operator(deployment) or {}
        variables = self._container.get("env", ())
        self._environment = {each["name"]: each["value"] for each in variables if "value" in each}
        self._flags = _parse_flags(_words(self._container))
        self._config = self._flags.config or self._environment.get("KUBEPACE_CONFIG")
        flags = [("--config", self._config), ("--selector", self._flags.selector)]
        flags += [("--namespace", name) for name in self._flags.namespace]
        self.installed = OperatorDeployment(
            deployment["metadata"]["namespace"],
            deployment["metadata"]["name"],
            self._container["name"],
            self._pod.get("serviceAccountName") or "default",
            tuple(word for flag, value in flags if value for word in (flag, value)),
            kubectl_flags,
        )

    def check_pods(self) -> Check:
        wanted = self._deployment["spec"]["replicas"]
        ready = self._deployment["status"].get("readyReplicas", 0)
        message = f"{ready} of {wanted} replicas are ready"
        kubectl = self.installed.kubectl
        if not wanted:
            fix = f"Run `{kubectl('scale', '--replicas=1')}`."
            return Check("deployment", Result.FAILED, "it is scaled to 0", fix)
        if ready >= wanted:
            return Check("deployment", Result.PASSED, message)
        fix = f"Read why with `{kubectl('describe')}` and `{kubectl('logs')}`."
        return Check("deployment", Result.WARNING if ready else Result.FAILED, message, fix)

    async def check_restarts(self) -> Check:
        """A pod that is killed again and again is ready most of the time."""
        labels = self._deployment["spec"]["selector"].get("matchLabels", {})
        query = {"labelSelector": ",".join(f"{key}={value}" for key, value in labels.items())}
        pods = await self._kube.get(PODS.path(self.installed.namespace), query)
        ended = [
            f"{pod['metadata']['name']} ({last.get('reason') or last['exitCode']})"
            for pod in pods["items"]
            for each in pod["status"].get("containerStatuses", ())
            if (last := each.get("lastState", {}).get("terminated"))
            and time.time() - parse_time(last.get("finishedAt") or NEVER) < RECENT_SECONDS
        ]
        if not ended:
            return Check("restarts", Result.PASSED, "no replica was restarted in the last hour")
        logs = self.installed.kubectl("logs", "--previous")
        fix = f"Read why with `{logs}`. After OOMKilled, raise its memory limit."
        return Check("restarts", Result.WARNING, f"restarted lately: {listed(ended)}", fix)

    async def read(self, parse: ParseSettings) -> tuple[CheckedOperator | None, Check]:
        from_the_pod = f"Try from the pod: {self.installed.from_the_pod}"
        flags = {"namespaces": self._flags.namespace, "selector": self._flags.selector}
        try:
            text = await self._mounted(self._config) if self._config else ""
            if text is None:
                raise TransientError(f"{self._config} does not come from a ConfigMap")
            settings = parse(text, self._environment, {k: v for k, v in flags.items() if v})
            ca_file = settings.kubelet.ca_file
            kubelet_ca = await self._mounted(str(ca_file)) if ca_file else None
        except TerminalError as error:
            fix = "Mend the chart's values or the ConfigMap, or use the kubepace of its release."
            return None, Check("settings", Result.FAILED, str(error), fix)
        except TransientError as error:
            return None, Check("settings", Result.UNCHECKED, str(error), from_the_pod)
        operator = CheckedOperator(
            settings, self.installed.namespace, self.installed, True, kubelet_ca
        )
        if unread := self._unread():
            message = f"they are valid without {listed(unread)}, which only the pod can read"
            return operator, Check("settings", Result.UNCHECKED, message, from_the_pod)
        return operator, check_settings(settings)

    def _unread(self) -> list[str]:
        names = [each["name"] for each in self._container.get("env", ()) if "valueFrom" in each]
        ours = [n for n in names if n.startswith("KUBEPACE_") and n != "KUBEPACE_POWER__OWN_NODE"]
        return ours + (["envFrom"] if self._container.get("envFrom") else [])

    async def _mounted(self, file: str) -> str | None:
        """None if no ConfigMap provides that file."""
        path, volumes = PurePosixPath(file), {v["name"]: v for v in self._pod.get("volumes", ())}
        mounts = self._container.get("volumeMounts", ())
        over = [mount for mount in mounts if path.is_relative_to(mount["mountPath"])]
        mount = max(over, key=lambda each: len(each["mountPath"]), default=None)
        if not mount or not (source := volumes[mount["name"]].get("configMap")):
            return None
        inside = str(mount.get("subPath", "") / path.relative_to(mount["mountPath"]))
        key = next((i["key"] for i in source.get("items", ()) if i["path"] == inside), inside)
        found = await self._kube.find(CONFIG_MAPS.path(self.installed.namespace, source["name"]))
        if not found or key not in found.get("data", ()):
            raise TerminalError(
                "BadSetting", f"ConfigMap {source['name']} is missing or lacks {key}"
            )
        return str(found["data"][key])


def check_settings(settings: Settings) -> Check:
    served = listed(settings.namespaces) or "all namespaces"
    power = "with" if settings.serves_power else "without"
    message = f"it serves {served}, {power} power, and reads CPU time from {settings.usage.source}"
    return Check("settings", Result.PASSED, message)


def _parse_flags(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config", nargs="?")
    parser.add_argument("--selector", "-l", nargs="?")
    parser.add_argument("--namespace", "-n", nargs="*", action="extend", default=[])
    return parser.parse_known_args(words[words.index("run") + 1 :])[0]
