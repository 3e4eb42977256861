"""The three types of enforcement: what each worker is limited to, and how to change that.

- `Agent`: the node agents read their orders from the status. A pod is confirmed while its agent
  reports the rate and is not silent.
- `Annotations`: pods get the annotations that Cilium or Calico read. Nothing reports whether they
  are applied, so such a pod is billed but never verified.
- `Command`: a program or web hook sets a whole group's rate, and its success confirms them all.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence

from kubepace.api.bandwidthpool import BandwidthPool, Enforcer, GroupStatus
from kubepace.api.bandwidthreport import SILENT_AFTER_SECONDS
from kubepace.api.names import LIMITED_AT_ANNOTATION
from kubepace.api.resource import Reason
from kubepace.api.units import format_rate, format_time, parse_rate, parse_time
from kubepace.bandwidthpool.policy.snapshot import (
    Action,
    Annotate,
    NodeReport,
    Pod,
    PodEdit,
    SetRate,
    Snapshot,
    Worker,
    WorkerLimit,
)
from kubepace.common.hook_message import GroupRate, HookMessage

_STANDARD = ("kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth")
_CALICO = ("qos.projectcalico.org/ingressBandwidth", "qos.projectcalico.org/egressBandwidth")
_CALICO_BURST = ("qos.projectcalico.org/ingressBurst", "qos.projectcalico.org/egressBurst")
ANNOTATIONS = (*_STANDARD, *_CALICO, *_CALICO_BURST, LIMITED_AT_ANNOTATION)
# Calico's own burst of 4 Gbit would let a low tier run unlimited for longer than a period.
BURST_SECONDS = 0.1
LEAST_BURST_BITS, MOST_BURST_BITS = 10**6, 4 * 10**9
# A large group is annotated over several reconciles, so that each of them ends soon.
EDITS_AT_ONCE = 100
_ON_HOST_NETWORK = Reason("HostNetwork", "it is on the host's network, which is never limited")
_NOT_LIVE = Reason(
    "NotLive",
    "the stock CNI plug-in reads bandwidth annotations only when a pod is created. Set"
    " enforcement.cni if the cluster runs Cilium or Calico, or else use type Agent",
)
# Calls that only tell of new workers are this far apart, so churn keeps no program running.
REST_SECONDS = 3


def worker_limits(
    pool: BandwidthPool, group: GroupStatus, snapshot: Snapshot, now: float
) -> list[WorkerLimit]:
    """Find the limit of each of a group's workers."""
    workers, uid = snapshot.groups[group.name].workers, pool.metadata.uid
    match pool.spec.enforcer_of(group.name):
        case Enforcer.AGENT:
            return [_limit_by_agent(w, uid, group.name, snapshot.reports, now) for w in workers]
        case Enforcer.ANNOTATIONS:
            return [_limit_by_annotations(worker, pool, group) for worker in workers]
        case Enforcer.COMMAND:
            return _limits_by_command(workers, pool, group)


def enforce(
    pool: BandwidthPool, group: GroupStatus, snapshot: Snapshot, now: float
) -> Action | None:
    """Return the action that would bring a group to its ordered rate, if it needs one."""
    workers, rate = snapshot.groups[group.name].workers, group.desired_rate
    enforcer = pool.spec.enforcer_of(group.name)
    if rate is None or enforcer == Enforcer.AGENT:
        return None
    if enforcer == Enforcer.COMMAND:
        return _set_rate(workers, pool, group, rate, now)
    wanted = _wanted_annotations(pool, rate) | {LIMITED_AT_ANNOTATION: format_time(now)}
    edits = [
        PodEdit(pod, pool.metadata.uid, dict.fromkeys(pod.annotations) | wanted)
        for pod in (worker.pod for worker in workers)
        if pod and not _refusal(pod) and not _is_annotated(pod, pool, rate)
    ]
    return Annotate(tuple(edits[:EDITS_AT_ONCE]), group.name) if edits else None


def clean_up_annotations(pool: BandwidthPool, snapshot: Snapshot) -> Annotate | None:
    """Return the action that removes our annotations from pods that have left the pool."""
    kept = {
        worker.pod.uid
        for group in pool.spec.groups
        if pool.spec.enforcer_of(group.name) == Enforcer.ANNOTATIONS
        for worker in snapshot.groups[group.name].workers
        if worker.pod
    }
    return remove_annotations(pod for pod in snapshot.marked if pod.uid not in kept)


def remove_annotations(pods: Iterable[Pod]) -> Annotate | None:
    edits = [PodEdit(pod, None, dict.fromkeys(pod.annotations)) for pod in pods]
    return Annotate(tuple(edits[:EDITS_AT_ONCE])) if edits else None


def group_rate(name: str, rate: int, workers: Sequence[Worker]) -> GroupRate:
    addresses = tuple(sorted({worker.address for worker in _addressable(workers)}))
    return GroupRate(name, rate, addresses, any(worker.pod is None for worker in workers))


def _limit_by_agent(
    worker: Worker, pool_uid: str, group: str, reports: Mapping[str, NodeReport], now: float
) -> WorkerLimit:
    assert worker.pod
    node, report = worker.pod.node, reports.get(worker.pod.node)
    if report is None:
        absent = f"node {node} has no agent; set agent.enabled in the chart, or run kubepace agent"
        return WorkerLimit(worker, obstacle=Reason("NoAgent", absent))
    obstacle = None
    if is_silent := now - report.heartbeat_at > SILENT_AFTER_SECONDS:
        last = format_time(report.heartbeat_at)
        obstacle = Reason("AgentSilent", f"the agent of node {node} last reported at {last}")
    entry = report.pods.get(worker.pod.uid)
    if entry is None or (entry.pool_uid, entry.group) != (pool_uid, group):
        return WorkerLimit(worker, obstacle=obstacle)
    if entry.reason and not obstacle:
        obstacle = Reason(entry.reason, entry.message or entry.reason)
    return WorkerLimit(worker, entry.rate, entry.since or now, not is_silent, obstacle)


def _limit_by_annotations(worker: Worker, pool: BandwidthPool, group: GroupStatus) -> WorkerLimit:
    assert worker.pod
    pod, cni = worker.pod, pool.spec.enforcement.cni
    if refusal := _refusal(pod):
        return WorkerLimit(worker, obstacle=refusal)
    failure = Reason("AnnotationFailed", group.retry.message) if group.retry else None
    if cni is None:
        return WorkerLimit(worker, obstacle=failure or _NOT_LIVE)
    try:
        rate = parse_rate(pod.annotations[_CALICO[0] if cni == "Calico" else _STANDARD[0]])
        since = parse_time(pod.annotations[LIMITED_AT_ANNOTATION])
    except (KeyError, ValueError):
        return WorkerLimit(worker, obstacle=failure)
    if _is_annotated(pod, pool, rate):
        return WorkerLimit(worker, rate, since, obstacle=failure, is_verified=False)
    return WorkerLimit(worker, obstacle=failure)


def _wanted_annotations(pool: BandwidthPool, rate: int) -> dict[str, str]:
    if pool.spec.enforcement.cni != "Calico":
        return dict.fromkeys(_STANDARD, format_rate(rate))
    burst = min(max(round(rate * BURST_SECONDS), LEAST_BURST_BITS), MOST_BURST_BITS)
    rates = dict.fromkeys(_CALICO, format_rate(rate))
    return rates | dict.fromkeys(_CALICO_BURST, format_rate(burst))


def _is_annotated(pod: Pod, pool: BandwidthPool, rate: int) -> bool:
    present = dict(pod.annotations)
    try:
        parse_time(present.pop(LIMITED_AT_ANNOTATION))
    except (KeyError, ValueError):
        return False
    return pod.marked_by == pool.metadata.uid and present == _wanted_annotations(pool, rate)


def _refusal(pod: Pod) -> Reason | None:
    if pod.is_on_host_network:
        return _ON_HOST_NETWORK
    own = sorted(pod.annotations.keys() - {LIMITED_AT_ANNOTATION})
    if own and pod.marked_by is None:
        return Reason("OwnAnnotation", f"it sets {own[0]} itself, which is left as it is")
    return None


def _limits_by_command(
    workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus
) -> list[WorkerLimit]:
    failure = Reason("CommandFailed", group.retry.message) if group.retry else None
    named, last = sorted(_addressable(workers), key=lambda each: each.joined_at), group.commanded
    found = [WorkerLimit(w, obstacle=_ON_HOST_NETWORK) for w in workers if w.is_on_host_network]
    covered: list[Worker] = []
    if last:
        is_same = last.digest == _digest(named)
        # The call's workers are not kept, so after a change they are recognised by their age.
        older = [each for each in named if each.joined_at <= (last.joined_by or 0)]
        covered = named if is_same else older[: last.workers]
        is_sure = is_same or bool(last.digest and last.joined_by and not failure)
        is_current = is_sure and last.connection == pool.spec.enforcement.connection
        found += [
            WorkerLimit(each, last.rate, last.at, is_current, failure, False) for each in covered
        ]
    rest = named[len(covered) :]
    return found + [WorkerLimit(each, obstacle=failure, confirms_separately=False) for each in rest]


def _set_rate(
    workers: Sequence[Worker], pool: BandwidthPool, group: GroupStatus, rate: int, now: float
) -> SetRate | None:
    named, last = _addressable(workers), group.commanded
    connection = pool.spec.enforcement.connection
    if not (named and connection):
        return None
    digest = _digest(named)
    is_set = last and last.digest and (last.rate, last.connection) == (rate, connection)
    if last and is_set and (last.digest == digest or now < last.at + REST_SECONDS):
        return None
    rates = (group_rate(group.name, rate, named),)
    message = HookMessage("SetRate", pool.metadata.namespace, pool.metadata.name, rates)
    return SetRate(connection, message, digest, max(each.joined_at for each in named) or None)


def _addressable(workers: Sequence[Worker]) -> list[Worker]:
    """Leave out host-network pods. Their address is the node's, which no grant has allowed."""
    return [worker for worker in workers if not worker.is_on_host_network]


def _digest(workers: Sequence[Worker]) -> str:
    # A new pod may be given the address of an old one.
    names = sorted(f"{each.address} {each.pod.uid if each.pod else ''}" for each in workers)
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]
