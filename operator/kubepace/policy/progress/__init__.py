"""Reads a run's progress from its log or from a polled number, and decides whether to trust it.

A wrong trust shrinks a job and makes it late, while a slow trust only costs CPU. Wherever a
report can be read in two ways, the reading with less progress is taken.
"""

from kubepace.policy.progress.environment import VISIBLE_PROGRESS_ENV
from kubepace.policy.progress.log_lines import LogLine, parse_log
from kubepace.policy.progress.memory import Memory
from kubepace.policy.progress.reader import read_log, read_value
from kubepace.policy.progress.replies import parse_fraction
from kubepace.policy.progress.rule import LogRule, check_rule

__all__ = [
    "VISIBLE_PROGRESS_ENV",
    "LogLine",
    "LogRule",
    "Memory",
    "check_rule",
    "parse_fraction",
    "parse_log",
    "read_log",
    "read_value",
]
