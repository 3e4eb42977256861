"""Chooses which operators the doctor checks, and runs their checks concurrently.

In the operator's own pod, the doctor checks that operator. Elsewhere it checks each installed
Deployment. With `--local`, or if none is installed, it checks the operator that `kubepace run`
would start on this machine.
"""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from kubepace.api.settings import KubeletSettings
from kubepace.common.configuration import load_settings
from kubepace.common.errors import TerminalError, TransientError
from kubepace.doctor import connections, installation, planner, reconciliation
from kubepace.doctor.connections import check_connection
from kubepace.doctor.installation import CheckedOperator, OperatorDeployment
from kubepace.doctor.rbac import check_permissions
from kubepace.doctor.report import Check, Result, Section, attempt, failed, unchecked
from kubepace.kube.auth import Credentials
from kubepace.kube.client import KubeClient

CHART_CONFIG = Path("/etc/kubepace/config/config.yaml")
_CLUSTER_TITLE = "The cluster"
_LOCAL_TITLE = "The operator that `kubepace run` would start here"
_NO_SETTINGS = "Without the operator's settings, nothing else was checked."


@dataclass(frozen=True, slots=True)
class Arguments:
    """The command line of `kubepace doctor`."""

    kubeconfig: str | None
    context: str | None
    namespaces: list[str]
    selector: str | None
    config: Path | None
    local: bool


async def run_checks(arguments: Arguments) -> list[Section]:
    try:
        credentials = await Credentials.load(arguments.kubeconfig, arguments.context)
    except TerminalError as error:
        fix = "Use the kubeconfig and context with which `kubectl cluster-info` answers."
        return _without_cluster(failed(str(error), fix))
    async with KubeClient(credentials) as kube:
        if (api_server := await installation.check_api_server(kube)).result is Result.FAILED:
            return _without_cluster(api_server)
        checks = {
            "api-server": api_server,
            "version": await attempt(installation.check_version(kube)),
            "resize": await attempt(installation.check_resize(kube)),
        }
        return [Section(_CLUSTER_TITLE, checks), *await _check_operators(kube, arguments)]


def _without_cluster(failure: Check) -> list[Section]:
    note = "Without the cluster, nothing else was checked."
    return [Section(_CLUSTER_TITLE, {"api-server": failure}, note=note)]


async def _check_operators(kube: KubeClient, arguments: Arguments) -> list[Section]:
    in_pod = bool(kube.credentials.own_pod) and await asyncio.to_thread(CHART_CONFIG.exists)
    flags = {"namespaces": arguments.namespaces, "selector": arguments.selector}
    try:
        settings = load_settings(arguments.config or (CHART_CONFIG if in_pod else None), flags)
    except TerminalError as error:
        check = failed(str(error), "Correct it in the settings file, the environment or the flags.")
        return [Section(_LOCAL_TITLE, {"settings": check}, note=_NO_SETTINGS)]
    checks, note = {"settings": installation.describe_settings(settings)}, None
    if not (arguments.local or arguments.config or arguments.selector or in_pod):
        try:
            bodies, saw_all = await installation.find_deployments(kube, arguments.namespaces)
        except TransientError:
            bodies, saw_all = [], False
        given = {"--kubeconfig": arguments.kubeconfig, "--context": arguments.context}
        kubectl_flags = [f"{flag}={value}" for flag, value in given.items() if value]
        found = [OperatorDeployment(body, kubectl_flags) for body in bodies]
        sections = await asyncio.gather(
            *(_check_installed(kube, each, arguments, settings.kubelet) for each in found)
        )
        if any(sections):
            return [section for section in sections if section]
        if saw_all:
            where = f" for {', '.join(arguments.namespaces)}" if arguments.namespaces else ""
            note = f"No operator is installed{where}."
        else:
            message = "no installed operator was found, but not every namespace could be searched"
            fix = "Name its namespace with -n, as a user who may list Deployments there."
            checks = {"deployment": unchecked(message, fix)} | checks
    operator = CheckedOperator(settings, kube.credentials.namespace, should_run=in_pod)
    checks |= await _check_operator(kube, operator, settings.kubelet)
    return [Section("The operator in this pod" if in_pod else _LOCAL_TITLE, checks, note=note)]


async def _check_installed(
    kube: KubeClient, deployment: OperatorDeployment, arguments: Arguments, local: KubeletSettings
) -> Section | None:
    """Check one Deployment, unless it neither is in nor serves a namespace that was asked for."""
    operator, settings = await deployment.read_settings(kube)
    wanted, served = set(arguments.namespaces), operator.settings.namespaces if operator else []
    if wanted and served and wanted.isdisjoint([deployment.namespace, *served]):
        return None
    restarts = await attempt(deployment.check_restarts(kube))
    checks = {"deployment": deployment.check_replicas(), "restarts": restarts, "settings": settings}
    name = f"{deployment.namespace}/{deployment.name}"
    if not operator:
        return Section(f"Deployment {name}", checks, name, _NO_SETTINGS)
    # Connections read their Secrets from the namespace of the credentials.
    async with KubeClient(kube.credentials.within(deployment.namespace)) as in_its_namespace:
        checks |= await _check_operator(in_its_namespace, operator, local)
    note = (
        "Kubelets and connections were tried from this machine with your credentials, not from"
        f" the pod. To try from there: {deployment.doctor_in_pod}"
    )
    return Section(f"Deployment {name}", checks, name, note)


async def _check_operator(
    kube: KubeClient, operator: CheckedOperator, local: KubeletSettings
) -> dict[str, Check]:
    checks = {
        "crds": installation.check_crds(kube, operator.settings),
        "rights": check_permissions(kube, operator),
        "leader": reconciliation.check_leader(kube, operator),
        "pacing": reconciliation.check_pacing(kube, operator),
        "resources": reconciliation.check_resources(kube, operator),
        "kinds": reconciliation.check_kinds(kube, operator),
        "planner": planner.check_rights(kube, operator),
        "overdue-pods": planner.check_overdue(kube, operator),
        "kubelets": connections.check_kubelets(kube, operator, local),
    }
    # In the operator's pod this is left out, since its account may not list Leases.
    if operator.deployment or not operator.should_run:
        checks["instances"] = reconciliation.check_instances(kube, operator)
    if webhook := operator.settings.planner.webhook:
        checks["webhook"] = planner.check_webhook(kube, operator, webhook)
    if operator.settings.usage.source == "metrics-server":
        checks["metrics-server"] = connections.check_metrics_server(kube, operator)
    for name in operator.settings.connections:
        checks[f"connection/{name}"] = check_connection(kube, operator, name)
    return dict(zip(checks, await asyncio.gather(*map(attempt, checks.values())), strict=True))
