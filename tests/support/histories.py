"""Builders for WorkHistories and their records."""

from kubepace.api.units import format_time
from kubepace.api.workhistory import MOST_WALL_SECONDS, Record, history_name
from tests.support.snapshots import START


def record(cpu_seconds=100.0, *, ago=3600, now=START, **more):
    """By default, of a run on two cores that never waited."""
    fields = {"job": f"job-{ago}", "uid": f"uid-{ago}", "finished_at": now - ago}
    fields |= {"wall_seconds": min(cpu_seconds / 2, MOST_WALL_SECONDS), "wait_seconds": 0.0}
    return Record(cpu_seconds=cpu_seconds, **fields | more)


def work_history(key, *records, created_at=None):
    """A record may be any JSON, as a hand would leave it."""
    entries = [each.to_json() if isinstance(each, Record) else each for each in records]
    created = {"creationTimestamp": format_time(created_at)} if created_at else {}
    return {
        "apiVersion": "kubepace.io/v1alpha1",
        "kind": "WorkHistory",
        "metadata": {"name": history_name(key)} | created,
        "spec": {"key": key},
        "status": {"count": len(entries), "records": entries},
    }
