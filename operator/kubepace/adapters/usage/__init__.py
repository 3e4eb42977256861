"""Where a container's CPU time and memory are read from."""

from kubepace.adapters.connections import Connections
from kubepace.adapters.kube.client import Kube
from kubepace.adapters.kube.kubelets import Kubelets
from kubepace.adapters.usage.fallback import KubeletsOrMetricsServer
from kubepace.adapters.usage.kubelet import KubeletUsage
from kubepace.adapters.usage.metrics_server import MetricsServerUsage
from kubepace.adapters.usage.prometheus import PrometheusUsage
from kubepace.adapters.usage.source import UsageSource
from kubepace.api.settings import Settings


def usage_source(
    settings: Settings, kube: Kube, kubelets: Kubelets, connections: Connections
) -> UsageSource:
    match settings.usage.source:
        case "kubelet":
            return KubeletsOrMetricsServer(KubeletUsage(kubelets), MetricsServerUsage(kube))
        case "metrics-server":
            return MetricsServerUsage(kube)
        case "prometheus":
            return PrometheusUsage(connections.for_operator(settings.usage.connection or ""))
