"""Tells which phase a group of pods is in, and how far that has come."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from kubepace.bandwidthpool.policy.tiering.model import Phase


@dataclass(frozen=True, slots=True)
class JobProgress:
    """A Job."""

    uid: str
    name: str
    """That of its CronJob or other owner if it has one, so that its next run is recognised."""
    completions: int | None = None
    succeeded: int = 0
    total: int | None = None
    """From its annotation."""


@dataclass(frozen=True, slots=True)
class PodProgress:
    """A pod."""

    label: str | None = None
    job_uid: str | None = None
    total: int | None = None
    done: int | None = None
    """Both from its annotations."""


def phase_of(
    working: Sequence[PodProgress],
    succeeded: Iterable[PodProgress],
    jobs: Mapping[str, JobProgress],
) -> Phase | None:
    """That of more than half of the workers. A mix of many small Jobs is endless traffic."""

    def key(task: PodProgress) -> str | None:
        return task.label or (task.job_uid if task.job_uid in jobs else None)

    counts = Counter(key(task) for task in working)
    leading = next((each for each, count in counts.items() if 2 * count > len(working)), None)
    if leading is None:
        return None
    tasks = [task for task in working if key(task) == leading]
    batches = [jobs[uid] for uid in sorted({task.job_uid or "" for task in tasks} & jobs.keys())]
    # A Job counts its own pods, also those that have been deleted.
    loose = sum(task.label == leading and task.job_uid is None for task in succeeded)
    done = _largest(task.done for task in tasks)
    done = loose + sum(batch.succeeded for batch in batches) if done is None else done
    total = _largest([*(task.total for task in tasks), *(batch.total for batch in batches)])
    if total is None and batches and all(batch.completions for batch in batches):
        total = sum(batch.completions or 0 for batch in batches)
    name = tasks[0].label or batches[0].name
    return Phase(name, leading, min(done, total), total) if total else Phase(name, leading)


def _largest(counts: Iterable[int | None]) -> int | None:
    return max((count for count in counts if count is not None), default=None)
