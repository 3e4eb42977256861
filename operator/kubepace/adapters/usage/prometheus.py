"""Reads CPU time from a Prometheus that scrapes the kubelets."""

import math

from kubepace.adapters.connections import Server
from kubepace.adapters.prometheus import fill_in, query
from kubepace.adapters.usage.source import Samples
from kubepace.policy.readings import Usage

# A range keeps each sample's own time, where an instant query would stamp it with the present.
_QUERY = 'container_cpu_usage_seconds_total{namespace="$namespace",container!=""}[2m]'


class PrometheusUsage:
    stale_after = 120.0
    sample_period = 30.0

    def __init__(self, server: Server) -> None:
        self._server = server

    def batch(self, namespace: str, node: str) -> str:
        return namespace

    async def fetch(self, batch: str) -> Samples:
        _, matrix = await query(self._server, fill_in(_QUERY, namespace=batch))
        samples: Samples = {}
        # A restarted container has several series, of which the newest must win.
        for series in sorted(matrix, key=lambda each: each["values"][-1][0]):
            labels, (at, value) = series["metric"], series["values"][-1]
            if math.isfinite(float(value)):
                samples[batch, labels.get("pod"), labels["container"]] = Usage(at, float(value))
        return samples
