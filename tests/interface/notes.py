"""Who reads each private note in a status. A reader forgets, in silence, what it cannot read."""

from kubepace.adapters.chronos import target as chronos
from kubepace.adapters.marathon import target as marathon
from kubepace.policy.deadlinejob import advice, gain, reports, slowdown
from kubepace.policy.loadscaler.orders import STREAKS
from kubepace.policy.powerpool.steering import DEMAND, IDLENESS
from kubepace.policy.tiering import memory as tiering
from kubepace.policy.workhistory.measuring import MEASURES
from kubepace.policy.workhistory.totals import TOTALS

# By its path, and the field of the spec that chooses among several readers.
READERS = {
    ("DeadlineJob.status.runs[].pacing", None): slowdown.PACING_NOTES,
    ("DeadlineJob.status.runs[].reader", None): reports._NOTES,
    ("DeadlineJob.status.runs[].measures", None): MEASURES,
    ("DeadlineJob.status.runs[].baseline", None): gain._NOTES,
    ("DeadlineJob.status.runs[].twin", None): advice._NOTES,
    ("DeadlineJob.status.history.totals", None): TOTALS,
    ("DeadlineJob.status.target", "chronos"): chronos._NOTES,
    ("DeadlineJob.status.target", "marathon"): marathon._NOTES,
    ("BandwidthPool.status.groups[].memory", None): tiering.NOTES,
    ("LoadScaler.status.memory", None): STREAKS,
    ("PowerPool.status.demandMemory", None): DEMAND,
    ("PowerPool.status.idleMemory", None): IDLENESS,
}


def notes_in(body, path, chooser):
    kind, *steps = path.split(".")
    found = [body] if body["kind"] == kind and (not chooser or chooser in body["spec"]) else []
    for step in steps:
        found = [each[key] for each in found if each.get(key := step.removesuffix("[]"))]
        if step.endswith("[]"):
            found = [item for items in found for item in items]
    return found
