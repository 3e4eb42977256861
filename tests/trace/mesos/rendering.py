"""Writes events as each version of Mesos logs them, and as other programs wrap them."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from kubepace.trace.mesos.convert import trace_logs

VERSIONS = [(0, minor) for minor in range(14, 29)] + [(1, minor) for minor in range(12)]
UUID = "9f9f9f9f-1111-4222-8333-444455556666"
NOON = datetime.fromisoformat("2017-03-04T12:00:00")


@dataclass(frozen=True)
class Mesos:
    version: tuple[int, int] = (1, 11)

    def since(self, *version):
        return self.version >= version

    def framework(self, number=0):
        master = UUID if self.since(0, 25) else "20140304-090000-16777343-5050-77"
        return f"{master}-{number:04}"

    def agent_id(self, number=0):
        return f"{self.framework()[:-5]}-{'S' if self.since(0, 21) else ''}{number}"

    def agent(self, number=0):
        pid = f" at slave(1)@192.0.2.{number}:5051" if self.since(0, 19) else ""
        return f"{self.noun} {self.agent_id(number)}{pid} (n{number})"

    @property
    def noun(self):
        return "agent" if self.since(1, 0) else "slave"

    def resources(self, cpus, mem, as_json=False):
        """The CPU is split between two roles."""
        amounts = [("cpus", "*", cpus / 4), ("cpus", "web", cpus * 3 / 4), ("mem", "web", mem)]
        if as_json or self.version == (1, 4):
            listed = [
                {"name": name, "role": role, "scalar": {"value": value}, "type": "SCALAR"}
                for name, role, value in amounts
            ]
            ports = {"name": "ports", "ranges": {"range": [{"begin": 1, "end": 2}]}}
            return json.dumps([*listed, ports], separators=(",", ":"))
        parts = [f"{name}{self._role(role)}:{value}" for name, role, value in amounts]
        return "; ".join([*parts, f"disk{self._role('*')}:9", "ports(*):[31000-31001, 4-5]"])

    def _role(self, role):
        if self.since(1, 4):
            reserved = "" if role == "*" else f"(reservations: [(DYNAMIC,{role},ops,{{k: v}})])"
            return f"(allocated: web){reserved}"
        principal = ", ops" if role != "*" and self.since(0, 23) else ""
        return f"({role}{principal}){'(allocated: web)' if self.since(1, 2) else ''}"

    def adding(self, task, cpus=1, mem=32, framework=0, agent=0):
        owner = f" of framework {self.framework(framework)}" if self.since(1, 8) else ""
        size = self.resources(cpus, mem)
        return f"Adding task {task}{owner} with resources {size} on {self.agent(agent)}"

    def launch(self, task, cpus=1, mem=32, framework=0, agent=0):
        owner = self.framework(framework)
        if self.since(0, 21):
            owner += " (Spark (with resources) on agent x) at scheduler-1@192.0.2.1:4000"
        size = self.resources(cpus, mem, self.since(1, 4) and not task.startswith("group {"))
        where = self.agent(agent) + (" on  new executor" if self.since(1, 6) else "")
        return f"Launching task {task} of framework {owner} with resources {size} on {where}"

    def _status(self, task, state, framework):
        label = "Status UUID" if self.since(1, 5) else "UUID"
        health = " in health state healthy" if self.since(0, 20) and state == "RUNNING" else ""
        owner = self.framework(framework)
        return f"TASK_{state} ({label}: {UUID}) for task {task}{health} of framework {owner}"

    def update(self, task, state, framework=0, agent=0):
        sender = self.agent(agent) if self.since(0, 19) else f"slave(1)@192.0.2.{agent}:5051"
        return f"Status update {self._status(task, state, framework)} from {sender}"

    def forwarding(self, task, state, framework=0):
        return f"Forwarding status update {self._status(task, state, framework)}"

    def sending(self, task, state, framework=0, reason="Agent removed"):
        reason = f" '{reason}'" if self.since(0, 20) else ""
        return f"Sending status update {self._status(task, state, framework)}{reason}"

    def updating(self, task, latest, state, framework=0):
        names = f"task {task} of framework {self.framework(framework)}"
        if self.since(0, 26):
            states = f"latest state: TASK_{latest}, status update state: TASK_{state}"
            return f"Updating the state of {names} ({states})"
        lag = f" (status update state: TASK_{state})" if state != latest else ""
        return f"Updating the latest state of {names} to TASK_{latest}{lag}"

    def removing(self, task, cpus=1, mem=32, framework=0, agent=0):
        owner = f" of framework {self.framework(framework)}" if self.since(0, 21) else ""
        size = self.resources(cpus, mem)
        return f"Removing task {task} with resources {size}{owner} on {self.agent(agent)}"

    def join(self, agent=0, cpus=8, mem=1024, verb="Registered"):
        size = self.resources(cpus, mem)
        if self.since(0, 21):
            return [f"{verb} {self.agent(agent)} with {size}"]
        if self.since(0, 19):
            return [f"{verb} {self.agent(agent)}", f"Adding {self.agent(agent)} with {size}"]
        return [f"Adding slave {self.agent_id(agent)} at n{agent} with {size}"]

    def leave(self, agent=0, is_lost=False):
        name = f"{self.noun} {self.agent_id(agent)} (n{agent})"
        if is_lost and self.since(1, 1):
            return [f"{verb} {name} unreachable: timed out" for verb in ("Marking", "Marked")]
        reason = ": shut down" if self.since(0, 23) else ""
        return [f"Removing {self.agent(agent)}{reason}"] + [f"Removed {name}"] * self.since(0, 19)


def glog(time, message, source="master.cpp"):
    return f"I{time:%m%d %H:%M:%S.%f} {time.microsecond % 9999:5} {source}:42] {message}"


def _utc(time):
    """A wrapper's clock is in another zone."""
    return (time - timedelta(hours=5)).replace(tzinfo=UTC)


DATED_WRAPPERS = {
    "dcos": lambda time, line: f"{time:%Y-%m-%d %H:%M:%S}: {line}",
    "short-iso": lambda time, line: f"{time:%Y-%m-%dT%H:%M:%S}+0100 m1 mesos-master[7]: {line}",
    "journal": lambda time, line: json.dumps(
        {"__REALTIME_TIMESTAMP": f"{_utc(time).timestamp() * 1e6:.0f}", "MESSAGE": line}
    ),
    "docker": lambda time, line: json.dumps(
        {"log": f"{line}\n", "stream": "stderr", "time": f"{_utc(time):%Y-%m-%dT%H:%M:%S.%fZ}"}
    ),
    "cri": lambda time, line: f"{_utc(time):%Y-%m-%dT%H:%M:%S.%fZ} stderr F {line}",
    "year-in-line": lambda time, line: f"I{time.year}{line[1:]}",
}
WRAPPERS = {
    **DATED_WRAPPERS,
    "json-pretty": lambda time, line: json.dumps({"MESSAGE": line, "_PID": "7"}, indent="\t"),
    "bare": lambda time, line: line,
    "syslog": lambda time, line: f"{time:%b %e %H:%M:%S} m1 mesos-master[7]: {line}\r",
    "compose": lambda time, line: f"\x1b[36mmaster_1  |\x1b[0m {line}\x1b[0m",
}


def header(time):
    return f"Log file created at: {time:%Y/%m/%d %H:%M:%S}\nRunning on machine: m1\n"


def log_of(*messages, start=NOON, step=10):
    """One message every `step` seconds."""
    times = (start + timedelta(seconds=step * index) for index in range(len(messages)))
    return "".join(f"{glog(time, text)}\n" for time, text in zip(times, messages, strict=True))


def whole_task(task="t", mesos=Mesos()):
    return mesos.launch(task), mesos.update(task, "RUNNING"), mesos.update(task, "FINISHED")


def traced(folder, *contents, year=None):
    """The trace and the summary of files that hold `contents`."""
    paths = [folder / f"{number}.log" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    summary = trace_logs([str(path) for path in paths], str(folder / "trace.json"), year)
    return json.loads((folder / "trace.json").read_text()), summary
