"""The writer of each PacingPolicy's status, which counts what adoption last decided."""

import time
from collections.abc import Collection

from kubepace.api.base import API_VERSION
from kubepace.api.pacingpolicy import PACING_POLICY, PacingPolicyStatus
from kubepace.api.settings import Settings
from kubepace.deadlinejob.adoption.namespaces import NamespaceObserver
from kubepace.deadlinejob.adoption.policy.decide import Match
from kubepace.deadlinejob.adoption.policy.pacing_policies import next_status
from kubepace.deadlinejob.adoption.policy.snapshot import Policy
from kubepace.kube.client import PACING_POLICIES, KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import VIEW
from kubepace.reconcile.manager import log_failure

# However many Jobs come and go, a policy's status is written at most this often.
STATUS_SECONDS = 5.0


async def write_statuses(
    kube: KubeClient,
    events: EventRecorder,
    namespaces: NamespaceObserver,
    matches: Collection[Match],
    trouble: str | None,
    settings: Settings,
) -> None:
    """Write each status that has changed. What fails is tried again with the next call."""
    for item in namespaces.policies() or ():
        policy: Policy = item[VIEW]
        try:
            before = PacingPolicyStatus.model_validate(item.get("status", {}))
            status = next_status(policy, before, matches, trouble, settings, time.time())
            if status == before:
                continue
            # The UID keeps this status off a later policy of the same name.
            patch = {"metadata": {"uid": policy.uid}, "status": status.to_json()}
            await kube.patch(PACING_POLICIES.path(None, policy.name, "status"), patch)
        except Exception as error:
            log_failure(f"{PACING_POLICY.name} {policy.name}", error)
            continue
        if policy.error and policy.error != before.trouble("Stalled"):
            subject = {"apiVersion": API_VERSION, "kind": PACING_POLICY.name, "namespace": ""}
            subject |= {"name": policy.name, "uid": policy.uid}
            events.post_once(subject, policy.error, str(policy.generation), warning=True)
