"""The parser of a Mesos master's log messages, from version 0.14 to 1.11.

Ids and names are free text, so a message is cut at fixed words. That takes linear time, which a
pattern with several wildcards would not. One consequence is that a member of a task group whose id
contains `, ` is read as two.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

LAUNCHED, ADDED, UPDATED, REFUSED, REMOVED, JOINED, LEFT = range(7)
_OF = " of framework "
_OF_USUAL_ID = re.compile(r" of framework (?=[0-9a-f-]{8,60}-\d{4})")
_STATE = re.compile(r"TASK_[A-Z_]+(?=[ )])")
_LATEST = re.compile(r" (?:\(latest state:|to) (TASK_[A-Z_]+)(?:,|$| \()")
_HEALTH = (" in health state healthy", " in health state unhealthy")
_RESOURCE = re.compile(r"(cpus|mem)[(:\[{<]")


class Event(NamedTuple):
    """Something that happened to a task or an agent."""

    kind: int
    subject: str
    """The id of the task or, for JOINED and LEFT, of the agent."""
    framework: str | None = None
    agent: str | None = None
    detail: str | None = None
    """The task's state, or the agent's host."""
    cpus: float | None = None
    mem: float | None = None


def _read_resources(text: str) -> tuple[float, float]:
    """Return the cores and MiB of a list of resources, summed over roles, or raise ValueError."""
    return _cached_sum(text) if len(text) < 2_000 else _sum_resources(text)


def _sum_resources(text: str) -> tuple[float, float]:
    totals = {"cpus": 0.0, "mem": 0.0}
    try:
        for name, amount in _amounts(text.strip()):
            if not 0 <= amount < 1e15:
                raise ValueError(text)
            totals[name] += amount
    except (KeyError, TypeError, RecursionError) as error:
        raise ValueError(text) from error
    return round(totals["cpus"], 6), round(totals["mem"], 6)


_cached_sum = lru_cache(maxsize=256)(_sum_resources)


def _amounts(text: str) -> Iterator[tuple[str, float]]:
    if text.startswith("["):
        for resource in json.loads(text):
            if resource["name"] in ("cpus", "mem"):
                yield resource["name"], resource["scalar"]["value"]
    elif ":" in text:
        for resource in text.split(";"):
            if named := _RESOURCE.match(resource.lstrip()):
                yield named[1], float(resource.rpartition(":")[2])
    elif text not in ("", "{}"):
        raise ValueError(text)


def _cut(text: str, words: str, *, last: bool = False) -> tuple[str, str]:
    before, found, after = text.rpartition(words) if last else text.partition(words)
    if not found:
        raise ValueError(text)
    return before, after


def _task_and_rest(text: str) -> tuple[str, str]:
    if usual := _OF_USUAL_ID.search(text):
        return text[: usual.start()], text[usual.end() :]
    return _cut(text, _OF)


def _agent_id(text: str) -> str | None:
    """Return the first word, unless nothing follows it, since it may then have been cut short."""
    agent, is_whole, _ = text.partition(" ")
    return agent if is_whole else None


def _placed(text: str) -> tuple[str, str, str | None]:
    """Cut `A with resources B on agent ID ...` into A, B and the id."""
    before, rest = _cut(text, " with resources ", last=True)
    middle, agent = _cut(rest, " on agent " if " on agent " in rest else " on slave ", last=True)
    return before, middle, _agent_id(agent)


def _framework_id(text: str) -> str:
    return text.partition(" (")[0]


def _launch(text: str) -> list[Event]:
    names, resources, agent = _placed(text)
    task, framework = _task_and_rest(names)
    is_group = task.startswith("group { ") and task.endswith(" }")
    members = task[len("group { ") : -len(" }")].split(", ") if is_group else [task]
    # A group's resources are a sum. Its members' own are in other lines.
    size = _read_resources(resources) if len(members) == 1 else (None, None)
    return [Event(LAUNCHED, each, _framework_id(framework), agent, None, *size) for each in members]


def _added_or_removed(kind: int, text: str) -> list[Event]:
    task, resources, agent = _placed(text)
    resources, _, framework = resources.partition(_OF)
    size = _read_resources(resources)
    events = [Event(kind, task, _framework_id(framework) or None, agent, None, *size)]
    if kind == ADDED and _OF in task:
        # Either the id contains these words, or a framework follows it. Both readings are kept,
        # and the one that matches no launch has no effect.
        task, framework = _task_and_rest(task)
        events.append(Event(kind, task, _framework_id(framework), agent, None, *size))
    return events


def _update(text: str) -> tuple[str, str, str]:
    if not (state := _STATE.match(text)):
        raise ValueError(text)
    task, rest = _task_and_rest(_cut(text, " for task ")[1])
    if task.endswith(_HEALTH):
        task = task.rpartition(" in health state ")[0]
    return state[0], task, rest


def _from_agent(text: str) -> list[Event]:
    state, task, rest = _update(text)
    framework, sender = _cut(rest, " from ", last=True)
    # Until 0.18 the sender is an address.
    agent = _agent_id(sender[6:]) if sender.startswith(("slave ", "agent ")) else None
    return [Event(UPDATED, task, framework, agent, state)]


def _from_master(text: str) -> list[Event]:
    state, task, rest = _update(text)
    framework, _, reason = rest.partition(" '")
    is_refusal = state == "TASK_ERROR" or "duplicate ID" in reason
    return [Event(REFUSED if is_refusal else UPDATED, task, framework, None, state)]


def _latest_state(text: str) -> list[Event]:
    task, rest = _task_and_rest(text)
    if not (latest := _LATEST.search(rest)):
        raise ValueError(text)
    return [Event(UPDATED, task, rest[: latest.start()], None, latest[1])]


def _join(text: str) -> list[Event]:
    agent, rest = _cut(text, " ")
    place, has_size, resources = f"{rest} ".partition(" with ")
    host = place.split()[-1].strip("()") if place.strip() else None
    size = _read_resources(resources) if has_size else (None, None)
    return [Event(JOINED, agent, None, None, host, *size)]


def _leave(text: str) -> list[Event]:
    return [Event(LEFT, text.partition(" ")[0].strip("':"))]


def _marked(text: str) -> list[Event]:
    return _leave(text) if " unreachable" in text or " gone" in text else []


_ABOUT_AGENTS = {
    **dict.fromkeys(("Adding", "Registered", "Re-registered", "Reregistered"), _join),
    **dict.fromkeys(("Removing", "Removed"), _leave),
    **dict.fromkeys(("Marking", "Marked"), _marked),
}
# `Forwarding status update` only repeats the line before it.
READERS: dict[str, Callable[[str], list[Event]]] = {
    "Launching task ": _launch,
    "Adding task ": lambda text: _added_or_removed(ADDED, text),
    "Removing task ": lambda text: _added_or_removed(REMOVED, text),
    "Status update ": _from_agent,
    "Sending status update ": _from_master,
    "Updating the state of task ": _latest_state,
    "Updating the latest state of task ": _latest_state,
    **{
        f"{verb} {noun} ": reader
        for verb, reader in _ABOUT_AGENTS.items()
        for noun in ("slave", "agent")
    },
}
"""The parsers by a message's opening words. Each takes the rest, and may raise ValueError."""
