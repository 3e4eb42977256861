"""The HTTP interface of Chronos 2.5 and 3.x."""

import time
from copy import deepcopy

from tests.support.mesos.chronos_scheduler import Run, Scheduler, last_result
from tests.support.mesos.service import RefusalError, Service, reply, text


class Chronos(Service):
    dcos_prefix = "/service/chronos"

    def __init__(self, pool, gate, version, retry_delay):
        super().__init__(pool, gate)
        self.version = version
        self.scheduler = Scheduler(pool, version, retry_delay)

    def add(self, job):
        """Stores a job as its owner did some time ago, so it is visible at once."""
        with self.pool.lock:
            self.scheduler.store(job, at_once=True)

    def job(self, name):
        with self.pool.lock:
            return deepcopy(self.scheduler.jobs.get(name))

    @property
    def discarded(self):
        """The names of the jobs whose queued runs were dropped, once for each run."""
        return [run.name for run in self.scheduler.discarded]

    def routes(self):
        shared = [
            ("POST", "/iso8601", self._store),
            ("GET", "/jobs", lambda _: reply(list(self.scheduler.jobs.values()))),
            ("GET", "/jobs/search", self._search),
            ("GET", "/graph/csv", self._graph),
            ("PUT", "/job/([^/]+)", self._start),
            ("DELETE", "/job/([^/]+)", self._delete),
            ("DELETE", "/task/kill/([^/]+)", self._kill),
        ]
        if self.version == 2:
            prefix, own = "/scheduler", [("PUT", "/iso8601", self._replace)]
        else:
            prefix = "/v1/scheduler"
            own = [
                ("GET", "/jobs/summary", self._summary),
                ("GET", "/job/([^/]+)", lambda _, name: reply(self._known(name))),
            ]
        routes = [(method, f"{prefix}{path}/?", handler) for method, path, handler in shared + own]
        return [*routes, ("GET", "/ping", lambda _: text("pong\n"))]

    def _refusal(self, cause):
        if self.version == 2:
            return RefusalError(text(f"requirement failed: {cause}", 400))
        trace = (
            f"java.lang.IllegalArgumentException: requirement failed: {cause}\n"
            + "\tat scala.Predef$.require(Predef.scala:224)\n"
            + "\tat sun.reflect.NativeMethodAccessorImpl.invoke0(Native Method)\n" * 40
        )
        return RefusalError(reply({"message": trace}, 400))

    def _known(self, name):
        if name not in self.scheduler.jobs:
            raise self._refusal(f"Job '{name}' not found")
        return self.scheduler.jobs[name]

    def _store(self, call):
        try:
            self.scheduler.store(call.json())
        except ValueError as error:
            raise self._refusal(error) from error
        return text("", 204)

    def _replace(self, call):
        self._known(call.json().get("name"))
        return self._store(call)

    def _start(self, call, name):
        self._known(name)
        self.scheduler.enqueue(Run(name, time.time(), arguments=call.param("arguments", "")))
        return text("", 204)

    def _delete(self, _, name):
        self._known(name)
        self.scheduler.remove(name)
        return text("", 204)

    def _kill(self, _, name):
        self._known(name)
        self.scheduler.kill(name)
        return text("", 204)

    def _search(self, call):
        def matches(job):
            name, command = job["name"].lower(), job["command"].lower()
            anywhere = call.param("any", "").lower()
            return (
                call.param("name", "").lower() in name
                and call.param("command", "").lower() in command
                and (anywhere in name or anywhere in command)
            )

        # The real order is a hash's. Longest first is the worst: the exact name comes last.
        found = sorted(filter(matches, self.scheduler.jobs.values()), key=lambda j: -len(j["name"]))
        return reply(found[int(call.param("offset", 0)) :][: int(call.param("limit", 10))])

    def _activity(self, name):
        tasks = self.scheduler.running(name)
        if running := [task for task in tasks if task.state == "TASK_RUNNING"]:
            return "running" if self.version == 2 else f"{len(running)} running"
        # A task that is still staging shows as queued.
        return "queued" if tasks or self.scheduler.is_queued(name) else "idle"

    def _graph(self, _):
        return text(
            "".join(
                f"node,{name},{last_result(job)},{self._activity(name)}\n"
                for name, job in self.scheduler.jobs.items()
            )
        )

    def _summary(self, _):
        jobs = [
            {
                "name": name,
                "status": last_result(job),
                "state": self._activity(name),
                "schedule": job["schedule"],
                "parents": [],
                "disabled": job["disabled"],
            }
            for name, job in self.scheduler.jobs.items()
        ]
        return reply({"jobs": jobs})
