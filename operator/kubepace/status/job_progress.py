"""A DeadlineJob's progress against its plan, and the commands that would save it.

A job's plan is an even pace from its start to its deadline, less its margin. A step of a workflow
has only its share of that time.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DeadlineJob
from kubepace.api.deadlinejob.status import Phase
from kubepace.api.names import ADOPTED_UID_LABEL, GROUP
from kubepace.api.units import format_cpu


class Point(NamedTuple):
    """A point of a job's timeline. `cpu`, for all pods together, lasts until the next point."""

    at: float
    cpu: float
    done: float | None


class JobProgress:
    """A job's timeline from `start` to `end`, which is when it finished or else the present."""

    def __init__(self, job: DeadlineJob, now: float) -> None:
        self.job, self.status = job, job.status
        status, deadline = job.status, job.status.deadline_at
        points = [Point(at, cpu, done[0] if done else None) for at, cpu, *done in status.timeline]
        self.start = status.started_at or job.metadata.creation_timestamp
        if job.spec.start == "Planned" and points:
            # A job that was held is not behind for having waited.
            self.start = max(self.start, points[0].at)
        self.end = max(status.finished_at or now, self.start, *(each.at for each in points[-1:]))
        self.done = status.share_done
        # A status from version 0.1.0 has its estimate as a number only in the timeline.
        if self.done is None and status.progress_summary and points:
            self.done = points[-1].done
        if points and points[-1].at < self.end:
            points.append(Point(self.end, points[-1].cpu, self.done))
        self.points = points
        # Without a report from the job, `done` is its CPU time against the estimate of its work.
        self.is_estimated = status.progress is None
        self.planned_finish = deadline and deadline - (job.spec.margin or 0.0)
        if (step := status.step) and self.planned_finish:
            self.planned_finish = step.finish_by or self.planned_finish - step.tail_seconds
        self.cpu_top = max([job.spec.cpu.max, *(each.cpu for each in points)])
        self.advice = (
            status.advice if status.holds("AtRisk") or status.phase is Phase.FAILED else None
        )

    @property
    def planned(self) -> float | None:
        """The share of the work that the plan has done by `end`."""
        if self.planned_finish is None or (self.status.hold and not self.points):
            return None
        return min((self.end - self.start) / max(self.planned_finish - self.start, 1.0), 1.0)

    @property
    def would_have_saved(self) -> str | None:
        """What pacing would have saved a job that was only watched, or cost it."""
        gain = self.status.gain
        if gain is None or gain.core_hours.if_paced is None:
            return None
        amounts = []
        for hours, unit in ((gain.core_hours, "core-hours"), (gain.memory_gib_hours, "GiB-hours")):
            if hours and hours.if_paced is not None:
                saved = hours.as_written - hours.if_paced
                digits = 2 if abs(saved) >= 0.1 else 4
                amounts.append(f"{round(saved, digits) or 0:,g} {unit}")
        return " and ".join(amounts)

    def advice_commands(
        self, flags: Sequence[str] = (), zone: tzinfo = UTC
    ) -> Iterator[tuple[str, str]]:
        """Yield the purpose and the kubectl command of each change, of which one is enough."""
        if self.advice and self.advice.cpu_max is not None:
            cpu = format_cpu(self.advice.cpu_max)
            yield "raise the CPU", self._edit(flags, f"cpu-max={cpu}", {"cpu": {"max": cpu}})
        if self.advice and self.advice.deadline is not None:
            at = datetime.fromtimestamp(self.advice.deadline, zone).isoformat(timespec="seconds")
            at = at.replace("+00:00", "Z")
            yield "move the deadline", self._edit(flags, f"deadline={at}", {"deadline": at})

    def _edit(self, flags: Sequence[str], annotation: str, patch: Json) -> str:
        meta, spec = self.job.metadata, self.job.spec
        place = ["-n", meta.namespace, *flags]
        # The operator would undo an edit of a DeadlineJob that it has made from annotations.
        if ADOPTED_UID_LABEL in meta.labels and (ref := spec.job_ref or spec.pod_ref):
            kind = "job" if spec.job_ref else "pod"
            words = ["annotate", kind, ref.name, *place, "--overwrite", f"{GROUP}/{annotation}"]
        else:
            body = json.dumps({"spec": patch}, separators=(",", ":"))
            words = ["patch", "deadlinejob", meta.name, *place, "--type=merge", "-p", body]
        return shlex.join(["kubectl", *words])
