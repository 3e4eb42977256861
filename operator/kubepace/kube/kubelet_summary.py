"""The parts of a kubelet's summary that tell each container's CPU time and memory.

A decoder builds only the fields that are named here, which are few of those that a kubelet sends.
"""

from datetime import datetime

from msgspec import Struct
from msgspec.json import Decoder

SampleTime = datetime | None


class PodReference(Struct, gc=False):
    """The pod that an entry of a summary is about."""

    name: str
    namespace: str
    uid: str = ""


class _Stall(Struct, gc=False):
    total: int = 0
    """This is in microseconds, as the kernel gives it, though the API says nanoseconds."""


class _Pressure(Struct, gc=False):
    some: _Stall | None = None


class _Cpu(Struct, rename="camel", gc=False):
    time: SampleTime = None
    usage_core_nano_seconds: int | None = None
    psi: _Pressure | None = None

    @property
    def stalled_seconds(self) -> float | None:
        # A node without pressure stall information reports zeros, which no started program has.
        return self.psi.some.total / 1e6 or None if self.psi and self.psi.some else None


class Memory(Struct, rename="camel", gc=False):
    """A container's memory."""

    working_set_bytes: int | None = None


class _Container(Struct, gc=False):
    name: str
    cpu: _Cpu | None = None
    memory: Memory | None = None


class _Pod(Struct, rename="camel", gc=False):
    pod_ref: PodReference
    containers: tuple[_Container, ...] | None = None


class _Summary(Struct, gc=False):
    pods: tuple[_Pod, ...] | None = None


CPU_AND_MEMORY = Decoder(_Summary)
