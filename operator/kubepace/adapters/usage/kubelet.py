"""Reads CPU time from the kubelets' summaries."""

from msgspec import Struct
from msgspec.json import Decoder

from kubepace.adapters.kube.kubelets import Kubelets, PodReference, SampleTime
from kubepace.adapters.usage.source import Samples
from kubepace.policy.readings import Usage


class _Cpu(Struct, rename="camel", gc=False):
    time: SampleTime = None
    usage_core_nano_seconds: int | None = None


class _Container(Struct, gc=False):
    name: str
    cpu: _Cpu | None = None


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
        summary = await self._kubelets.summary(batch, _DECODER, only_cpu_and_memory=True)
        return {
            (pod.pod_ref.namespace, pod.pod_ref.name, container.name): Usage(
                cpu.time.timestamp(), cpu.usage_core_nano_seconds / 1e9
            )
            for pod in summary.pods or ()
            for container in pod.containers or ()
            if (cpu := container.cpu) and cpu.time and cpu.usage_core_nano_seconds is not None
        }
