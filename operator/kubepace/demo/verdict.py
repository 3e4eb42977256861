"""Whether the two runs bear out the demo's claim, and whether a busy machine has spoiled them."""

from kubepace.demo.measure import JobRecord, Run

CLAIM = "every job on time, on at least a third fewer node-minutes"
LEAST_SAVING = 1 / 3
# On a quiet machine, a pod starts within these seconds, and a job takes at most this many times
# as long as it would alone.
_START_SECONDS, _USUAL_STRETCH = 2.0, 1.25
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


def signs_of_busy_machine(submitted: Run, load_per_core: float) -> list[str]:
    """Return a sentence for each sign that other work took the CPU that the demo needed.

    As submitted, each job has more CPU than it uses, so only the machine can slow it.
    """
    signs, took, usual = [], 0.0, 0.0
    for record in submitted.records.values():
        if record.bound_at is not None and record.ended_at is not None:
            took += record.ended_at - record.bound_at
            usual += record.job.seconds + _START_SECONDS
    if took > _USUAL_STRETCH * usual:
        signs.append(f"As submitted, the jobs took {took / usual:.1f} times as long as they need.")
    if load_per_core > _BUSY_LOAD:
        signs.append(f"Its load average was {load_per_core:.1f} times its cores.")
    return signs


def _outcome(record: JobRecord) -> str:
    if record.has_failed:
        return "failed"
    if record.ended_at is None:
        return "had not ended when the demo stopped waiting"
    return f"was {record.ended_at - record.created_at - record.job.deadline:.0f} s late"
