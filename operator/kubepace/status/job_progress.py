"""MERGED: How a job has gone, beside its plan: an even pace from its start to its deadline less margin.

The kubectl commands that apply a job's advice.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.deadlinejob import DEADLINE_JOB, DeadlineJob
from kubepace.api.deadlinejob.status import Advice
from kubepace.api.names import ADOPTED_UID_LABEL, GROUP
from kubepace.api.units import format_cpu, format_time


@dataclass(frozen=True, slots=True)
class Point:
    at: float
    cpu: float
    """Held from then until the next point."""
    done: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class JobProgress:
    start: float
    aim: float | None
    """When the plan is all done."""
    deadline: float | None
    end: float
    """When it finished, or else the present."""
    has_ended: bool
    predicted_finish: float | None
    done: float | None
    is_guessed: bool
    """`done` follows from CPU time and an estimate, and not from what the job says."""
    cpu_max: float
    """For one pod, whereas the points are for all together."""
    points: tuple[Point, ...]
    """Oldest first. The last is at `end`."""
    advice: Advice | None
    """Set only while the job is at risk."""

    def planned(self, at: float) -> float | None:
        """The share that the plan has done by then."""
        if self.aim is None:
            return None
        return min(max((at - self.start) / max(self.aim - self.start, 1.0), 0.0), 1.0)


def job_progress(body: Json, now: float) -> JobProgress:
    """Raises pydantic's `ValidationError` for a job that this release cannot read."""
    job = DeadlineJob.model_validate(body)
    status, deadline = job.status, job.status.deadline_at
    points = [Point(at, cpu, done[0] if done else None) for at, cpu, *done in status.timeline]
    start = status.started_at or job.metadata.creation_timestamp
    end = max(status.finished_at or now, start, points[-1].at if points else start)
    if points and points[-1].at < end:
        points.append(Point(end, points[-1].cpu, status.share_done))
    return JobProgress(
        start=start,
        aim=deadline and deadline - (job.spec.margin or 0.0),
        deadline=deadline,
        end=end,
        has_ended=status.finished,
        predicted_finish=status.predicted_finish,
        done=status.share_done,
        is_guessed=status.progress is None,
        cpu_max=job.spec.cpu.max,
        points=tuple(points),
        advice=status.advice if status.holds("AtRisk") else None,
    )


def advice_commands(
    job: DeadlineJob, advice: Advice, flags: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """What each does, and the command. Either is enough."""
    if advice.cpu_max is not None:
        cpu = format_cpu(advice.cpu_max)
        yield "raise the CPU", _change(job, flags, f"cpu-max={cpu}", {"cpu": {"max": cpu}})
    if advice.deadline is not None:
        at = format_time(advice.deadline)
        yield "move the deadline", _change(job, flags, f"deadline={at}", {"deadline": at})


def _change(job: DeadlineJob, flags: Sequence[str], annotation: str, spec: Json) -> str:
    place = ["-n", job.metadata.namespace, *flags]
    # The operator would undo an edit of a DeadlineJob that it has made from annotations.
    if ADOPTED_UID_LABEL in job.metadata.labels and (ref := job.spec.job_ref or job.spec.pod_ref):
        kind = "job" if job.spec.job_ref else "pod"
        words = ["annotate", kind, ref.name, *place, "--overwrite", f"{GROUP}/{annotation}"]
    else:
        patch = json.dumps({"spec": spec}, separators=(",", ":"))
        kind = DEADLINE_JOB.name.lower()
        words = ["patch", kind, job.metadata.name, *place, "--type=merge", "-p", patch]
    return shlex.join(["kubectl", *words])
