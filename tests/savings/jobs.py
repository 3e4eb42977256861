"""DeadlineJobs that have ended, as a SavingsReport meets them."""

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.names import WORKLOAD_ANNOTATION
from kubepace.api.prices import Prices
from kubepace.api.units import format_time, parse_time
from kubepace.savings.policy.runs import run_of
from tests.support.manifests import deadline_job

MONDAY = parse_time("2026-03-02T00:00:00Z")
PRICES = Prices(core_hour=0.1, gib_hour=0.01, currency="EUR")


def gain(cores=(1, 4), memory=(3, 2), **more):
    """Each tuple is `held`, `asWritten` and any `ifPaced`."""
    names = "held", "asWritten", "ifPaced"
    hours = {"coreHours": cores, "memoryGibHours": memory}
    return {key: dict(zip(names, each, strict=False)) for key, each in hours.items() if each} | more


def ended_status(at, phase="Succeeded", met=True, **status):
    condition = {"type": "DeadlineMet", "status": str(met), "reason": "OnTime" if met else "Late"}
    condition["lastTransitionTime"] = format_time(at)
    ended = {"phase": phase, "finishedAt": format_time(at), "conditions": [condition]}
    return ended | {"observedGeneration": 1} | {k: v for k, v in status.items() if v is not None}


def ended_job(name, at=MONDAY + 60, workload="cronjob/backup", spec=None, **status):
    body = deadline_job(name, **spec or {})
    body["metadata"] |= {"uid": name, "creationTimestamp": format_time(at - 30)}
    body["metadata"]["annotations"] = {WORKLOAD_ANNOTATION: workload} if workload else {}
    return DeadlineJob.model_validate(body | {"status": ended_status(at, **status)})


def run(name, **job):
    return run_of(ended_job(name, **{"gain": gain()} | job), PRICES)
