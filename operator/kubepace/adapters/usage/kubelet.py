"""Reads CPU time and memory from the kubelets' summaries."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.json import Decoder

from kubepace.adapters.kube.kubelets import Kubelets, PodReference, SampleTime
from kubepace.adapters.usage.source import Meter, Meters, Samples
from kubepace.policy.readings import Usage


class _Stall(Struct, gc=False):
    total: int = 0
    """The kernel's own figure, in microseconds, although the kubelet's API says nanoseconds."""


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


class _Memory(Struct, rename="camel", gc=False):
    working_set_bytes: int | None = None


class _Container(Struct, gc=False):
    name: str
    cpu: _Cpu | None = None
    memory: _Memory | None = None


class _Pod(Struct, rename="camel", gc=False):
    pod_ref: PodReference
    containers: tuple[_Container, ...] | None = None


class _Summary(Struct, gc=False):
    pods: tuple[_Pod, ...] | None = None


_DECODER = Decoder(_Summary)


class KubeletUsage:
    stale_after = 50.0
    sample_period = 15.0

    def __init__(self, kubelets: Kubelets) -> None:
        self._kubelets = kubelets

    def batch(self, namespace: str, node: str) -> str:
        return node

    async def fetch(self, batch: str) -> Samples:
        return {key: usage for key, usage, _ in await self._containers(batch)}

    async def fetch_with_memory(self, batch: str) -> Meters:
        return {
            key: Meter(usage, memory.working_set_bytes if memory else None)
            for key, usage, memory in await self._containers(batch)
        }

    async def _containers(
        self, node: str
    ) -> Iterator[tuple[tuple[str, str, str], Usage, _Memory | None]]:
        summary = await self._kubelets.summary(node, _DECODER, only_cpu_and_memory=True)
        return (
            (
                (pod.pod_ref.namespace, pod.pod_ref.name, container.name),
                Usage(cpu.time.timestamp(), cpu.usage_core_nano_seconds / 1e9, cpu.stalled_seconds),
                container.memory,
            )
            for pod in summary.pods or ()
            for container in pod.containers or ()
            if (cpu := container.cpu) and cpu.time and cpu.usage_core_nano_seconds is not None
        )
