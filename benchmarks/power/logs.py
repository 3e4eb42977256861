"""The job logs of the experiment."""

import math
from dataclasses import dataclass
from pathlib import Path

from kubepace.simulate.jobs.model import MILLI, Host, Job, Size, Workload
from kubepace.trace.input_files import InputError
from kubepace.trace.reader import read_trace
from kubepace.trace.swf import SwfLog


@dataclass(frozen=True, slots=True)
class Log:
    name: str
    processors: int
    jobs: tuple[Job, ...]
    """Each is released when it was submitted, whatever it waited then, and needs no memory."""

    def half(self, which: str) -> "Log":
        middle = len(self.jobs) // 2
        if not middle:
            raise InputError(f"{self.name} has too few jobs to be halved")
        jobs = self.jobs[:middle] if which == "first" else self.jobs[middle:]
        return Log(f"{self.name}, {which} half", self.processors, jobs)

    def on_machines_of(self, cores: int) -> Workload:
        hosts = (Host(Size(cores * MILLI)),) * math.ceil(self.processors / cores)
        return Workload(self.name, self.jobs, hosts)


def read_logs(path: Path) -> list[Log]:
    files = sorted(path.glob("*.swf")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"{path} holds no file that ends in .swf")
    return [_read(file) for file in files]


def _read(path: Path) -> Log:
    log = read_trace(str(path))
    if not isinstance(log, SwfLog) or log.processors is None:
        raise InputError(f"{path} has no header such as '; MaxProcs: 128'")
    jobs = (Job(job.submitted, job.run_time, job.processors) for job in log.jobs)
    return Log(path.stem, log.processors, tuple(jobs))
