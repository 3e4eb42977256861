"""Plays a program's output to the reader as the controller would see it."""

from kubepace.common.samples import Usage
from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import LogLine
from kubepace.deadlinejob.progress.reader import LogRule, read_log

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
    state, history = ReaderState(), {}
    for now in range(first_poll, int(until or lines[-1].at - START) + 5, 5):
        tail = [line for line in lines if line.at <= START + now][-200:]
        state = history[now] = read_log(state, tail, rule or LogRule(), samples(now, cpu))
    return history


def last(history):
    return history[max(history)]


def trusted(history):
    return {now: state.progress.fraction for now, state in history.items() if state.progress}


def bar(done, total, description="", postfix=""):
    return f"{description}{done / total:4.0%}|███   | {done}/{total} [00:05<00:10, 2it/s{postfix}]"
