"""Plays a program's output to the reader as the controller would see it."""

from kubepace.policy.progress import LogLine, LogRule, Memory, read_log
from kubepace.policy.readings import Usage

START = 1_800_000_000.0


def one_core(seconds):
    return seconds


def samples(now, cpu=one_core):
    """The first comes after 25 s, the others every 15 s, and each is 2 s old when it arrives."""
    times = list(range(23, int(now) - 1, 15))[-4:]
    return [Usage(START, 0.0), *(Usage(START + at, cpu(at)) for at in times)]


def every(step, texts, after=0.0):
    return [LogLine(START + after + step * n, text) for n, text in enumerate(texts, 1)]


def play(lines, rule=None, cpu=one_core, until=None, first_poll=5):
    """The memory after each poll, by the seconds since the container's start."""
    memory, history = Memory(), {}
    for now in range(first_poll, int(until or lines[-1].at - START) + 5, 5):
        tail = [line for line in lines if line.at <= START + now][-200:]
        memory = history[now] = read_log(memory, tail, rule or LogRule(), samples(now, cpu))
    return history


def last(history):
    return history[max(history)]


def trusted(history):
    return {now: memory.progress.fraction for now, memory in history.items() if memory.progress}


def bar(done, total, description="", postfix=""):
    return f"{description}{done / total:4.0%}|███   | {done}/{total} [00:05<00:10, 2it/s{postfix}]"
