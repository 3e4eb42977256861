"""What the agent tells the operator."""

from collections.abc import Iterable, Mapping

from kubepace.api.bandwidthreport import PodReport
from kubepace.api.resource import MAX_MESSAGE, Finding
from kubepace.policy.shaping.plan import Plan


def pod_reports(plan: Plan, failures: Mapping[str, str], now: float) -> list[PodReport]:
    """The plan must be of a kernel that was read after the last change. `failures` is by device."""
    unfinished = {task.device for task in plan.tasks}
    reports = []
    for pod in sorted(plan.pods, key=lambda each: str(each.worker)):
        obstacle = pod.obstacle
        if pod.veth and pod.veth.name in unfinished:
            cause = failures.get(pod.veth.name, "the kernel does not keep the settings")
            obstacle = Finding("ShapingFailed", f"{pod.veth.name} cannot be shaped: {cause}")
        is_shaped = pod.veth is not None and obstacle is None
        reports.append(
            PodReport(
                uid=pod.worker.uid,
                namespace=pod.worker.namespace,
                name=pod.worker.name,
                pool_uid=pod.order.pool_uid,
                group=pod.order.group,
                rate=pod.order.rate if is_shaped else None,
                since=int(now) if is_shaped else None,
                reason=obstacle.reason if obstacle else None,
                message=obstacle.message[:MAX_MESSAGE] if obstacle else None,
            )
        )
    return reports


def keeping_since(reports: Iterable[PodReport], earlier: Iterable[PodReport]) -> list[PodReport]:
    """A limit that has not changed keeps the time at which it took effect."""
    began = {_limit(each): each.since for each in earlier if each.since is not None}
    return [
        each.model_copy(update={"since": began.get(_limit(each), each.since)}) for each in reports
    ]


def _limit(report: PodReport) -> tuple[str, str, str, int | None]:
    return report.uid, report.pool_uid, report.group, report.rate
