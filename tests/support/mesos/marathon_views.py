"""The JSON in which Marathon describes apps, tasks, deployments and its launch queue."""

import math
import time

from tests.support.mesos.marathon_apps import with_old_names
from tests.support.mesos.tasks import iso

SHORTAGES = {"cpus": "InsufficientCpus", "mem": "InsufficientMemory"}


def describe_task(task):
    health = [] if task.is_healthy is None else [{"alive": task.is_healthy}]
    running = {"startedAt": iso(task.history[0][1])} if task.history else {}
    return running | {
        "id": task.id,
        "appId": task.name,
        "healthCheckResults": health,
        "host": task.host,
        "slaveId": task.agent.id,
        "ports": [31000],
        "state": task.state,
        "stagedAt": iso(task.started_at),
        "version": task.version,
        "region": "local",
        "zone": "local",
        "role": "*",
    }


def describe_app(scheduler, app, embed):
    described, tasks = with_old_names(app), scheduler.live(app["id"])
    if "counts" in embed:
        staged = sum(task.state == "TASK_STAGING" for task in tasks)
        described.update(
            tasksStaged=staged,
            tasksRunning=len(tasks) - staged,
            tasksHealthy=sum(task.is_healthy is True for task in tasks),
            tasksUnhealthy=sum(task.is_healthy is False for task in tasks),
        )
    if "readiness" in embed:
        described["readinessCheckResults"] = [
            {"name": "readinessCheck", "taskId": task.id, "ready": task.is_ready}
            for task in tasks
            if task.is_ready is not None and scheduler.is_being_deployed(task)
        ]
    if "deployments" in embed:
        described["deployments"] = [{"id": d.id} for d in scheduler.deployments_of(app["id"])]
    if embed & {"tasks", "failures"}:
        described["tasks"] = [describe_task(task) for task in tasks]
    if embed & {"lastTaskFailure", "failures"} and app["id"] in scheduler.failures:
        described["lastTaskFailure"] = scheduler.failures[app["id"]]
    return described


def describe_deployment(deployment):
    action = {"action": deployment.action, "app": deployment.app_id}
    return {
        "id": deployment.id,
        "version": deployment.version,
        "affectedApps": [deployment.app_id],
        "affectedPods": [],
        "steps": [{"actions": [action]}],
        "currentActions": [action | {"readinessCheckResults": []}],
        "currentStep": 1,
        "totalSteps": 1,
    }


def describe_queue(scheduler):
    for app_id, (count, since) in scheduler.waiting.items():
        app, backoff = scheduler.apps[app_id], scheduler.backoffs.get(app_id)
        left = max(0, backoff.until - time.time()) if backoff else 0
        # No offer is looked at while the app backs off.
        lacking = [] if left else [a.lacks(app["cpus"], app["mem"]) for a in scheduler.pool.offered]
        reasons = [
            {"reason": reason, "declined": lacking.count(resource), "processed": len(lacking)}
            for resource, reason in SHORTAGES.items()
        ]
        yield {
            "app": with_old_names(app),
            "count": count,
            "since": iso(since),
            "delay": {"timeLeftSeconds": math.ceil(left), "overdue": not left},
            "processedOffersSummary": {
                "processedOffersCount": len(lacking),
                "unusedOffersCount": len(lacking),
                "rejectSummaryLastOffers": reasons,
                "rejectSummaryLaunchAttempt": reasons,
            },
        }
