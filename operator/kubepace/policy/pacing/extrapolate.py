"""CPU held and used at times for which there is no sample."""

from kubepace.policy.pacing.model import Grant, Meter

# Below this share of the held cores, a program is slowed rather than just imperfectly busy.
FULL_USE = 0.9


def cpu_seconds_between(grant: Grant, meter: Meter, until: float, *, bursts: bool) -> float:
    """The CPU time likely used from the last sample until a later time."""
    change = min(max(grant.since, meter.at), until)
    before, after = _use(grant.before, meter, bursts), _use(grant.cores, meter, bursts)
    resumed = change if grant.resumes_at is None else min(max(change, grant.resumes_at), until)
    return before * max(change - meter.at, 0.0) + after * (until - resumed)


def core_seconds_held(grant: Grant, until: float) -> float:
    cores = grant.cores if until >= grant.since else grant.before
    return max(grant.core_seconds + cores * (until - grant.since), 0.0)


def _use(cores: float, meter: Meter, bursts: bool) -> float:
    if meter.use is None or not meter.use_of:
        return cores
    if meter.ceiling is not None:
        return min(cores, meter.use)
    if bursts and meter.use * FULL_USE > meter.use_of:
        return max(cores, meter.use)
    return cores * min(meter.use / meter.use_of, 1.0)
