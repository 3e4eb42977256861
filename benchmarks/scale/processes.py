"""Child processes, measured by their own CPU time and resident memory."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

STOP_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Cost:
    cores: float
    mebibytes: float


class Child:
    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self._log = process, log

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-20:])
            raise RuntimeError(f"{self._log.stem} stopped. Its log ends:\n{tail}")

    async def ready(self, sign: str = "ready\n") -> None:
        while sign not in self._log.read_text():
            self.check_alive()
            await asyncio.sleep(0.2)

    async def cost_over(self, seconds: float) -> Cost:
        began, before = time.monotonic(), self.cpu_seconds()
        await asyncio.sleep(seconds)
        cores = (self.cpu_seconds() - before) / (time.monotonic() - began)
        return Cost(cores, self.mebibytes())

    def mebibytes(self) -> float:
        return self._mebibytes("VmRSS")

    def peak_mebibytes(self) -> float:
        return self._mebibytes("VmHWM")

    def cpu_seconds(self) -> float:
        self.check_alive()
        # What clock_getcpuclockid gives on Linux. /proc counts only hundredths of a second.
        return time.clock_gettime(~self._process.pid << 3 | 2)

    def _mebibytes(self, field: str) -> float:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024


@contextmanager
def child(folder: Path, env: Mapping[str, str], module: str, *args: object) -> Iterator[Child]:
    log = folder / f"{module}.log"
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", sys.executable, "-m", module, *map(str, args)],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    try:
        yield Child(process, log)
    finally:
        # Asked first, so that the operator gives up its Lease.
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(STOP_SECONDS)
        process.kill()
        process.wait()
