"""Reading CPU time and CPU pressure from a kubelet's summary."""

import asyncio
import json

import pytest

from kubepace.clients.usage import KubeletUsage


class Kubelets:
    """Stands in for the kubelet of a node with cgroup v2, which alone reports pressure."""

    def __init__(self, cpu):
        pod = {
            "podRef": {"namespace": "team", "name": "etl", "uid": "1"},
            "containers": [{"name": "main", "cpu": cpu}],
        }
        self.body = json.dumps({"pods": [pod]})

    async def summary(self, node, decoder, only_cpu_and_memory):
        return decoder.decode(self.body)


def pressure(microseconds):
    stall = {"total": microseconds, "avg10": 0.0, "avg60": 0.0, "avg300": 0.0}
    return {"psi": {"some": stall, "full": stall | {"total": 0}}}


@pytest.mark.parametrize(
    ("reported", "stalled"), [(pressure(2_500_000), 2.5), (pressure(0), None), ({}, None)]
)
def test_pressure_is_read_where_it_is_reported_and_is_never_taken_for_zero(reported, stalled):
    cpu = {"time": "2027-01-15T08:00:00Z", "usageCoreNanoSeconds": 7_000_000_000} | reported
    samples = asyncio.run(KubeletUsage(Kubelets(cpu)).fetch("node1"))
    usage = samples["team", "etl", "main"]
    assert (usage.cpu_seconds, usage.stalled_seconds) == (7, stalled)
