"""Enforcement by the node agents, which read their orders from the status."""

from collections.abc import Mapping

from kubepace.api.bandwidthreport import SILENT_AFTER_SECONDS
from kubepace.api.resource import Finding
from kubepace.api.units import format_time
from kubepace.policy.bandwidthpool.snapshot import NodeReport, Worker
from kubepace.policy.bandwidthpool.standing import Standing


def standing(
    worker: Worker, pool_uid: str, group: str, reports: Mapping[str, NodeReport], now: float
) -> Standing:
    assert worker.pod
    node, report = worker.pod.node, reports.get(worker.pod.node)
    if report is None:
        absent = f"node {node} has no agent; set agent.enabled in the chart, or run kubepace agent"
        return Standing(worker, obstacle=Finding("NoAgent", absent))
    obstacle = None
    if is_silent := now - report.heartbeat_at > SILENT_AFTER_SECONDS:
        last = format_time(report.heartbeat_at)
        obstacle = Finding("AgentSilent", f"the agent of node {node} last reported at {last}")
    entry = report.pods.get(worker.pod.uid)
    if entry is None or (entry.pool_uid, entry.group) != (pool_uid, group):
        return Standing(worker, obstacle=obstacle)
    if entry.reason and not obstacle:
        obstacle = Finding(entry.reason, entry.message or entry.reason)
    return Standing(worker, entry.rate, entry.since or now, not is_silent, obstacle)
