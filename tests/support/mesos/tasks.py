"""Agents, and the real processes that frameworks launch on them."""

import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

KEEPER = Path(__file__).with_name("keeper.py")
DEFAULT_GRACE = 3.0


def iso(seconds):
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(eq=False)
class Task:
    id: str
    name: str
    """The Chronos job's name, or the Marathon app's id."""
    framework: str
    cpus: float
    mem: float
    agent: "Agent" = field(repr=False)
    grace: float = DEFAULT_GRACE
    version: str = ""
    state: str = "TASK_STAGING"
    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    throttled_seconds: float = 0.0
    resident_bytes: int = 0
    is_healthy: bool | None = None
    is_ready: bool | None = None
    """What the app's checks find, which the test decides. None before their first result."""
    exit_code: str | None = None
    killed: bool = False
    history: list = field(default_factory=list, repr=False)
    keeper: subprocess.Popen | None = field(default=None, repr=False)

    @property
    def cpu_seconds(self):
        return self.user_seconds + self.system_seconds

    @property
    def host(self):
        return self.agent.hostname

    @property
    def alive(self):
        return self.ended_at is None

    def kill(self):
        """SIGTERM now, and SIGKILL when the grace period is over."""
        if self.alive and not self.killed:
            self.killed = True
            with suppress(OSError, ValueError):
                self.keeper.stdin.write(f"{self.grace}\n".encode())


@dataclass(eq=False)
class Agent:
    id: str
    cpus: float
    mem: float = 16384.0
    hostname: str = "127.0.0.1"
    tasks: list = field(default_factory=list)
    is_connected: bool = True
    is_reachable: bool = True
    """The master lists a dead agent until it has missed its pings, and then only keeps its ID."""
    is_deactivated: bool = False
    drain_info: dict | None = None
    registered_at: float = field(default_factory=time.time)
    reregistered_at: float | None = None

    @property
    def is_active(self):
        return self.is_connected and self.is_reachable and not self.is_deactivated

    def boot(self, new_id=None):
        """An agent keeps its ID, and so its deactivation, unless it has lost its work folder."""
        if new_id:
            self.id, self.is_deactivated, self.drain_info = new_id, False, None
        if new_id or not self.is_reachable:
            self.registered_at = time.time()
        self.reregistered_at = None if new_id else time.time()
        self.is_connected = self.is_reachable = True

    def used(self, resource):
        return round(sum(getattr(task, resource) for task in self.tasks if task.alive), 3)

    def lacks(self, cpus, mem):
        """The first resource of which too little is free, if any."""
        for resource, wanted in (("cpus", cpus), ("mem", mem)):
            if round(self.used(resource) + wanted, 3) > getattr(self, resource):
                return resource
        return None


class Pool:
    """The agents of one site. Its lock guards the state of the whole site."""

    def __init__(self, agents, folder):
        self.killed_as_before_1_5 = set()
        """Names whose tasks show as finished if they exit with 0 when they are killed."""
        self.agents, self.folder = agents, folder
        self.lock = threading.RLock()
        self.tasks, self.followers = [], []
        self.closed = False

    @property
    def offered(self):
        return [agent for agent in self.agents if agent.is_active]

    def offer(self, cpus, mem):
        fitting = (agent for agent in self.offered if not agent.lacks(cpus, mem))
        return None if self.closed else next(fitting, None)

    def live(self, framework, name):
        return [t for t in self.tasks if t.alive and (t.framework, t.name) == (framework, name)]

    def launch(self, task, command, env, on_change):
        sandbox = self.folder / str(len(self.tasks))
        sandbox.mkdir()
        task.cpus = round(task.cpus, 3)
        given = {"PATH": os.environ["PATH"], "MESOS_SANDBOX": str(sandbox), **env}
        task.keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", KEEPER, str(task.cpus), command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd=sandbox,
            env=given,
            start_new_session=True,  # Ctrl-C must not end it before it has ended its task.
        )
        self.tasks.append(task)
        task.agent.tasks.append(task)
        follower = threading.Thread(target=self._follow, args=(task, on_change), daemon=True)
        self.followers.append(follower)
        follower.start()

    def _follow(self, task, on_change):
        def enter(state):
            task.state = state
            task.history.append((state, time.time()))
            if state != "TASK_RUNNING":
                task.ended_at = time.time()
            on_change(task)

        with task.keeper:
            for line in task.keeper.stdout:
                user, system, throttled, resident, *ending = line.decode().split()
                with self.lock:
                    task.user_seconds, task.system_seconds = float(user), float(system)
                    task.throttled_seconds, task.resident_bytes = float(throttled), int(resident)
                    task.exit_code = ending[0] if ending else None
                    if task.state == "TASK_STAGING":
                        enter("TASK_RUNNING")
        outcome = {"0": "TASK_FINISHED", None: "TASK_LOST"}.get(task.exit_code, "TASK_FAILED")
        with self.lock:
            looks_finished = (
                task.name.strip("/") in self.killed_as_before_1_5 and task.exit_code == "0"
            )
            enter("TASK_KILLED" if task.killed and not looks_finished else outcome)

    def close(self):
        with self.lock:
            self.closed = True
            for task in self.tasks:
                task.killed = task.killed or task.alive
                task.keeper.stdin.close()
        for follower in self.followers:
            follower.join(10)
