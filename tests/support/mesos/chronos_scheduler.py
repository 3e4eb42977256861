"""When Chronos launches a run, and what it notes when one ends."""

import shlex
import time
from dataclasses import dataclass

from tests.support.mesos.chronos_jobs import Schedule, period_seconds, read_job
from tests.support.mesos.tasks import Task, iso

APPEARS_AFTER = 0.3
"""How long a new job stays unknown on 3.x."""


@dataclass
class Run:
    name: str
    due: float
    attempt: int = 0
    arguments: str = ""


class Scheduler:
    def __init__(self, pool, version, retry_delay):
        self.pool, self.version, self.retry_delay = pool, version, retry_delay
        self.jobs, self.schedules, self.arriving = {}, {}, {}
        self.queue, self.retries, self.discarded = [], [], []

    def store(self, body, *, at_once=False):
        is_new = str(body.get("name")) not in self.jobs
        job = read_job(body, self.version, is_new=is_new)
        schedule = Schedule.parse(job["schedule"])
        if self.version == 2:
            schedule.skip_missed(period_seconds(job["epsilon"]))
        if is_new and self.version == 3 and not at_once:
            self.arriving[job["name"]] = (time.time() + APPEARS_AFTER, job, schedule)
        else:
            self.jobs[job["name"]], self.schedules[job["name"]] = job, schedule

    def remove(self, name):
        del self.jobs[name], self.schedules[name]
        self.queue = [run for run in self.queue if run.name != name]
        self.retries = [run for run in self.retries if run.name != name]
        self.kill(name)

    def kill(self, name):
        for task in self.running(name):
            task.kill()

    def running(self, name):
        return self.pool.live("chronos", name)

    def is_queued(self, name):
        return any(run.name == name for run in self.queue)

    def enqueue(self, run):
        if not self.jobs[run.name]["disabled"] and (
            self.version == 2 or not self.is_queued(run.name)
        ):
            self.queue.append(run)

    def tick(self):
        """One round of offers."""
        now = time.time()
        for name, (visible_at, job, schedule) in list(self.arriving.items()):
            if visible_at <= now:
                self.jobs[name], self.schedules[name] = job, schedule
                del self.arriving[name]
        for name, schedule in self.schedules.items():
            if schedule.is_due() and not self.jobs[name]["disabled"]:
                self.enqueue(Run(name, schedule.start))
                if self.version == 2:
                    self._advance(name)
        for run in [run for run in self.retries if run.due <= now]:
            self.retries.remove(run)
            self.enqueue(run)
        self.queue = [run for run in self.queue if self._stays_queued(run)]

    def _advance(self, name):
        self.schedules[name].advance()
        self.jobs[name]["schedule"] = str(self.schedules[name])

    def _stays_queued(self, run):
        job = self.jobs[run.name]
        if job["disabled"] or (self.running(run.name) and not job.get("concurrent")):
            self.discarded.append(run)
            return False
        if not (agent := self.pool.offer(job["cpus"], job["mem"])):
            return True
        self._launch(run, job, agent)
        if self.version == 3:
            self._advance(run.name)
        return False

    def _launch(self, run, job, agent):
        arguments = run.arguments or " ".join(job["arguments"])
        task_id = f"ct:{int(run.due * 1000)}:{run.attempt}:{run.name}:{arguments}"
        env = {
            "mesos_task_id": task_id,
            "HOST": agent.hostname,
            "CHRONOS_JOB_NAME": run.name,
            "CHRONOS_JOB_OWNER": job["owner"],
            "CHRONOS_JOB_RUN_TIME": str(int(run.due * 1000)),
            "CHRONOS_JOB_RUN_ATTEMPT": str(run.attempt),
            "CHRONOS_RESOURCE_CPU": str(job["cpus"]),
            "CHRONOS_RESOURCE_MEM": str(job["mem"]),
            "CHRONOS_RESOURCE_DISK": str(job["disk"]),
        } | {item["name"]: str(item["value"]) for item in job["environmentVariables"]}
        if job["shell"]:
            command = f"{job['command']} {arguments}"
        else:
            command = shlex.join([job["command"], *job["arguments"]])
        task = Task(task_id, run.name, "chronos", job["cpus"], job["mem"], agent)
        self.pool.launch(task, command, env, lambda task: self._note(task, run))

    def _note(self, task, run):
        if not (job := self.jobs.get(task.name)):
            return
        if task.state == "TASK_FINISHED":
            job["successCount"] += 1
            job.update(lastSuccess=iso(time.time()), errorsSinceLastSuccess=0)
            if self.schedules[task.name].repeats == 0:
                job["disabled"] = True
        elif task.state in ("TASK_FAILED", "TASK_LOST"):
            if run.attempt < job["retries"] and last_result(job) != "failure":
                due = time.time() + self.retry_delay
                self.retries.append(Run(run.name, due, run.attempt + 1, run.arguments))
            else:
                job["errorCount"] += 1
                job["errorsSinceLastSuccess"] += 1
                # The last failure decides `disabled` anew, and so enables a disabled job.
                job.update(lastError=iso(time.time()), disabled=False)


def last_result(job):
    if not job["lastSuccess"] and not job["lastError"]:
        return "fresh"
    return "success" if job["lastSuccess"] > job["lastError"] else "failure"
