"""Run as `keeper.py CPUS COMMAND`: holds a shell command to that many cores and measures it.

It prints `user system throttled` seconds and resident bytes, and on the last line the exit code.
A line on stdin is a grace period, and asks for SIGTERM. The end of stdin kills the command, so
nothing outlives a test process that was killed. Signals do the holding because they need no root.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress

STEP = 0.04
TICKS = os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
PR_SET_CHILD_SUBREAPER = 36


class Session:
    """A shell and everything that it starts."""

    def __init__(self, command):
        # It is kept, since a Popen that is dropped would reap the shell before `reap` does.
        self._process = subprocess.Popen(
            ["env", "--default-signal=INT,TERM", "/bin/sh", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            start_new_session=True,
        )
        self.leader = self._process.pid
        self.exit_code = None
        self.user = self.system = 0.0
        self.resident = 0
        self.strangers = set()
        self.groups = {self.leader}

    def send(self, number):
        for group in self.groups:
            with suppress(ProcessLookupError):
                os.killpg(group, number)

    def reap(self):
        """Returns whether any process is left."""
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.leader:
                    self.exit_code = os.waitstatus_to_exitcode(ended[1])
            return True
        return False

    def measure(self):
        reaped = os.times()
        user, system = reaped.children_user, reaped.children_system
        pids = {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208
        self.strangers &= pids
        self.groups, self.resident = {self.leader}, 0
        # Parents come first, so a child that is reaped meanwhile is missed once, not doubled.
        for pid in sorted(pids - self.strangers):
            with suppress(OSError, IndexError), open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
                stat = file.read().rpartition(b")")[2].split()
                if int(stat[3]) != self.leader:
                    self.strangers.add(pid)
                    continue
                self.groups.add(int(stat[2]))
                user += (int(stat[11]) + int(stat[13])) / TICKS
                system += (int(stat[12]) + int(stat[14])) / TICKS
                self.resident += int(stat[21]) * PAGE
        self.user, self.system = max(self.user, user), max(self.system, system)
        return self.user + self.system


def report(*values):
    with suppress(BrokenPipeError):
        os.write(1, " ".join(map(str, values)).encode() + b"\n")


def hold(session, cpus):
    """Returns the seconds for which the session was stopped."""
    credit = used = throttled = 0.0
    before, kill_at = time.monotonic(), float("inf")
    while session.exit_code is None and before < kill_at:
        report(session.user, session.system, throttled, session.resident)
        session.send(signal.SIGSTOP if credit < 0 else signal.SIGCONT)
        if select.select([0], [], [], STEP)[0]:
            if not (grace := os.read(0, 100).split()):
                break
            kill_at = min(kill_at, time.monotonic() + float(grace[0]))
            session.send(signal.SIGTERM)
        session.reap()
        now, total = time.monotonic(), session.measure()
        throttled += now - before if credit < 0 else 0
        # As under a CPU quota, idle time cannot be saved up for long.
        credit = min(credit + cpus * (now - before) - (total - used), cpus * 0.2)
        before, used = now, total
    return throttled


def main(cpus, command):
    # Orphans become our children, which keeps their CPU time in the sum.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    session = Session(command)
    try:
        throttled = hold(session, float(cpus))
    finally:
        for _ in range(100):
            session.measure()
            session.send(signal.SIGKILL)
            if not session.reap():
                break
            time.sleep(0.01)
    session.measure()
    report(session.user, session.system, throttled, session.resident, session.exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
