"""Pools with an order in their status, which the operator would write."""

import json

from tests.support.waiting import wait_for

LABELS = {"app": "worker"}


def pool_spec(**more):
    groups = [{"name": "workers", "selector": {"matchLabels": LABELS}}]
    return {"tiers": [{"rate": "400M", "price": 1}], "groups": groups} | more


def ordering(rate):
    return {"groups": [{"name": "workers", "desiredRate": rate}]}


class Site:
    """A namespace on a real cluster."""

    def __init__(self, cluster, space):
        self.cluster, self.space, self.node = cluster, space, cluster.nodes[0]

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("-n", self.space.name, *arguments, **options)

    def add_pool(self, rate, **spec):
        kind = {"apiVersion": "kubepace.io/v1alpha1", "kind": "BandwidthPool"}
        self.space.create("bandwidthpools", "pool", **kind, spec=pool_spec(**spec))
        self.order(rate)

    def order(self, rate):
        patch = json.dumps({"status": ordering(rate)})
        self.kubectl("patch", "bwp/pool", "--subresource=status", "--type=merge", "-p", patch)

    def add_pod(self, manifest):
        """Returns its address."""
        self.space.api.call("POST", "pods", self.space.name, json=manifest)
        name = manifest["metadata"]["name"]
        return wait_for(lambda: self.space.find("pods", name)["status"].get("podIP"), name)

    def report(self):
        reply = self.space.api.request("GET", "bandwidthreports", name=self.node)
        return reply.json() if reply.ok else {}

    def reported(self, name, **expected):
        def probe():
            for pod in self.report().get("status", {}).get("pods", ()):
                wanted = expected | {"name": name, "namespace": self.space.name}
                if wanted.items() <= pod.items():
                    return pod
            return None

        return wait_for(probe, f"{name} to be reported as {expected}", 30, self.report)
