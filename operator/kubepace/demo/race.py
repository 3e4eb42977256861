"""Starting the three jobs together, and following them."""

import json
import re
import time
from typing import Any

from kubepace.api.units import parse_time
from kubepace.demo.contestants import CONTESTANTS, DEADLINE_SECONDS, LABEL, PACED
from kubepace.demo.record import Record
from kubepace.sandbox import Cluster

# A job that is still running by then is known to be late, and is reported as unfinished.
PATIENCE_SECONDS = DEADLINE_SECONDS + 10
# There is only one paced pod, so its name at the start of a decision is noise.
_POD_NAME = re.compile(rf"^{PACED.name}-\S+ ")


class Race:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.decisions: list[str] = []
        """Why the operator did what it did, in its own words, oldest first."""
        everything = {
            "apiVersion": "v1",
            "kind": "List",
            "items": [c.manifest for c in CONTESTANTS],
        }
        stamps = cluster.kubectl(
            "create",
            "--filename=-",
            "--output=jsonpath={.metadata.creationTimestamp} ",
            input=json.dumps(everything),
        ).stdout.split()
        self.records = [
            Record(contestant, parse_time(stamp))
            for contestant, stamp in zip(CONTESTANTS, stamps, strict=True)
        ]

    @property
    def elapsed(self) -> float:
        return self.records[0].now

    @property
    def is_over(self) -> bool:
        return self.elapsed >= PATIENCE_SECONDS or all(r.ended is not None for r in self.records)

    def refresh(self) -> None:
        answer = self._cluster.kubectl("get", "pods,deadlinejobs", "--output=json", timeout=20)
        now = time.time()
        for record in self.records:
            record.now = now - record.created
        by_name = {record.contestant.name: record for record in self.records}
        unfinished = {}
        for item in json.loads(answer.stdout)["items"]:
            metadata = item["metadata"]
            if item["kind"] == "Pod":
                record = by_name[metadata["labels"][LABEL]]
                record.see_pod(item)
                if record.sizes and record.percent < 100:
                    unfinished[metadata["name"]] = record
            elif metadata["name"] == PACED.name:
                self._read_decisions(item, by_name[PACED.name].created)
        if unfinished:
            self._read_logs(unfinished)

    def _read_decisions(self, deadline_job: dict[str, Any], created: float) -> None:
        self.decisions = [
            f"{parse_time(decision['at']) - created:3.0f} s  "
            + _POD_NAME.sub("", decision["message"])
            for decision in deadline_job.get("status", {}).get("decisions", [])
        ]

    def _read_logs(self, by_pod: dict[str, Record]) -> None:
        names = ",".join(record.contestant.name for record in by_pod.values())
        last_lines = ("logs", f"--selector={LABEL} in ({names})", "--tail=1", "--prefix")
        for line in self._cluster.kubectl(*last_lines, check=False, timeout=20).stdout.splitlines():
            source, _, text = line.partition(" ")
            for pod, record in by_pod.items():
                if source.startswith(f"[pod/{pod}/"):
                    record.see_log_line(text)
