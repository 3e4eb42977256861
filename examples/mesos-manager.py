#!/usr/bin/env python3
"""A PowerPool's manager for Mesos 1.9 or later and Marathon, as a `command` connection.

    mesos-manager.py --mesos URL --marathon URL --marks FOLDER {action} {node}

For another batch system, rewrite `machines`, `waiting`, `drain` and `resume`. Let any failure end
the program with an error, since kubepace takes an empty list for a fact.

A drain deactivates the agent, which stops its offers, leaves its tasks running and outlasts a
reboot. Mesos stores no reason for that, so a file in FOLDER marks the agent as ours. Keep FOLDER
on a volume that lasts: without its mark, an agent is left deactivated, as an administrator's is.
"""

import argparse
import base64
import fcntl
import json
import sys
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

Json = dict[str, Any]

TIMEOUT = 5.0
# By default, the master may take this long to notice a dead agent.
NOTICE_SECONDS = 90.0
# A deactivation that has timed out may still take effect for a while.
LATE_SECONDS = 60.0
# For each resource of Mesos, its name in kubepace and the size of its unit.
UNITS = {"cpus": ("cpu", 1), "mem": ("memory", 2**20), "disk": ("disk", 2**20), "gpus": ("gpu", 1)}


def amounts(*parts: Json) -> dict[str, float]:
    return {
        name: unit * sum(part.get(key, 0) for part in parts) for key, (name, unit) in UNITS.items()
    }


def alive_at(agent: Json) -> float | None:
    """Returns the latest time at which a registered agent is known to have run."""
    registered: float = agent.get("reregistered_time") or agent["registered_time"]
    if agent["active"]:
        return max(registered, time.time() - NOTICE_SECONDS)
    # A deactivated agent is never active, so only a new registration shows that it has booted.
    return registered if agent["deactivated"] else None


def demand(entry: Json) -> Json:
    """Describes an app or a pod in Marathon's queue. Only constraints on `hostname` count."""
    if spec := entry.get("app"):
        parts, constraints = [spec], spec.get("constraints", [])
    else:
        spec = entry["pod"]
        parts = [spec.get("executorResources", {}), *(c["resources"] for c in spec["containers"])]
        placement = spec.get("scheduling", {}).get("placement", {}).get("constraints", [])
        constraints = [[c["fieldName"], c["operator"], c.get("value")] for c in placement]
    rules = {rule: value for key, rule, *value in constraints if key in ("hostname", "@hostname")}
    hosts = rules.get("CLUSTER", rules.get("IS", []))
    return {
        "name": spec["id"],
        "kind": "app",
        "resources": amounts(*parts),
        "waitingSince": datetime.fromisoformat(entry["since"]).timestamp(),
        "copies": entry["count"],
        # Each instance then wakes another machine, and does not wait for the others.
        "isExclusive": "UNIQUE" in rules,
        "nodes": hosts if any(hosts) else None,
    }


class Mesos:
    """The four actions. Those that use the marks must run one at a time."""

    def __init__(self, master: str, marathon: str, marks: Path, login: Path | None) -> None:
        self.master, self.marathon, self.marks = master.rstrip("/"), marathon.rstrip("/"), marks
        self.headers = {"Accept": "application/json", "Content-Type": "application/json"}
        if login:
            secret = base64.b64encode(login.read_bytes().strip()).decode()
            self.headers["Authorization"] = f"Basic {secret}"

    def machines(self) -> list[Json]:
        state, jobs = self._state(), defaultdict(list)
        for framework in state["frameworks"]:
            for task in (*framework["tasks"], *framework["unreachable_tasks"]):
                jobs[task["slave_id"]].append(task["id"])
        found = [self._registered(agent, jobs[agent["id"]]) for agent in state["slaves"]]
        # The master stops listing an agent that is off, so its mark stands in for it.
        listed = {agent["hostname"] for agent in state["slaves"]}
        recovering = {agent["id"] for agent in state["recovered_slaves"]}
        for path in sorted(self.marks.glob("*.json")):
            if (agent := json.loads(path.read_bytes()))["hostname"] not in listed:
                why = "a new master has yet to learn its tasks"
                found.append(
                    self._described(agent, jobs[agent["id"]])
                    | {"aliveAt": None, "isDrained": True}
                    | {"staysOn": why if agent["id"] in recovering else None}
                )
        return found

    def waiting(self) -> list[Json]:
        _, reply = self._get(f"{self.marathon}/v2/queue")
        # An app that backs off after a failure would not start on a new machine either.
        due = [each for each in reply["queue"] if not each["delay"]["timeLeftSeconds"]]
        work = [demand(each) for each in due if each["count"] > 0]
        return sorted(work, key=lambda each: each["waitingSince"])

    def drain(self, node: str) -> None:
        agent = self._agent(node)
        if agent is None:
            sys.exit(f"Mesos has no agent on {node}")
        if agent["deactivated"] and not self._is_ours(agent):
            sys.exit(f"an administrator has deactivated {node}")
        # The mark comes first, so that a crash leaves no agent deactivated without one.
        draft = self.marks / "draft"
        draft.write_text(json.dumps(agent))
        draft.replace(self._mark(node))
        self._post("deactivate_agent", agent["id"])

    def resume(self, node: str) -> None:
        agent, mark = self._agent(node), self._mark(node)
        if mark.exists() and (agent is None or self._is_ours(agent)):
            try:
                self._post("reactivate_agent", json.loads(mark.read_bytes())["id"])
            except HTTPError as error:
                # An agent that is off is reactivated with a 409, and a forgotten one gets a 400.
                if agent or error.code not in (400, 409):
                    raise
        mark.unlink(missing_ok=True)

    def _registered(self, agent: Json, jobs: list[str]) -> Json:
        is_ours, mark = self._is_ours(agent), self._mark(agent["hostname"])
        if not is_ours and mark.exists() and mark.stat().st_mtime < time.time() - LATE_SECONDS:
            # Somebody has taken the agent over, or it has come back with a new ID.
            mark.unlink()
        used = amounts(agent["used_resources"])
        if any(used.values()) and not jobs:
            jobs = ["(an executor, or a task that this login may not see)"]
        why = "an administrator has deactivated it" if agent["deactivated"] else None
        return self._described(agent, jobs) | {
            "used": used,
            "aliveAt": alive_at(agent),
            "isDrained": is_ours,
            "outOfService": None if is_ours else why,
        }

    def _described(self, agent: Json, jobs: list[str]) -> Json:
        return {
            "name": agent["hostname"],
            "resources": amounts(agent["resources"]),
            "labels": {name: str(value) for name, value in agent["attributes"].items()},
            "jobs": jobs,
        }

    def _is_ours(self, agent: Json) -> bool:
        mark = self._mark(agent["hostname"])
        is_marked = mark.exists() and json.loads(mark.read_bytes())["id"] == agent["id"]
        # Only DRAIN_AGENT leaves a `drain_info`. It kills tasks, so this program never sends it.
        return is_marked and agent["deactivated"] and "drain_info" not in agent

    def _mark(self, node: str) -> Path:
        return self.marks / f"{quote(node, safe='')}.json"

    def _agent(self, node: str) -> Json | None:
        return next((each for each in self._state()["slaves"] if each["hostname"] == node), None)

    def _state(self) -> Json:
        url, state = self._get(f"{self.master}/state")
        # Another master redirects to the leader, and urllib follows that only for a GET.
        self.master = url.removesuffix("/state")
        return state

    def _get(self, url: str) -> tuple[str, Json]:
        with urlopen(Request(url, headers=self.headers), timeout=TIMEOUT) as reply:
            return reply.url, json.load(reply)

    def _post(self, call: str, agent_id: str) -> None:
        body = json.dumps({"type": call.upper(), call: {"agent_id": {"value": agent_id}}})
        request = Request(f"{self.master}/api/v1", body.encode(), self.headers)
        urlopen(request, timeout=TIMEOUT).close()


def main() -> None:
    parser = argparse.ArgumentParser(description="A PowerPool's manager for Mesos and Marathon.")
    parser.add_argument("--mesos", required=True, help="the URL of any master")
    parser.add_argument("--marathon", required=True, help="the URL of Marathon")
    parser.add_argument("--marks", required=True, type=Path, help="a folder that lasts")
    parser.add_argument("--login", type=Path, help="a file with user:password for both servers")
    parser.add_argument("action", choices=["machines", "waiting", "drain", "resume"])
    parser.add_argument("node", nargs="?", default="")
    given = parser.parse_args()
    mesos = Mesos(given.mesos, given.marathon, given.marks, given.login)
    with (given.marks / "lock").open("w") as lock:
        if given.action != "waiting":
            fcntl.flock(lock, fcntl.LOCK_EX)
        if given.action in ("drain", "resume"):
            getattr(mesos, given.action)(given.node)
        else:
            print(json.dumps(getattr(mesos, given.action)()))


if __name__ == "__main__":
    main()
