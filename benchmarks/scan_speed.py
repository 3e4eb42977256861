"""How long `kubepace scan` takes on a real cluster and a real, backfilled Prometheus.

python -m benchmarks.scan_speed [--cron-jobs N] [--days N] [--scrape SECONDS] [--promtool FILE]

It needs promtool, which is in Debian's package prometheus.
"""

import argparse
import json
import os
import random
import resource
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from kubepace.api.base import Json
from kubepace.sandbox import throwaway_cluster, tools

PACKAGE = "prometheus >=2.34,<3"
GOAL_SECONDS = 60
HOUR, DAY, GIB = 3600, 86_400, 2**30


@dataclass(frozen=True, slots=True)
class Periodic:
    """A CronJob that runs every so many hours, and uses `use` of its `cpu` cores."""

    namespace: str
    name: str
    hours: int
    seconds: int
    cpu: float
    use: float
    minute: int = 0
    first_hour: int = 0
    labels: Mapping[str, str] = field(default_factory=dict)

    def manifest(self) -> Json:
        resources = {"requests": {"cpu": str(self.cpu), "memory": "2Gi"}}
        container = {"name": "main", "image": "none", "resources": resources}
        pod = {"spec": {"restartPolicy": "Never", "containers": [container]}}
        return {
            "apiVersion": "batch/v1",
            "kind": "CronJob",
            "metadata": {"namespace": self.namespace, "name": self.name, "labels": self.labels},
            "spec": {
                "schedule": f"{self.minute} {self.first_hour}-23/{self.hours} * * *",
                "jobTemplate": {"spec": {"template": pod}},
            },
        }

    def starts(self, since: int, until: int) -> range:
        period, offset = self.hours * HOUR, self.first_hour * HOUR + self.minute * 60
        return range(since + (offset - since) % period, until - self.seconds - 600, period)

    def samples(self, since: int, until: int, scrape: int) -> Iterator[str]:
        for at in self.starts(since, until):
            job = f"{self.name}-{at // 60}"
            yield from self.pod_samples(f"{job}-x7k2p", f'"Job",owner_name="{job}"', at + 5, scrape)

    def pod_samples(self, name: str, owner: str, start: int, scrape: int) -> Iterator[str]:
        """Yield what kube-state-metrics and cAdvisor would have reported of one pod."""
        pod, end = f'namespace="{self.namespace}",pod="{name}"', start + self.seconds
        main, requests = f'{pod},container="main"', "kube_pod_container_resource_requests"
        for at in range(start + scrape // 2, end + 2 * scrape, scrape):
            series: dict[str, float] = {
                f"kube_pod_owner{{{pod},owner_kind={owner}}}": 1,
                f"kube_pod_start_time{{{pod}}}": start - 3,
                f"kube_pod_container_state_started{{{main}}}": start,
                f'kube_pod_status_phase{{{pod},phase="Succeeded"}}': int(at >= end),
                f'kube_pod_status_phase{{{pod},phase="Failed"}}': 0,
                f'{requests}{{{main},resource="cpu"}}': self.cpu,
                f'{requests}{{{main},resource="memory"}}': 2 * GIB,
            }
            if at >= end:
                series[f"kube_pod_completion_time{{{pod}}}"] = end
            else:
                used = self.use * (at - start)
                series[f"container_last_seen{{{main}}}"] = at
                series[f"container_memory_working_set_bytes{{{main}}}"] = GIB
                series[f'container_cpu_usage_seconds_total{{{main},cpu="total"}}'] = used
                # The pod's own cgroup has a series too, with no container.
                series[f'container_cpu_usage_seconds_total{{{pod},cpu="total"}}'] = used
            yield from (f"{each} {value} {at}\n" for each, value in series.items())


def backfill(promtool: Path, folder: Path, samples: Iterable[str]) -> None:
    """Write the blocks that a Prometheus which starts in the folder will serve."""
    with (text := folder / "samples.txt").open("w") as stream:
        stream.writelines(samples)
        stream.write("# EOF\n")
    # promtool reads the whole file once for each block.
    command = ["tsdb", "create-blocks-from", "--max-block-duration=500h", "openmetrics"]
    subprocess.run([promtool, *command, text, folder / "data"], check=True, capture_output=True)
    text.unlink()


@contextmanager
def _prometheus(folder: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "prometheus.yml").write_text("{}")
    flags = [f"--web.listen-address={address}", "--storage.tsdb.retention.time=2y"]
    command = [str(tools.install(PACKAGE) / "bin" / "prometheus"), *flags]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any("Server is ready" in line for line in process.stderr or ()):
                raise RuntimeError("Prometheus did not start")
            yield f"http://{address}"
        finally:
            process.kill()


def fleet(count: int) -> list[Periodic]:
    """Draw CronJobs, of which a tenth are hourly and a fifth run every six hours."""
    draw, found = random.Random(0), []
    for number in range(count):
        hours, cpu = (1, 6, 6, *[24] * 7)[number % 10], draw.choice((0.5, 1, 2, 4))
        seconds, use = draw.randint(120, 900 if hours == 1 else 3600), cpu * draw.uniform(0.1, 1)
        at, name = (draw.randrange(60), draw.randrange(hours)), f"job-{number}"
        found.append(Periodic("default", name, hours, seconds, cpu, use, *at, {"app": name}))
    return found


def _cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scan_speed")
    parser.add_argument("--cron-jobs", type=int, default=300)
    parser.add_argument("--days", type=int, default=14)
    parser.add_argument("--scrape", type=int, default=60, help="the seconds between samples")
    parser.add_argument("--promtool", type=Path, default="promtool", help="by default on PATH")
    given, now = parser.parse_args(arguments), int(time.time())
    jobs, since = fleet(given.cron_jobs), now - given.days * DAY
    with TemporaryDirectory() as name:
        samples = (line for job in jobs for line in job.samples(since, now, given.scrape))
        backfill(given.promtool, Path(name), samples)
        with throwaway_cluster(0) as cluster, cluster.network(), _prometheus(Path(name)) as url:
            listed = {"apiVersion": "v1", "kind": "List", "items": [x.manifest() for x in jobs]}
            cluster.kubectl("create", "-f", "-", input=json.dumps(listed))
            command = [sys.executable, "-m", "kubepace", "scan", "--json", "--prometheus", url]
            began, before = time.monotonic(), _cpu_seconds()
            output = subprocess.check_output([*command, f"--since={given.days}d"], env=cluster.env)
            wall, cpu = time.monotonic() - began, _cpu_seconds() - before
    result = json.loads(output)
    runs = sum(each["runs_seen"] for each in result["workloads"])
    print(*result["findings"], sep="\n")
    print(f"{len(jobs)} CronJobs with {runs:,} runs took {wall:.1f} s, and {cpu:.1f} s of CPU")
    print(f"The load was {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    if wall > GOAL_SECONDS:
        parser.exit(1, f"The goal is at most {GOAL_SECONDS} s\n")


if __name__ == "__main__":
    main()
