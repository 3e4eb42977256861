"""A week of jobs gives the same totals in `kubepace savings`, on the page and by a sum made here.

No controller serves the Jobs, so the test reports their ends, on seven different days. It also
writes what each has held, as if the operator had measured that before a restart. The real operator
ends, counts and cleans up the DeadlineJobs, and a proxy kills it at the worst moments.
"""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
import requests

from kubepace.api.names import WORKLOAD_ANNOTATION
from kubepace.api.units import format_time
from tests.savings.jobs import gain
from tests.support.adoption import MERGE
from tests.support.api_proxy import api_proxy, api_server
from tests.support.loopback import Answer
from tests.support.manifests import deadline_job, job_spec, sleeper
from tests.support.operator import Operator
from tests.support.page import free_port
from tests.support.space import Space
from tests.support.waiting import wait_for

pytestmark = pytest.mark.e2e

DAY, JOBS_A_DAY, PATIENCE = 86400, 9, 240
CORE_HOUR, GIB_HOUR = 0.05, 0.007
WORKLOADS = ("cronjob/backup", "cronjob/report", "workflow/etl", "job/import")
OUTCOMES = ("saves", "saves", "late", "loses", "recommends", "fails", "unmeasured")
CLEAN_UPS = ("kept", "deleteAfter", "deleteAfter", "by its user")


@dataclass
class Planned:
    space: Space
    name: str
    workload: str
    outcome: str
    clean_up: str
    ends_at: int
    cores: tuple
    memory: tuple


def plan_week(spaces, now):
    chance = random.Random(1)
    for number in range(7 * JOBS_A_DAY):
        midnight = (now // DAY - 6 + number // JOBS_A_DAY) * DAY
        ends_at = min(midnight + chance.choice([0, DAY - 1, chance.randrange(DAY)]), now)
        outcome, cores, memory = OUTCOMES[number % 7], chance.uniform(2, 9), chance.uniform(4, 30)
        shares = (0.95, 2.5) if outcome == "loses" else (chance.uniform(0.2, 0.7), 1.2)
        yield Planned(
            chance.choice(spaces),
            f"run-{number}",
            chance.choice(WORKLOADS),
            outcome,
            CLEAN_UPS[number % 4],
            ends_at,
            (round(cores * shares[0], 4), round(cores, 4)),
            (round(memory * shares[1], 4), round(memory, 4)),
        )


def start(api, job):
    namespace, began = job.space.name, format_time(job.ends_at - 3600)
    job.space.create("jobs", job.name, spec=job_spec(sleeper(), managedBy="example.com/test"))
    report(api, "jobs", job, {"startTime": began})
    body = deadline_job(
        job.name,
        jobRef={"name": job.name},
        deadline=format_time(job.ends_at + (-60 if job.outcome == "late" else 600)),
        mode="Recommend" if job.outcome == "recommends" else None,
        deleteAfter="0s" if job.clean_up == "deleteAfter" else None,
    )
    body["metadata"]["annotations"] = {WORKLOAD_ANNOTATION: job.workload}
    api.call("POST", "deadlinejobs", namespace, json=body)
    hours, ledger = [(*each, each[0]) for each in (job.cores, job.memory)], {}
    if job.outcome == "recommends":
        hours = [(written, written, paced) for paced, written in (job.cores, job.memory)]
        ledger = {"delayIfPaced": 60}
    if job.outcome != "unmeasured":
        report(api, "deadlinejobs", job, {"ledger": ledger | {"gain": gain(*hours)}})


def end(api, job):
    at, fails = format_time(job.ends_at), job.outcome == "fails"
    kinds = ("FailureTarget", "Failed") if fails else ("SuccessCriteriaMet", "Complete")
    conditions = [{"type": each, "status": "True", "lastTransitionTime": at} for each in kinds]
    status = {"failed": 1} if fails else {"succeeded": 1, "completionTime": at}
    report(api, "jobs", job, status | {"conditions": conditions})


def report(api, plural, job, status):
    place = plural, job.space.name, f"{job.name}/status"
    api.call("PATCH", *place, json={"status": status}, headers=MERGE)


def own_sum(jobs):
    total = Counter()
    for job in jobs:
        total.update(runs=1, failed=int(job.outcome == "fails"))
        total["met"] += job.outcome not in ("fails", "late")
        cores, gib = job.cores[1] - job.cores[0], job.memory[1] - job.memory[0]
        if job.outcome == "fails":
            cores, gib = min(cores, 0), min(gib, 0)
        money = cores * CORE_HOUR + gib * GIB_HOUR
        if job.outcome == "recommends":
            total["forecast"] += money
        elif job.outcome != "unmeasured":
            total.update(cores=cores, gib=gib, money=money)
    names = "runs", "met", "failed", "cores", "gib", "money", "forecast"
    return {name: total[name] for name in names}


def printed_sum(row):
    saved, forecast = row["saved"] or {}, row["forecast"] or {}
    return {
        "runs": row["runs"],
        "met": row["deadlinesMet"],
        "failed": row["failed"],
        "cores": saved.get("coreHoursFreed", 0),
        "gib": saved.get("gibHoursFreed", 0),
        "money": saved.get("money", {}).get("EUR", 0),
        "forecast": forecast.get("money", {}).get("EUR", 0),
    }


def assert_same(rows, jobs, row_key, job_key):
    groups = defaultdict(list)
    for job in jobs:
        groups[job_key(job)].append(job)
    printed = {row_key(row): printed_sum(row) for row in rows if row["runs"]}
    assert printed == {key: pytest.approx(own_sum(each), abs=1e-6) for key, each in groups.items()}


def assert_printed(cluster, space, window, jobs):
    command = [sys.executable, "-m", "kubepace", "savings", "-n", space.name, "-o", "json"]
    command += [f"--{name}={date}" for name, date in window.items()]
    printed = json.loads(subprocess.check_output(command, env=cluster.env))
    assert printed_sum(printed["total"]) == pytest.approx(own_sum(jobs), abs=1e-6)
    assert_same(printed["workloads"], jobs, lambda row: row["workload"], lambda job: job.workload)
    assert_same(
        printed["days"], jobs, lambda row: row["date"], lambda j: format_time(j.ends_at)[:10]
    )


def assert_on_page(url, window, jobs):
    def figures():
        page = requests.get(url, window, timeout=30).text
        found = dict(re.findall(r'<data id="([\w-]+)" value="([^"]+)"', page))
        return float(found.get("total-runs", 0)) == len(jobs) and found

    shown, expected = wait_for(figures, "the page's totals", every=1), own_sum(jobs)
    ids = {"met": "total-met", "cores": "total-core-hours", "gib": "total-gib-hours"}
    ids |= {"money": "total-money-EUR", "forecast": "forecast-money-EUR"}
    for name, each in ids.items():
        assert float(shown[each]) == pytest.approx(expected[name], abs=1e-6), name


class Faults:
    """The proxy's part: it plays the users who delete their jobs, and causes each fault once."""

    def __init__(self, api, jobs):
        self._real, self._lock = api_server(api), threading.Lock()
        self._deleted_by_user = {job.name: job for job in jobs if job.clean_up == "by its user"}
        self.operator, self.due = None, []

    def __call__(self, request):
        if request.method == "GET":
            return None
        is_report = "/savingsreports" in request.path
        is_end = request.path.endswith("/status") and b'"finishedAt"' in request.body
        if is_report and self._strikes("kill before a report is written"):
            return Answer(status=500)
        answer = self._real(request)
        answer.body = b"".join(answer.chunks())
        job = self._deleted_by_user.get(request.path.split("/")[-2])
        if answer.status >= 300:
            return answer
        if is_end and job:
            job.space.api.request("DELETE", "deadlinejobs", job.space.name, job.name)
        lost = (
            (is_report and self._strikes("lose a report's answer"))
            or (is_report and self._strikes("kill once a report is written"))
            or (is_end and job and self._strikes("kill as a user deletes an ended job"))
            or (request.method == "DELETE" and self._strikes("kill during a clean-up"))
        )
        return Answer(status=500) if lost else answer

    def _strikes(self, fault):
        with self._lock:
            if self.due[:1] != [fault]:
                return False
            if fault.startswith("kill"):
                self.operator.kill()
            return bool(self.due.pop(0))


FAULTS_BY_DAY = (
    ["kill once a report is written"],
    ["lose a report's answer"] * 3,
    ["kill as a user deletes an ended job"],
    ["lose a report's answer", "kill before a report is written"],
    [],
    ["kill during a clean-up"],
    ["kill once a report is written"],
)


def test_the_command_the_page_and_an_independent_sum_agree(cluster, api, tmp_path):
    with ExitStack() as cleanup:
        spaces, now, port = [Space(api) for _ in range(3)], int(time.time()), free_port()
        for space in spaces:
            cleanup.callback(space.remove)
        jobs = list(plan_week(spaces, now))
        for job in jobs:
            start(api, job)
        faults = Faults(api, jobs)
        proxy = cleanup.enter_context(api_proxy(api, tmp_path, faults))
        settings = {
            "namespaces": [space.name for space in spaces],
            "prices": {"coreHour": CORE_HOUR, "gibHour": GIB_HOUR, "currency": "EUR"},
            "statusPage": {"port": port},
        }
        operator = faults.operator = Operator(cluster, tmp_path, settings=settings, env=proxy.env)
        cleanup.callback(operator.start().stop)

        def wait(probe, what):
            return wait_for(probe, what, PATIENCE, lambda: operator.log[-4000:], every=1)

        def is_settled(ended):
            if operator.process.poll() is not None:
                operator.start()
            left = {j["metadata"]["name"]: j for s in spaces for j in s.items("deadlinejobs")}
            return not faults.due and all(
                "finishedAt" in left[job.name].get("status", {}) and job.clean_up == "kept"
                for job in ended
                if job.name in left
            )

        for day, due in enumerate(FAULTS_BY_DAY):
            faults.due, todays = list(due), jobs[day * JOBS_A_DAY : (day + 1) * JOBS_A_DAY]
            for job in todays:
                end(api, job)
            wait(lambda todays=todays: is_settled(todays), f"the end of day {day}")
        assert operator.log.count("Serving") == 6

        window = {"since": format_time(now - 6 * DAY)[:10], "until": format_time(now)[:10]}
        for space in spaces:
            assert_printed(cluster, space, window, [job for job in jobs if job.space is space])

        assert_on_page(f"http://127.0.0.1:{port}/reports/", window, jobs)
    assert own_sum(job for job in jobs if job.outcome == "loses")["money"] < 0
    assert "Traceback" not in operator.log, operator.log
