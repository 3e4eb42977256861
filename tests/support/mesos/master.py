"""The endpoints of a Mesos master and of its agents."""

import threading
import time

from tests.support.mesos.service import Service, reply, text

FRAMEWORK_IDS = {"chronos": "stand-in-0000", "marathon": "stand-in-0001"}
EXECUTOR_CPUS = 0.1
EXECUTOR_MEM = 32
STATISTICS_GAP = 0.5


def describe_task(task):
    return {
        "id": task.id,
        "name": f"ChronosTask:{task.name}"
        if task.framework == "chronos"
        else ".".join(reversed(task.name.strip("/").split("/"))),
        "framework_id": FRAMEWORK_IDS[task.framework],
        "executor_id": "",
        "slave_id": task.agent.id,
        "state": task.state,
        "resources": {"cpus": task.cpus, "mem": task.mem, "disk": 0.0, "gpus": 0.0},
        "statuses": [{"state": state, "timestamp": at} for state, at in task.history],
    }


class AgentServer(Service):
    def __init__(self, pool, gate, agent):
        super().__init__(pool, gate)
        self.agent = agent
        self._turn, self._next_turn = threading.Lock(), 0.0

    def routes(self):
        return [("GET", r"/monitor/statistics(?:\.json)?", self._statistics)]

    def handle(self, call):
        # An agent makes callers wait for their turn; it does not refuse them.
        with self._turn:
            time.sleep(max(0.0, self._next_turn - time.monotonic()))
            self._next_turn = time.monotonic() + STATISTICS_GAP
        return super().handle(call)

    def _statistics(self, _):
        return reply(
            [
                {
                    "executor_id": task.id,
                    "executor_name": f"Command Executor (Task: {task.id})",
                    "framework_id": FRAMEWORK_IDS[task.framework],
                    "source": task.id,
                    "statistics": {
                        "cpus_limit": round(task.cpus + EXECUTOR_CPUS, 3),
                        "cpus_user_time_secs": round(task.user_seconds, 2),
                        "cpus_system_time_secs": round(task.system_seconds, 2),
                        "cpus_throttled_time_secs": task.throttled_seconds,
                        "mem_limit_bytes": round((task.mem + EXECUTOR_MEM) * 2**20),
                        "mem_rss_bytes": task.resident_bytes,
                        "timestamp": time.time(),
                    },
                }
                for task in self.agent.tasks
                if task.state == "TASK_RUNNING"
            ]
        )


class Master(Service):
    dcos_prefix = "/mesos"

    def __init__(self, pool, gate, agent_servers):
        super().__init__(pool, gate)
        self.agent_servers = agent_servers

    def routes(self):
        return [
            ("GET", "(?:/master)?/slaves", self._slaves),
            ("GET", "(?:/master)?/tasks", self._tasks),
            ("GET", "(?:/master)?/state", self._state),
            ("POST", "(?:/master)?/api/v1", self._operator_call),
        ]

    def _operator_call(self, call):
        body = call.json()
        kind = body.get("type")
        agent_id = body.get(str(kind).lower(), {}).get("agent_id", {}).get("value")
        if kind not in ("DEACTIVATE_AGENT", "REACTIVATE_AGENT") or not agent_id:
            return text("Failed to validate master::Call", 400)
        agent = next((each for each in self.pool.agents if each.id == agent_id), None)
        if kind == "DEACTIVATE_AGENT":
            if not agent:
                return text("Unknown agent", 400)
            agent.is_deactivated = True
            return text("")
        if not (agent and agent.is_deactivated):
            return text("Agent is not deactivated", 400)
        agent.is_deactivated, agent.drain_info = False, None
        # The real master too stores the change before it misses the agent.
        return text("") if agent.is_reachable else text("Agent removed", 409)

    def agents(self):
        for server in self.agent_servers:
            agent = server.agent
            if not agent.is_reachable:
                continue
            optional = {"reregistered_time": agent.reregistered_at, "drain_info": agent.drain_info}
            total = {"cpus": agent.cpus, "mem": agent.mem, "disk": 100000.0, "gpus": 0.0}
            nothing = dict.fromkeys(total, 0.0)
            yield {
                "id": agent.id,
                "pid": f"slave(1)@{server.address}",
                "hostname": agent.hostname,
                "port": server.port,
                "attributes": {},
                "resources": total,
                "unreserved_resources": total,
                "used_resources": nothing | {name: agent.used(name) for name in ("cpus", "mem")},
                "offered_resources": nothing,
                "registered_time": agent.registered_at,
                "active": agent.is_active,
                "deactivated": agent.is_deactivated,
            } | {name: value for name, value in optional.items() if value}

    def _slaves(self, call):
        wanted = call.param("slave_id")
        found = [agent for agent in self.agents() if wanted in (None, agent["id"])]
        return reply({"slaves": found, "recovered_slaves": []})

    def _tasks(self, call):
        found = [
            describe_task(task)
            for task in self.pool.tasks
            if call.param("task_id") in (None, task.id)
            and call.param("framework_id") in (None, FRAMEWORK_IDS[task.framework])
        ]
        if call.param("order") != "asc":
            found.reverse()
        return reply(
            {"tasks": found[int(call.param("offset", 0)) :][: int(call.param("limit", 100))]}
        )

    def _state(self, _):
        def tasks(framework, *, alive):
            ours = (task for task in self.pool.tasks if task.framework == framework)
            return [describe_task(task) for task in ours if task.alive == alive]

        frameworks = [
            {
                "id": framework_id,
                "name": name,
                "active": True,
                "tasks": tasks(name, alive=True),
                "unreachable_tasks": [],
                "completed_tasks": tasks(name, alive=False),
            }
            for name, framework_id in FRAMEWORK_IDS.items()
        ]
        pid = f"master@{self.address}"
        agents = {"slaves": list(self.agents()), "recovered_slaves": []}
        return reply({"pid": pid, "leader": pid, "frameworks": frameworks} | agents)


class StandbyMaster(Service):
    """A master that does not lead. Set `leader` to None for a time without one."""

    def __init__(self, pool, gate, leader):
        super().__init__(pool, gate)
        self.leader = leader

    def routes(self):
        return [
            ("GET", "(?:/master)?/(?:slaves|tasks|state)", self._redirect),
            ("POST", "(?:/master)?/api/v1", self._redirect),
        ]

    def _redirect(self, call):
        if not self.leader:
            return text("No leader elected", 503)
        return text(
            "", 307, {"Location": f"//{self.leader.address}{self.leader.prefix}{call.target}"}
        )
