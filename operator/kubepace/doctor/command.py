"""Decides which operators to examine, and runs their checks side by side."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kubepace.api.settings import KubeletSettings, Settings
from kubepace.common.errors import TerminalError, TransientError
from kubepace.doctor.cluster import check_api_server, check_crds, check_resize, check_version
from kubepace.doctor.connections import check_connection
from kubepace.doctor.installation import (
    CheckedOperator,
    DeploymentReader,
    ParseSettings,
    check_settings,
    find_deployments,
)
from kubepace.doctor.rbac import check_rights
from kubepace.doctor.reconciliation import (
    check_instances,
    check_leader,
    check_pacing,
    check_resources,
)
from kubepace.doctor.report import Check, Result, Section, attempt
from kubepace.doctor.usage import check_kubelets_if_read, check_metrics_server
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient

CHART_CONFIG = Path("/etc/kubepace/config/config.yaml")
CLUSTER = "The cluster"
HERE = "`kubepace run` from here, with these credentials"


@dataclass(frozen=True, slots=True)
class Arguments:
    kubeconfig: str | None
    context: str | None
    namespaces: list[str]
    config: Path | None
    is_local: bool
    load_settings: Callable[[Path | None], Settings]
    parse_settings: ParseSettings

    @property
    def kubectl_flags(self) -> tuple[str, ...]:
        flags = {"--kubeconfig": self.kubeconfig, "--context": self.context}
        return tuple(f"{flag}={value}" for flag, value in flags.items() if value)


async def run_checks(arguments: Arguments) -> list[Section]:
    try:
        credentials = await Credentials.load(arguments.kubeconfig, arguments.context)
    except TerminalError as error:
        fix = "Use the kubeconfig and context with which `kubectl cluster-info` answers."
        return _stopped_by(Check("api-server", Result.FAILED, str(error), fix))
    kube = KubeClient(credentials)
    try:
        if (reached := await check_api_server(kube)).result is Result.FAILED:
            return _stopped_by(reached)
        version = await attempt("version", check_version(kube))
        resize = await attempt("resize", check_resize(kube))
        return [Section(CLUSTER, [reached, version, resize]), *await _operators(kube, arguments)]
    finally:
        await kube.close()


def _stopped_by(failure: Check) -> list[Section]:
    return [Section(CLUSTER, [failure], note="Without the cluster, nothing else was checked.")]


async def _operators(kube: KubeClient, arguments: Arguments) -> list[Section]:
    # In the operator's own pod, the doctor has its account, files and network.
    in_pod = bool(kube.credentials.own_pod) and await asyncio.to_thread(CHART_CONFIG.exists)
    try:
        settings = arguments.load_settings(arguments.config or (CHART_CONFIG if in_pod else None))
    except TerminalError as error:
        check = Check("settings", Result.FAILED, str(error), "See docs/configuration.md.")
        return [Section(HERE, [check], note="Without the settings, nothing else was checked.")]
    checks, note = [check_settings(settings)], None
    if not (arguments.is_local or in_pod):
        try:
            deployments, saw_all = await find_deployments(kube, arguments.namespaces)
        except TransientError:
            deployments, saw_all = [], False
        found = [DeploymentReader(kube, each, arguments.kubectl_flags) for each in deployments]
        sections = await asyncio.gather(
            *(_installed(kube, each, arguments, settings.kubelet) for each in found)
        )
        if any(sections):
            return [section for section in sections if section]
        where = f" for {', '.join(arguments.namespaces)}" if arguments.namespaces else ""
        note = f"No operator is installed{where}."
        if not saw_all:
            message = "no installed operator was found, but not every namespace could be searched"
            fix = "Name its namespace with -n, as a user who may list Deployments there."
            checks, note = [Check("deployment", Result.UNCHECKED, message, fix), *checks], None
    operator = CheckedOperator(settings, kube.credentials.namespace, should_run=in_pod)
    checks += await _checks(kube, operator, settings.kubelet)
    return [Section("The operator of this pod" if in_pod else HERE, checks, note=note)]


async def _installed(
    kube: KubeClient, installation: DeploymentReader, arguments: Arguments, here: KubeletSettings
) -> Section | None:
    """None if it is neither in a namespace that was asked for, nor serves one."""
    installed, wanted = installation.installed, set(arguments.namespaces)
    operator, settings = await installation.read(arguments.parse_settings)
    served = operator.settings.namespaces if operator else []
    if wanted and served and wanted.isdisjoint([installed.namespace, *served]):
        return None
    restarts = await attempt("restarts", installation.check_restarts())
    checks = [installation.check_pods(), restarts, settings]
    name = f"{installed.namespace}/{installed.name}"
    note = "Without its settings, nothing else was checked."
    if operator:
        # Connections read their Secrets from the namespace of the credentials.
        there = KubeClient(kube.credentials.within(installed.namespace))
        try:
            checks += await _checks(there, operator, here)
        finally:
            await there.close()
        note = (
            "Kubelets and connections were tried from this machine and as you, not from the pod."
            f" To try from there: {installed.from_the_pod}"
        )
    return Section(f"Deployment {name}", checks, name, note)


async def _checks(
    kube: KubeClient, operator: CheckedOperator, here: KubeletSettings
) -> list[Check]:
    settings = operator.settings
    checking = {
        "crds": check_crds(kube, settings),
        "rights": check_rights(kube, operator),
        "leader": check_leader(kube, operator),
        "pacing": check_pacing(kube, operator),
        "resources": check_resources(kube, operator),
        "kubelets": check_kubelets_if_read(kube, operator, here),
    }
    if operator.installed or not operator.should_run:
        # The operator's own account may not list Leases.
        checking["instances"] = check_instances(kube, operator)
    if settings.usage.source == "metrics-server":
        checking["metrics-server"] = check_metrics_server(kube, operator)
    for name in settings.connections:
        checking[f"connection/{name}"] = check_connection(kube, operator, name)
    return await asyncio.gather(*(attempt(name, each) for name, each in checking.items()))
