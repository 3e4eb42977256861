"""The checks of the planner: its rights, its webhook, and that no gated pod is overdue.

The webhook fails open, so a broken one shows nowhere else. It is tried with a dry run of a labelled
pod, which takes the path of a real one from the API server to a replica.
"""

import asyncio
import time

from kubepace.api.base import Json
from kubepace.api.names import PACED_LABEL
from kubepace.api.resource import Mode
from kubepace.api.selector import parse_selector
from kubepace.api.settings import Settings, WebhookSettings
from kubepace.api.units import format_time
from kubepace.deadlinejob.admission.policy.rotation import usable
from kubepace.deadlinejob.admission.registration import WEBHOOKS, host_of, trusted_by, webhook_of
from kubepace.deadlinejob.adoption.policy.annotations import DEADLINE, PREFIX
from kubepace.doctor.installation import CheckedOperator
from kubepace.doctor.rbac import is_allowed
from kubepace.doctor.reconciliation import check_pacing
from kubepace.doctor.report import Check, Result, failed, first_few, passed, unchecked, warning
from kubepace.kube.client import PODS, ApiError, KubeClient
from kubepace.kube.objects import full_name
from kubepace.planner.controller import FOR_THE_PLANNER, NO_RIGHTS
from kubepace.planner.policy.gate import has_gate, release_by
from kubepace.planner.release import gated_pods

# The leader releases a pod within seconds of its time, and clocks differ by less than this.
LATE_SECONDS = 30.0
_READ_LOG = "The operator renews it within 10 seconds. Check that it runs, and read its log."


async def check_rights(kube: KubeClient, operator: CheckedOperator) -> Check:
    if not operator.settings.planner.enabled:
        return passed("the planner is switched off")
    if all(await asyncio.gather(*(is_allowed(kube, operator, each) for each in FOR_THE_PLANNER))):
        return passed("the planner may read all pods and nodes")
    fix = "Grant that, as the chart's planner.readCluster does, or set planner.enabled to false."
    return warning(NO_RIGHTS.message, fix)


async def check_overdue(kube: KubeClient, operator: CheckedOperator) -> Check:
    gated, errors = await gated_pods(kube, operator.settings.namespaces)
    if late := [full_name(pod) for pod in gated if release_by(pod) + LATE_SECONDS < time.time()]:
        fix = "Run `kubepace release --overdue`, and check the leader and the safeguard's CronJob."
        return failed(f"still gated after their time: {first_few(late)}", fix)
    if errors:
        raise next(iter(errors.values()))
    return passed(f"none is overdue, of {len(gated)} at the gate")


async def check_webhook(
    kube: KubeClient, operator: CheckedOperator, settings: WebhookSettings
) -> Check:
    name = settings.configuration
    if not (configuration := await kube.find(WEBHOOKS.path(None, name))):
        fix = "Run `helm upgrade`, or apply the manifests again."
        return failed(f"MutatingWebhookConfiguration {name} is missing, so no pod is gated", fix)
    webhook = webhook_of(configuration)
    if webhook["failurePolicy"] != "Ignore":
        message = f"{name} does not fail open, so no Job's pod starts while the operator is down"
        return failed(message, "Set its failurePolicy to Ignore.")
    if not (valid := usable(trusted_by(webhook), host_of(webhook), time.time())):
        return failed(f"{name} has no valid certificate, so no pod is gated", _READ_LOG)
    certified = f"its certificate is valid until {format_time(max(c.expires_at for c in valid))}"
    if why := await _why_nothing_is_gated(kube, operator):
        return passed(f"{certified}. No pod was tried, since {why}")
    return await _try_a_pod(kube, operator, settings, certified)


async def _why_nothing_is_gated(kube: KubeClient, operator: CheckedOperator) -> str | None:
    if not operator.settings.adoption.enabled:
        return "labelled pods are not adopted"
    if operator.settings.mode is Mode.RECOMMEND:
        return "the operator only recommends"
    rights = await check_rights(kube, operator)
    if not operator.settings.planner.enabled or rights.result is not Result.PASSED:
        return "nothing is planned"
    is_pacing = (await check_pacing(kube, operator)).result is Result.PASSED
    return None if is_pacing else "jobs are released"


async def _try_a_pod(
    kube: KubeClient, operator: CheckedOperator, settings: WebhookSettings, certified: str
) -> Check:
    namespace = next(iter(operator.settings.namespaces), operator.namespace)
    try:
        pod = await kube.create(f"{PODS.path(namespace)}?dryRun=All", _probe(operator.settings))
    except ApiError as error:
        if not error.is_refusal:
            raise
        message = f"{certified}, but a dry run of a pod was refused: {error}"
        return unchecked(message, f"Run this as a user who may create pods in {namespace}.")
    if has_gate(pod["spec"]):
        return passed(f"it gated a dry run of a pod, and {certified}")
    fix = (
        f"Check that a replica is ready, and that the API server can reach its port {settings.port}"
        " through any firewall or NetworkPolicy. The logs of both may have the cause."
    )
    return failed(f"a dry run of a labelled pod in {namespace} was not gated", fix)


def _probe(settings: Settings) -> Json:
    """Build a pod that this operator would pace, and that the restricted profile admits."""
    size, labels = {"cpu": "100m", "memory": "64Mi"}, {PACED_LABEL: "true"}
    tests = parse_selector(settings.selector or "")
    for key in {each.key for each in tests} - labels.keys():
        own = [each for each in tests if each.key == key]
        choices = (None, *sorted(value for each in own for value in each.values), "any")
        if value := next((v for v in choices if all(each.accepts(v) for each in own)), None):
            labels[key] = value
    container = {
        "name": "main",
        "image": "kubepace",
        "resources": {"requests": size, "limits": size},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    annotations = {DEADLINE: "1h", f"{PREFIX}cpu-max": "1m"}
    return {
        "metadata": {
            "generateName": "kubepace-doctor-",
            "labels": labels,
            "annotations": annotations,
        },
        "spec": {"restartPolicy": "Never", "containers": [container]},
    }
