"""A workflow, a CronJob's runs and a PacingPolicy, with the statuses that an operator writes."""

from kubepace.api.units import format_time
from kubepace.status.runs import read_workflow
from kubepace.status.web.snapshot import Snapshot
from tests.status.terminal.objects import holds, job, resource

RISK = "Step transform needs 50m more at cpu.max, and the steps after it 15m"
SHARE = "It may take until 05:45, since 15m of the run follow it"


def step(name, phase, *jobs, **more):
    """Each job is its start and its end in minutes, and -1, -2 or -3 unless it has succeeded."""
    entries = [[n, 60 * a, 60 * b, *(end or [60 * (b - a)])] for n, (a, b, *end) in enumerate(jobs)]
    return {"name": name, "phase": phase, "jobs": entries} | more


def run(name, start, *steps, phase="Running", **more):
    times = {"startedAt": format_time(start), "deadlineAt": format_time(start + 7200)}
    return {"run": name, "phase": phase, "steps": list(steps)} | times | more


def learnt(name, minutes, tail, pods=1, **more):
    times = {"seconds": 60 * minutes, "tails": [60 * tail], "usualTail": 60 * tail}
    return {"name": name, "pods": pods} | times | more


def step_job(name, now, step, run="today", workflow="nightly", **status):
    place = {"workflow": {"name": workflow, "run": run, "step": step}}
    share = {"history": "nightly", "reason": "SharingSlack", "message": SHARE}
    return job(name, now, place, **{"step": share, "cpu": "250m"} | status)


def workflow(now, name="nightly", today="today", fan_out="transform", *, at_risk=False):
    """Returns the WorkflowHistory, and the jobs of its newest run, which began an hour ago."""
    start, left = now - 3600, 3000 if at_risk else 1200
    wide = [(30, 50), (30, 55), (30, 0, -1), (31, 0, -1)]
    risk = {"step": fan_out, "reason": "CpuMaxTooLow", "message": RISK, "job": "transform-0"}
    present = run(
        today,
        start,
        step("extract", "Succeeded", (0, 10)),
        step("check", "Succeeded", (10, 14, -2), (19, 25)),
        step(fan_out, "Running", *wide, predictedFinish=format_time(now + left)),
        predictedFinish=format_time(now + left + 900),
        **{"risk": risk} if at_risk else {},
    )

    def ended(title, days, phase, minutes, *steps):
        began = start - days * 86400
        end = {"phase": phase, "finishedAt": format_time(began + 60 * minutes)}
        return run(title, began, step("extract", "Succeeded", (0, 10)), *steps, **end)

    runs = [
        present,
        ended("yesterday", 1, "Succeeded", 130, step("load", "Succeeded", (15, 130))),
        ended("monday", 2, "Failed", 14, step("check", "Failed", (10, 14, -2))),
    ]
    steps = [
        learnt("extract", 10, 45),
        learnt("check", 5, 40),
        learnt("repair", 5, 80, isOptional=True),
        learnt(fan_out, 20, 15, 4),
        learnt("load", 10, 0),
    ]
    status = {"learntFrom": 3, "runSeconds": 3300, "steps": steps, "runs": runs}
    done = {"phase": "Succeeded", "finishedAt": format_time(start + 600), "runs": []}
    failed = done | {"phase": "Failed", "conditions": [holds("Stalled", "True", "JobFailed")]}
    alarm = {"conditions": [holds("AtRisk", "True", "CpuMaxTooLow", RISK)]} if at_risk else {}
    return resource("WorkflowHistory", "nightly", {"workflow": name}, **status), [
        step_job("extract-0", now, "extract", today, name, **done),
        step_job("check-0", now, "check", today, name, **failed),
        *(step_job(f"transform-{n}", now, fan_out, today, name, **alarm) for n in range(2)),
    ]


def gain(held=1.0, **more):
    summary = "75% less CPU if paced" if more else "75% less CPU"
    return {"summary": summary, "coreHours": {"held": held, "asWritten": 4.0} | more}


def entry(now, days, outcome="OnTime", workload="cronjob/backup", **report):
    """An entry of a WorkHistory, for a run of an hour that was due after two, or half of one."""
    start = now - days * 86400 - 3600
    due = start + (1800 if outcome == "Late" else 7200)
    times = {"startedAt": format_time(start), "deadlineAt": format_time(due)}
    ended = {"job": f"run-{days}", "finishedAt": format_time(start + 3600), "outcome": outcome}
    measured = {} if outcome == "Failed" else {"uid": f"uid-{days}", "cpuSeconds": 100}
    return ended | measured | {"report": {"workload": workload, "gain": gain()} | times | report}


def cron_run(name, now, cron_job="backup", **status):
    body = job(name, now, {"jobRef": {"name": name}}, **status)
    body["metadata"]["annotations"] = {"kubepace.io/workload": f"cronjob/{cron_job}"}
    return body


def stored(body, created_at):
    """With what the API server would have added."""
    added = {"namespace": "batch", "creationTimestamp": format_time(created_at)}
    meta = body["metadata"]
    return body | {"metadata": meta | added | {"uid": f"{body['kind']}-{meta['name']}"}}


def page_with_a_run(now, *names, **how):
    history, jobs = workflow(now, *names, **how)
    bodies = {"DeadlineJob": [stored(each, now - 600) for each in jobs]}
    return Snapshot(bodies=bodies, workflows=[read_workflow(stored(history, now))])
