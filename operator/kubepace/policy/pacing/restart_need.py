"""How many cores the work ahead calls for, when changing them later costs a restart."""

import math
from dataclasses import dataclass

from kubepace.policy.pacing.cadence import REACTION, scaled
from kubepace.policy.pacing.outlook import Outlook
from kubepace.policy.pacing.restart_course import Course

# The chance of more work than is paced for. Lower than in place, where a raise is free.
PACED_RISK = 0.25
# With progress, work with this chance of being exceeded must still fit.
BAD_RISK = 0.05
# Without it, this many deviations must: two and a half times an ordinary guess.
BAD_DEVIATIONS = 3.7
# A run past its estimate may go on for this share of what it has done, however much that is.
OVERRUN = 0.5
# Work that would fill more of the time allowed even at the maximum is not worth a restart.
MOST_INSURED = 0.8
# A size is chosen to end this share of the time early, so that drift calls for no restart.
LEAD = 0.1


@dataclass(frozen=True, slots=True)
class WorkAhead:
    paced: float
    bad: float
    """What must still fit, if need be with a restart at the maximum."""


def is_overdue(course: Course, outlook: Outlook) -> bool:
    return not course.has_progress and outlook.done > outlook.run.median


def work_ahead(course: Course, outlook: Outlook) -> WorkAhead:
    goal, paced = course.goal, outlook.work_left(PACED_RISK)
    bad = outlook.work_left(BAD_RISK)
    if not course.has_progress:
        whole = outlook.run.median * math.exp(BAD_DEVIATIONS * outlook.run.spread)
        if course.price.keeps_work:
            whole = min(whole, MOST_INSURED * goal.max_cpu * (goal.deadline - goal.start))
        bad = whole - outlook.done + outlook.later_runs * outlook.later_run.median
        if outlook.run.surprise(outlook.done) > 1:
            bad = max(bad, OVERRUN * outlook.done)
    return WorkAhead(paced, max(bad, paced))


def rescue_seconds(course: Course) -> float:
    """From the need for a raise until the run works at the new size."""
    return scaled(REACTION, course.goal) + course.price.seconds


def size_for(course: Course, outlook: Outlook, seconds: float) -> float:
    """The cores to hold for that much working time. They may be out of bounds."""
    most = course.goal.max_cpu
    if seconds <= 0:
        return most
    work = work_ahead(course, outlook)
    if not course.price.keeps_work:
        lost = 0.0 if course.held is None else outlook.done
        return (work.bad + lost) / outlook.delivery / (seconds * (1 - LEAD))
    paced, bad = work.paced / outlook.delivery, work.bad / outlook.delivery
    # Bad luck fits either at one size throughout, or by a sprint once the paced work is done.
    insured = bad / seconds
    before_sprint = seconds - rescue_seconds(course) - (bad - paced) / most
    if before_sprint > 0:
        insured = min(insured, paced / before_sprint)
    return max(paced / (seconds * (1 - LEAD)), insured)
