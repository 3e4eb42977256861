"""Counts writes, from the API server's own metrics and from resource versions."""

import re
import time
from collections import Counter
from dataclasses import dataclass

from benchmarks.scale.client import Client, path
from benchmarks.scale.fleet import IDLE, SUSPENDED

_KINDS = ("deadlinejobs", "jobs", "pods", "events")
_REQUESTS = re.compile(
    rf'^apiserver_request_total{{.*,resource="({"|".join(_KINDS)})".*subresource="(\w*)",'
    r'verb="(?:POST|PUT|PATCH|APPLY|DELETE)".*} (\S+)$',
    re.MULTILINE,
)
_STATUS = "deadlinejobs/status"


@dataclass(frozen=True, slots=True)
class Writes:
    seconds: float
    statuses: int
    others: Counter[str]
    """Writes to Jobs, pods and Events, and to DeadlineJobs outside their status."""
    finished: int
    """Objects of finished jobs that were made, changed or deleted."""
    suspended: int
    """The same, of jobs that are suspended and have never started."""


@dataclass(frozen=True, slots=True)
class Tally:
    at: float
    requests: Counter[str]
    idle_versions: dict[tuple[str, str], str]

    def since(self, earlier: "Tally") -> Writes:
        requests = self.requests - earlier.requests
        statuses = requests.pop(_STATUS, 0)
        changed = {key for key, _ in self.idle_versions.items() ^ earlier.idle_versions.items()}
        suspended = sum(name.startswith(SUSPENDED) for _, name in changed)
        return Writes(self.at - earlier.at, statuses, requests, len(changed) - suspended, suspended)


async def tally(client: Client) -> Tally:
    metrics, at = await client.text("GET", "/metrics"), time.monotonic()
    requests: Counter[str] = Counter()
    for resource, subresource, count in _REQUESTS.findall(metrics):
        requests[f"{resource}/{subresource}".rstrip("/")] += int(float(count))
    # The stand-in kubelets make these.
    del requests["pods/status"]
    versions = {
        (plural, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
        for plural in _KINDS
        async for page in client.pages(path(plural, IDLE))
        for item in page["items"]
    }
    return Tally(at, requests, versions)
