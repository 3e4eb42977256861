"""Which DeadlineJobs and workflow runs are in trouble, with the cause and the advice for an alert.

A job is `AtRisk` until its deadline, and `Missed` from then until a while after its end. It is
`Failed` until its deadline, since a rerun can still be on time, and for at least that same while.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB, workload_of
from kubepace.api.resource import condition_of
from kubepace.api.units import parse_cpu, parse_time
from kubepace.api.workflowhistory import WORKFLOW_HISTORY, RunPhase, WorkflowRun
from kubepace.api.workhistory import history_name
from kubepace.common.troubles import STALLED_ADVICE, Subject, Trouble, trouble_from

# This outlasts a scrape, a rule's evaluation and Alertmanager's usual `group_interval` together.
ENDED_SECONDS = 900.0

_ADVICE = {
    "AtRisk": "watch it, since no change of its CPU or its deadline is known to help",
    "Missed": "give later runs more CPU, an earlier start or a later deadline",
    "Failed": "read its pod's log, mend the fault and run it again",
}
_RUN_ADVICE = "see why its engine has not started the next step, or move the deadline"
_ADVISED_FIGURE = re.compile(r" to (last until )?\d(\S*\w)?")


def job_troubles(body: Json, now: float) -> Iterator[Trouble]:
    status = body["status"]
    if "finishedAt" in status:
        yield from _of_finished(body, now, lasts_until=status.get("deadlineAt"))
        return
    stalled, risk, met = (condition_of(status, k) for k in ("Stalled", "AtRisk", "DeadlineMet"))
    if stalled.get("status") == "True":
        yield trouble_from(_subject(body), body, "Stalled", stalled, STALLED_ADVICE)
    if met.get("status") == "False":
        if why := next((each for each in (risk, stalled) if each.get("status") == "True"), None):
            message = f"{met.get('message')}. {why.get('message')}"
            met = met | {"reason": why.get("reason", ""), "message": message}
        yield _with_live_advice(body, "Missed", met)
    elif risk.get("status") == "True":
        yield _with_live_advice(body, "AtRisk", risk)


def deleted_job_troubles(body: Json, now: float) -> Iterator[Trouble]:
    """Yield the bad end of a job that was deleted so soon that its alert might not have fired."""
    if "finishedAt" in body["status"]:
        yield from _of_finished(body, now, lasts_until=None)


def run_troubles(namespace: str, workflow: str, run: WorkflowRun) -> Iterator[Trouble]:
    """Yield the risk of a run, unless it lies in a running step, which has its own alert."""
    if run.phase is RunPhase.RUNNING and run.risk and run.risk.job is None:
        names = history_name(workflow), f"workflow/{workflow}", workflow, run.run
        subject = Subject(WORKFLOW_HISTORY.name, namespace, *names)
        why = run.risk.reason, run.risk.message
        # A run has no conditions, so its time counts from the end of the pod that it waits behind.
        steps = [step for step in run.steps if step.name == run.risk.step] or run.steps
        waits_from = max((job.end for step in steps for job in step.attempts), default=0)
        yield Trouble(
            subject, "AtRisk", *why, _RUN_ADVICE, run.started_at + waits_from, run.risk.step
        )


def _of_finished(body: Json, now: float, lasts_until: str | None) -> Iterator[Trouble]:
    status = body["status"]
    # For a workload that was deleted before its deadline this is Unknown, as it may have succeeded.
    if (met := condition_of(status, "DeadlineMet")).get("status") != "False":
        return
    name = "Failed" if met.get("reason") == "JobFailed" else "Missed"
    # After an outage, the operator learns of an end long after it.
    seen_at = max(map(parse_time, (status["finishedAt"], met["lastTransitionTime"])))
    can_rerun = name == "Failed" and lasts_until is not None and now < parse_time(lasts_until)
    if can_rerun or now < seen_at + ENDED_SECONDS:
        advice = status.get("advice", {}).get("message") or _ADVICE[name]
        yield trouble_from(_subject(body), body, name, met, advice)


def _with_live_advice(body: Json, name: str, condition: Json) -> Trouble:
    """Take the figures out of the advice's words, since old ones would no longer be enough."""
    advice = body["status"].get("advice", {})
    words = _ADVISED_FIGURE.sub("", advice.get("message", "")) or _ADVICE[name]
    return replace(
        trouble_from(_subject(body), body, name, condition, words),
        advised_cpu=parse_cpu(advice["cpuMax"]) if "cpuMax" in advice else None,
        advised_deadline=parse_time(advice["deadline"]) if "deadline" in advice else None,
    )


def _subject(body: Json) -> Subject:
    subject, step = Subject.of(DEADLINE_JOB.name, body), body["spec"].get("workflow")
    if isinstance(step, dict):
        subject = subject._replace(workflow=step["name"], run=step["run"])
    annotations = body["metadata"].get("annotations", {})
    return subject._replace(workload=workload_of(subject.name, annotations, subject.workflow))
