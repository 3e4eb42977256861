"""Enforcement by the annotations that network plug-ins read."""

from collections.abc import Iterable, Sequence

from kubepace.api.amounts import format_rate, parse_rate
from kubepace.api.bandwidthpool import BandwidthPool
from kubepace.api.bandwidthpool.status import GroupStatus
from kubepace.api.names import LIMITED_AT_ANNOTATION
from kubepace.api.resource import Finding
from kubepace.api.units import format_time, parse_time
from kubepace.policy.bandwidthpool.snapshot import Annotate, Pod, PodEdit, Worker
from kubepace.policy.bandwidthpool.standing import ON_HOST_NETWORK, Standing

_STANDARD = ("kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth")
_CALICO = ("qos.projectcalico.org/ingressBandwidth", "qos.projectcalico.org/egressBandwidth")
_CALICO_BURST = ("qos.projectcalico.org/ingressBurst", "qos.projectcalico.org/egressBurst")
ANNOTATIONS = (*_STANDARD, *_CALICO, *_CALICO_BURST, LIMITED_AT_ANNOTATION)

# Calico's own burst of 4 Gbit would let a low tier run unlimited for longer than a period.
BURST_SECONDS = 0.1
LEAST_BURST_BITS, MOST_BURST_BITS = 10**6, 4 * 10**9
# So that one look at a large group ends soon, and the next goes on.
EDITS_AT_ONCE = 100

_NOT_LIVE = Finding(
    "NotLive",
    "the stock CNI plug-in reads bandwidth annotations only when a pod is created. Set"
    " enforcement.cni if the cluster runs Cilium or Calico, or else use type Agent",
)


def wanted_annotations(cni: str | None, rate: int) -> dict[str, str]:
    if cni != "Calico":
        return dict.fromkeys(_STANDARD, format_rate(rate))
    burst = min(max(round(rate * BURST_SECONDS), LEAST_BURST_BITS), MOST_BURST_BITS)
    rates = dict.fromkeys(_CALICO, format_rate(rate))
    return rates | dict.fromkeys(_CALICO_BURST, format_rate(burst))


def standing(worker: Worker, pool: BandwidthPool, group: GroupStatus) -> Standing:
    assert worker.pod
    pod, cni = worker.pod, pool.spec.enforcement.cni
    if refusal := _refusal(pod):
        return Standing(worker, obstacle=refusal)
    failure = Finding("AnnotationFailed", group.retry.message) if group.retry else None
    if cni is None:
        return Standing(worker, obstacle=failure or _NOT_LIVE)
    try:
        rate = parse_rate(pod.annotations[_CALICO[0] if cni == "Calico" else _STANDARD[0]])
        since = parse_time(pod.annotations[LIMITED_AT_ANNOTATION])
    except (KeyError, ValueError):
        return Standing(worker, obstacle=failure)
    if _is_annotated(pod, pool, rate):
        return Standing(worker, rate, since, obstacle=failure, is_verified=False)
    return Standing(worker, obstacle=failure)


def annotate(
    workers: Sequence[Worker], pool: BandwidthPool, group: str, rate: int, now: float
) -> Annotate | None:
    wanted = wanted_annotations(pool.spec.enforcement.cni, rate)
    wanted[LIMITED_AT_ANNOTATION] = format_time(now)
    edits = [
        PodEdit(pod, pool.metadata.uid, dict.fromkeys(pod.annotations) | wanted)
        for pod in (worker.pod for worker in workers)
        if pod and not _refusal(pod) and not _is_annotated(pod, pool, rate)
    ]
    return Annotate(tuple(edits[:EDITS_AT_ONCE]), group) if edits else None


def let_go(pods: Iterable[Pod]) -> Annotate | None:
    edits = [PodEdit(pod, None, dict.fromkeys(pod.annotations)) for pod in pods]
    return Annotate(tuple(edits[:EDITS_AT_ONCE])) if edits else None


def _is_annotated(pod: Pod, pool: BandwidthPool, rate: int) -> bool:
    present = dict(pod.annotations)
    try:
        parse_time(present.pop(LIMITED_AT_ANNOTATION))
    except (KeyError, ValueError):
        return False
    wanted = wanted_annotations(pool.spec.enforcement.cni, rate)
    return pod.marked_by == pool.metadata.uid and present == wanted


def _refusal(pod: Pod) -> Finding | None:
    if pod.is_on_host_network:
        return ON_HOST_NETWORK
    own = sorted(pod.annotations.keys() - {LIMITED_AT_ANNOTATION})
    if own and pod.marked_by is None:
        return Finding("OwnAnnotation", f"it sets {own[0]} itself, which is left as it is")
    return None
