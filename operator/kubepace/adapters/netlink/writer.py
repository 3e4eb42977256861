"""Carries out the steps of a plan."""

import socket
from contextlib import suppress

from pyroute2.netlink import rtnl
from pyroute2.netlink.rtnl import ndmsg

from kubepace.adapters.netlink import options
from kubepace.adapters.netlink.connection import CREATE, DO, SET, KernelError, Netlink
from kubepace.policy.shaping import changes, layout
from kubepace.policy.shaping.finding import Question
from kubepace.policy.shaping.kernel import INGRESS, INGRESS_HANDLE, ROOT, Filter
from kubepace.policy.shaping.layout import CLASS, HANDLE, QUEUE_HANDLE


async def take_step(netlink: Netlink, step: changes.Step) -> None:
    match step:
        case changes.AddIfb():
            await netlink.call("link", "add", ifname=step.device, kind="ifb")
        case changes.RaiseIfb(alias=alias):
            await netlink.call("link", "set", index=_index(step.device), ifalias=alias, state="up")
        case changes.DeleteIfb():
            await netlink.call("link", "del", index=_index(step.device))
        case changes.AddException() | changes.AddRedirect() | changes.DeleteFilter():
            await _change_filter(netlink, step)
        case _:
            await _change_queueing(netlink, step)


async def ask(netlink: Netlink, question: Question) -> None:
    """Has the kernel send an ARP request or a neighbour solicitation."""
    family = socket.AF_INET if question.address.version == 4 else socket.AF_INET6
    entry = {"ifindex": question.bridge, "dst": str(question.address), "family": family}
    if question.is_remembered:
        # The kernel would trust the old answer for several seconds more.
        with suppress(KernelError):
            await netlink.call("neigh", "del", **entry)
    await netlink.call("neigh", "replace", **entry, state=ndmsg.NUD_STALE, flags=ndmsg.NTF_USE)


def _index(device: str) -> int:
    try:
        return socket.if_nametoindex(device)
    except OSError:
        raise KernelError(0, f"{device} is gone") from None


async def _change_queueing(netlink: Netlink, step: changes.Step) -> None:
    match step:
        case changes.AddRoot():
            request = (rtnl.RTM_NEWQDISC, CREATE, "htb", options.for_htb(CLASS - HANDLE))
            parent, handle = ROOT, HANDLE
        case changes.AddIngress():
            request = (rtnl.RTM_NEWQDISC, CREATE, "ingress", b"")
            parent, handle = INGRESS, INGRESS_HANDLE
        case changes.SetClass(bucket=bucket):
            request = (rtnl.RTM_NEWTCLASS, SET, "htb", options.for_class(bucket))
            parent, handle = HANDLE, CLASS
        case changes.SetQueue(queue=queue):
            request = (rtnl.RTM_NEWQDISC, SET, "tbf", options.for_queue(queue))
            parent, handle = CLASS, QUEUE_HANDLE
        case changes.DeleteQdisc(parent=parent, handle=handle):
            request = (rtnl.RTM_DELQDISC, DO, "", b"")
        case _:
            raise TypeError(step)
    await netlink.control(*request, index=_index(step.device), parent=parent, handle=handle)


async def _change_filter(
    netlink: Netlink, step: changes.AddException | changes.AddRedirect | changes.DeleteFilter
) -> None:
    match step:
        case changes.AddException(filter=subject):
            parent, request = HANDLE, _adding(subject)
        case changes.AddRedirect(ifb=ifb):
            subject = layout.redirect_to(_index(ifb))
            parent, request = INGRESS_HANDLE, _adding(subject)
        case changes.DeleteFilter(parent=parent, filter=subject):
            request = (rtnl.RTM_DELTFILTER, DO, subject.kind, b"")
    info = subject.priority << 16 | socket.htons(subject.protocol)
    index = _index(step.device)
    await netlink.control(*request, index=index, parent=parent, handle=subject.handle, info=info)


def _adding(wanted: Filter) -> tuple[int, int, str, bytes]:
    return rtnl.RTM_NEWTFILTER, CREATE, wanted.kind, options.for_filter(wanted)
