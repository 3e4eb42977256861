"""Who reads each private note in a status. A reader forgets, in silence, what it cannot read."""

from kubepace.bandwidthpool.policy.tiering import state as tiering
from kubepace.deadlinejob.history.policy.measuring import MEASURES, TOTALS
from kubepace.deadlinejob.policy import accounting, baseline, progress_status, recommend
from kubepace.deadlinejob.targets import chronos, marathon
from kubepace.loadscaler.policy.decide import SCALING_CODEC
from kubepace.powerpool.policy.autoscale import DEMAND_STATE, IDLE_STATE

# By its path, and the field of the spec that chooses among several readers.
READERS = {
    ("DeadlineJob.status.runs[].pacing", None): accounting.PACING_CODEC,
    ("DeadlineJob.status.runs[].reader", None): progress_status.READER_CODEC,
    ("DeadlineJob.status.runs[].measures", None): MEASURES,
    ("DeadlineJob.status.runs[].baseline", None): baseline.BASELINE_CODEC,
    ("DeadlineJob.status.runs[].twin", None): recommend.SHADOW_RUN_CODEC,
    ("DeadlineJob.status.history.totals", None): TOTALS,
    ("DeadlineJob.status.target", "chronos"): chronos.STATE_CODEC,
    ("DeadlineJob.status.target", "marathon"): marathon.STATE_CODEC,
    ("BandwidthPool.status.groups[].memory", None): tiering.TIERING_CODEC,
    ("LoadScaler.status.memory", None): SCALING_CODEC,
    ("PowerPool.status.demandMemory", None): DEMAND_STATE,
    ("PowerPool.status.idleMemory", None): IDLE_STATE,
}

# What a note may lose, because no decision reads it.
RETIRED = {"BandwidthPool.status.groups[].memory": {".current.saved"}}


def notes_in(body, path, chooser):
    kind, *steps = path.split(".")
    found = [body] if body["kind"] == kind and (not chooser or chooser in body["spec"]) else []
    for step in steps:
        found = [each[key] for each in found if each.get(key := step.removesuffix("[]"))]
        if step.endswith("[]"):
            found = [item for items in found for item in items]
    return found
