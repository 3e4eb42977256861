"""The least that turns what one veth has into what it should have. No steps means it is right."""

from collections.abc import Iterator
from dataclasses import replace

from kubepace.policy.shaping import changes, layout
from kubepace.policy.shaping.changes import Step
from kubepace.policy.shaping.kernel import INGRESS, INGRESS_HANDLE, ROOT, Device, Qdisc
from kubepace.policy.shaping.layout import CLASS, HANDLE, MARK, QUEUE_HANDLE, Order


def is_marked(veth: Device, ifb: Device | None) -> bool:
    """The agent has worked on it."""
    has_own_filter = any(each.priority == MARK for each in veth.ingress_filters)
    return ifb is not None or has_own_filter or layout.has_own_root(veth)


def foreign_qdisc(veth: Device, ifb: Device | None) -> str | None:
    """Names the qdisc that is in the way."""
    root, ingress = veth.qdiscs.get(ROOT), veth.qdiscs.get(INGRESS)
    if root and not layout.has_own_root(veth):
        return _name(root)
    return _name(ingress) if ingress and not _has_own_ingress(veth, ifb) else None


def to_shape(veth: Device, ifb: Device | None, order: Order) -> Iterator[Step]:
    # The ifb comes first and goes last: a redirect to a missing device would drop every packet.
    if ifb is None:
        ifb = Device(-1, layout.ifb_name(veth.index), is_up=False)
        yield changes.AddIfb(ifb.name)
    if not ifb.is_up or ifb.alias != layout.alias_for(order):
        yield changes.RaiseIfb(ifb.name, layout.alias_for(order))
    yield from _to_limit(ifb, order, veth.mtu, to_pod=False)
    yield from _to_limit(veth, order, veth.mtu, to_pod=True)
    if INGRESS not in veth.qdiscs:
        yield changes.AddIngress(veth.name)
    if veth.ingress_filters != (layout.redirect_to(ifb.index),):
        yield from _to_end_redirect(veth)
        yield changes.AddRedirect(veth.name, ifb.name)


def to_release(veth: Device, ifb: Device | None) -> Iterator[Step]:
    if _has_own_ingress(veth, ifb):
        yield changes.DeleteQdisc(veth.name, INGRESS, INGRESS_HANDLE)
    else:
        yield from _to_end_redirect(veth)
    if layout.has_own_root(veth):
        yield changes.DeleteQdisc(veth.name, ROOT, HANDLE)
    if ifb:
        yield changes.DeleteIfb(ifb.name)


def _name(qdisc: Qdisc) -> str:
    return f"{qdisc.kind} {qdisc.handle >> 16:x}:"


def _has_own_ingress(veth: Device, ifb: Device | None) -> bool:
    """Every ingress qdisc has the same handle, so it is known by what is in and around it."""
    ingress = veth.qdiscs.get(INGRESS)
    return (
        ingress is not None
        and ingress.kind == "ingress"
        and is_marked(veth, ifb)
        and all(each.priority == MARK for each in veth.ingress_filters)
    )


def _to_end_redirect(veth: Device) -> Iterator[Step]:
    if own := next((each for each in veth.ingress_filters if each.priority == MARK), None):
        yield changes.DeleteFilter(veth.name, INGRESS_HANDLE, replace(own, handle=0))


def _to_limit(device: Device, order: Order, mtu: int, *, to_pod: bool) -> Iterator[Step]:
    root = device.qdiscs.get(ROOT)
    if root != Qdisc("htb", HANDLE, default_class=1) or device.classes.keys() - {CLASS}:
        # The kernel cannot change an htb qdisc, only its classes.
        if root:
            yield changes.DeleteQdisc(device.name, ROOT, root.handle)
        yield changes.AddRoot(device.name)
        device = Device(device.index, device.name)
    yield from _to_except(device, order, to_pod=to_pod)
    if device.classes.get(CLASS) != (bucket := layout.bucket_for(order.rate)):
        yield changes.SetClass(device.name, bucket)
    leaf, queue = device.qdiscs.get(CLASS), layout.queue_for(order.rate, mtu)
    if leaf and (leaf.kind, leaf.handle) != ("tbf", QUEUE_HANDLE):
        yield changes.DeleteQdisc(device.name, CLASS, leaf.handle)
    if leaf != Qdisc("tbf", QUEUE_HANDLE, queue=queue):
        yield changes.SetQueue(device.name, queue)


def _to_except(device: Device, order: Order, *, to_pod: bool) -> Iterator[Step]:
    wanted = [layout.exception_for(each, to_pod=to_pod) for each in order.exceptions]
    in_use = {(each.kind, each.priority, each.protocol) for each in wanted}
    emptied = set()
    for found in device.filters:
        if (found.kind, found.priority, found.protocol) in in_use:
            if found not in wanted:
                yield changes.DeleteFilter(device.name, HANDLE, found)
        elif found.priority not in emptied:
            emptied.add(found.priority)
            yield changes.DeleteFilter(device.name, HANDLE, replace(found, handle=0))
    for each in wanted:
        if each not in device.filters:
            yield changes.AddException(device.name, each)
