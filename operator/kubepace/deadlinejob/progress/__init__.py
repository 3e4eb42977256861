"""Reads a run's progress from its log or from a polled number, and decides whether to trust it.

A wrong trust shrinks a job and makes it late, while a slow trust only costs CPU. Wherever a
report can be read in two ways, the reading with less progress is taken.
"""

from kubepace.deadlinejob.progress.candidates import ReaderState
from kubepace.deadlinejob.progress.log_lines import VISIBLE_PROGRESS_ENV, LogLine, parse_log
from kubepace.deadlinejob.progress.reader import read_log, read_value
from kubepace.deadlinejob.progress.replies import parse_fraction
from kubepace.deadlinejob.progress.rule import LogRule, check_rule

__all__ = [
    "VISIBLE_PROGRESS_ENV",
    "LogLine",
    "LogRule",
    "ReaderState",
    "check_rule",
    "parse_fraction",
    "parse_log",
    "read_log",
    "read_value",
]
