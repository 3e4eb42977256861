"""Whether the two runs bear out the demo's claim, and whether a busy machine has spoiled them."""

from statistics import fmean

from kubepace.demo.measure import JobRecord, Run

CLAIM = "every job on time, on at least a third fewer node-minutes"
LEAST_SAVING = 1 / 3
# On a quiet machine, jobs get more than this share of their CPU, and start within these seconds.
_LEAST_SHARE_OF_CPU, _START_SECONDS = 0.8, 8
# The demo itself keeps under one process a core waiting or running.
_BUSY_LOAD = 2.0


def saving(submitted: Run, paced: Run) -> float:
    """Return the share of the node-minutes that kubepace saved."""
    return 1 - paced.node_minutes / submitted.node_minutes if submitted.node_minutes else 0.0


def why_claim_fails(submitted: Run, paced: Run) -> list[str]:
    """Return a sentence for each way in which the claim does not hold."""
    reasons = [
        f"With kubepace, {record.job.name} {_outcome(record)}."
        for record in paced.records.values()
        if not record.is_on_time
    ]
    # A job that is merely late as submitted has still done the work that is compared.
    reasons += (
        f"As submitted, {record.job.name} {_outcome(record)}, so the runs cannot be compared."
        for record in submitted.records.values()
        if record.has_failed or record.ended_at is None
    )
    if (saved := saving(submitted, paced)) < LEAST_SAVING - 1e-9:
        reasons.append(
            f"kubepace took {1 - saved:.1%} of the node-minutes, which is more than two thirds."
        )
    return reasons


def signs_of_busy_machine(submitted: Run, paced: Run, load_per_core: float) -> list[str]:
    """Return a sentence for each sign that other work has spoiled the result.

    As submitted, each job has more CPU than it uses, so only the machine can slow it. That spoils
    a good result too, because slow jobs add node-minutes. If those jobs ran well, a high load can
    still have delayed the operator, which only explains a bad result.
    """
    signs, records = [], submitted.records.values()
    if (share := _share_of_due_cpu(submitted)) < _LEAST_SHARE_OF_CPU:
        signs.append(
            f"The jobs that kubepace did not touch got {share:.0%} of the CPU that they were due."
        )
    waits = [(r.started_at or submitted.now) - r.bound_at for r in records if r.bound_at]
    if waits and fmean(waits) > _START_SECONDS:
        signs.append(f"A pod took {fmean(waits):.0f} s on average to start on its node.")
    if load_per_core > _BUSY_LOAD and (signs or why_claim_fails(submitted, paced)):
        signs.append(f"The load average was {load_per_core:.1f} times the number of cores.")
    return signs


def _share_of_due_cpu(run: Run) -> float:
    """Return the CPU time that the jobs got, over what they would have used in the time they ran.

    A job ends when it has had a fixed CPU time, so one that still runs has had less than that.
    """
    got = due = 0.0
    for record in run.records.values():
        if record.started_at is not None and not record.has_failed:
            own_due = ((record.ended_at or run.now) - record.started_at) * record.job.use
            got, due = got + min(own_due, record.job.cpu_seconds), due + own_due
    return got / due if due else 1.0


def _outcome(record: JobRecord) -> str:
    if record.has_failed:
        return "failed"
    if record.ended_at is None:
        return "had not ended when the demo stopped waiting"
    return f"was {record.ended_at - record.created_at - record.job.deadline:.0f} s late"
