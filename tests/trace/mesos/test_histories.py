"""Random histories, written as each version logs them, are read back as they were."""

import gzip
from datetime import datetime, timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trace.mesos.rendering import (
    DATED_WRAPPERS,
    VERSIONS,
    WRAPPERS,
    Mesos,
    glog,
    header,
    traced,
)

STARTS = ["2015-12-31T23:59:58", "2016-02-28T23:59:58", "2017-02-28T23:59:58", "2019-07-04"]
IDS = ["1", "2", "web.1", "ct:15:0:my job:", "naïve (2) 'x'", "a of framework b", "x from y"]
PAUSES = [1e-6, 1e-3, 0.5, 1, 60, 3 * 86400]
ENDINGS = {
    (0, 14): ["FINISHED", "FAILED", "KILLED", "LOST"],
    (0, 21): ["ERROR"],
    (1, 1): ["DROPPED", "GONE", "GONE_BY_OPERATOR"],
}


class History:
    """Keeps the lines of a log, and the trace that they should give."""

    def __init__(self, mesos, chance):
        self.mesos, self.chance = mesos, chance
        self.now = datetime.fromisoformat(chance.choice(STARTS))
        self.lines, self.tasks, self.stays = [], [], []
        self.live, self.present = {}, {}

    def say(self, *messages):
        """Returns the time of the first."""
        for message in messages:
            self.now += timedelta(microseconds=1)
            self.lines.append((self.now, message))
        return self.lines[-len(messages)][0].isoformat(timespec="microseconds")

    def step(self):
        self.now += timedelta(seconds=self.chance.choice(PAUSES))
        self.chance.choice([self.launch, self.advance, self.advance, self.move_agent])()

    def launch(self):
        mesos, chance = self.mesos, self.chance
        framework, agent = chance.randrange(2), chance.randrange(3)
        free = [name for name in IDS if (name, framework) not in self.live]
        names = chance.sample(free, min(len(free), chance.randint(1, 1 + 2 * mesos.since(1, 1))))
        sizes = [(chance.randint(1, 64) / 8, chance.choice([32, 345.6])) for _ in names]
        if not names:
            return
        for name, size in zip(names, sizes, strict=True):
            self.say(mesos.adding(name, *size, framework, agent))
        subject = names[0] if len(names) == 1 else f"group {{ {', '.join(names)} }}"
        time = self.say(
            mesos.launch(subject, *map(sum, zip(*sizes, strict=True)), framework, agent)
        )
        for name, (cpus, mem) in zip(names, sizes, strict=True):
            task = {"task_id": name, "framework_id": mesos.framework(framework), "cpus": cpus}
            task |= {"mem": mem, "time_submitted": time, "slave_id": mesos.agent_id(agent)}
            self.tasks.append(task)
            self.live[name, framework] = task, agent

    def advance(self):
        if not self.live:
            return self.launch()
        name, framework = key = self.chance.choice(list(self.live))
        task, agent = self.live[key]
        if self.chance.random() < (0.3 if "time_started" in task else 0.9):
            return task.setdefault("time_started", self.report(name, "RUNNING", framework, agent))
        return self.end(name, framework, *self.live.pop(key))

    def report(self, name, state, framework, agent):
        mesos = self.mesos
        time = self.say(mesos.update(name, state, framework, agent))
        if mesos.since(0, 21):
            self.say(mesos.forwarding(name, state, framework))
            self.say(mesos.updating(name, state, state, framework))
        return time

    def end(self, name, framework, task, agent):
        mesos, chance = self.mesos, self.chance
        state = chance.choice(
            [s for v, states in ENDINGS.items() if mesos.since(*v) for s in states]
        )
        teller = chance.choice(["agent", "master"])
        if teller == "agent":
            time = self.report(name, state, framework, agent)
            self.report(name, state, framework, agent)  # a retry
        elif mesos.since(0, 21):
            time = self.say(mesos.updating(name, state, "RUNNING", framework))
            self.say(mesos.updating(name, state, "KILLED", framework))  # a teardown
        else:
            time = self.say(mesos.sending(name, state, framework))
        self.say(mesos.removing(name, task["cpus"], task["mem"], framework, agent))
        task |= {"time_ended": time, "terminated": f"TASK_{state}"}

    def move_agent(self):
        mesos, agent = self.mesos, self.chance.randrange(3)
        if agent not in self.present:
            stay = {"slave_id": mesos.agent_id(agent), "cpus": 8, "mem": 1024}
            stay |= {"hostname": f"n{agent}", "time_started": self.say(*mesos.join(agent))}
            self.present[agent] = stay
            self.stays.append(stay)
        elif self.chance.random() < 0.5:
            leaving = mesos.leave(agent, is_lost=self.chance.random() < 0.5)
            self.present.pop(agent)["time_ended"] = self.say(*leaving)
        else:  # a failover
            for (name, framework), (task, where) in self.live.items():
                if where == agent:
                    self.say(mesos.adding(name, task["cpus"], task["mem"], framework, agent))
            self.say(*mesos.join(agent, verb="Re-registered"))


def rotated(lines, wrapper, has_headers, chance):
    """Shuffled files that overlap, with neighbouring lines swapped."""
    cuts = sorted({0, len(lines), *(chance.randrange(len(lines)) for _ in range(3))})
    files = []
    for start, end in pairwise(cuts):
        part = lines[max(0, start - chance.randrange(3)) : end]
        text = header(part[0][0]) if has_headers else ""
        at = chance.randrange(len(part))
        if part[at : at + 2][-1][0] - part[at][0] <= timedelta(seconds=2):
            part[at : at + 2] = reversed(part[at : at + 2])
        text += "".join(f"{WRAPPERS[wrapper](time, glog(time, line))}\n" for time, line in part)
        files.append(chance.choice([bytes, gzip.compress])(text.encode()))
    chance.shuffle(files)
    return files


def in_order(entries):
    keys = "time_submitted", "time_started", "task_id"
    return sorted(entries, key=lambda entry: [entry.get(key, "") for key in keys])


@pytest.mark.parametrize("version", VERSIONS, ids=lambda version: "{}.{}".format(*version))
@settings(max_examples=10)
@given(chance=st.randoms(use_true_random=True), steps=st.integers(1, 80))
def test_a_history_is_read_back(tmp_path_factory, version, chance, steps):
    history = History(Mesos(version), chance)
    for _ in range(steps):
        history.step()
    wrapper = chance.choice(list(WRAPPERS))
    has_headers = wrapper == "bare" and chance.random() < 0.5
    year = None if has_headers or wrapper in DATED_WRAPPERS else history.lines[0][0].year
    files = rotated(history.lines, wrapper, has_headers, chance)

    trace, summary = traced(tmp_path_factory.mktemp("log"), *files, year=year)

    whole = [task for task in history.tasks if {"time_started", "time_ended"} <= task.keys()]
    rest = [task for task in history.tasks if task not in whole]
    assert summary.not_understood == 0
    assert in_order(trace["tasks"]) == in_order(whole)
    assert in_order(trace["incomplete_tasks"]) == in_order(rest)
    assert in_order(trace["slaves"]) == in_order(history.stays)
