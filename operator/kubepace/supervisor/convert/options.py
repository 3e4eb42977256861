"""The choices that a job file does not make."""

import re
from dataclasses import dataclass
from typing import Literal

from kubepace.api.deadlinejob.spec import SUPERVISOR_CPU_MAX, SUPERVISOR_CPU_MIN
from kubepace.api.units import MAX_CORES, format_cpu, parse_cpu
from kubepace.supervisor.convert.fields import ConversionError, quoted

DNS_LABEL = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"(?=[^/]{{1,253}}(/|$)){DNS_LABEL}(\.{DNS_LABEL})*"


@dataclass(frozen=True)
class Options:
    to: Literal["mesos", "kubernetes"] = "mesos"
    connection: str | None = None
    namespace: str | None = None
    cpu_min: float = SUPERVISOR_CPU_MIN
    cpu_max: float = SUPERVISOR_CPU_MAX
    policy: Literal["Predictive", "Step"] = "Predictive"
    checkpoints: bool = False

    def __post_init__(self) -> None:
        for flag, name, pattern in (
            ("--connection", self.connection, DNS_NAME),
            ("--namespace", self.namespace, DNS_LABEL),
        ):
            if name is not None and not re.fullmatch(pattern, name):
                problem = f"{quoted(name)} is not a name of lower-case letters, digits and hyphens"
                raise ConversionError(flag, problem)
        if self.cpu_min > self.cpu_max:
            raise ConversionError(
                "--cpu-min", f"must not be above --cpu-max, which is {format_cpu(self.cpu_max)}"
            )
        if self.to == "kubernetes" and (self.connection or self.checkpoints):
            flag = "--connection" if self.connection else "--checkpoints"
            raise ConversionError(flag, "has no meaning with --to kubernetes")


def cpu_bounds(least: str | None, most: str | None) -> tuple[float, float]:
    cpu_max = SUPERVISOR_CPU_MAX if most is None else _cores("--cpu-max", most)
    return min(SUPERVISOR_CPU_MIN, cpu_max) if least is None else _cores(
        "--cpu-min", least
    ), cpu_max


def _cores(flag: str, text: str) -> float:
    try:
        cores = parse_cpu(text)
    except ValueError:
        cores = 0
    if not 0 < cores <= MAX_CORES:
        wanted = f"an amount of CPU from 1m to {MAX_CORES}, such as 1.5 or 1500m"
        raise ConversionError(flag, f"must be {wanted}, not {quoted(text)}")
    return cores
