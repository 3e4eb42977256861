"""MERGED: A netlink socket on which every call has a timeout, and fails as an OutsideError.

Takes a snapshot of the kernel.

Carries out the steps of a plan.

Hears when a device or its traffic control changes, so that drift is repaired at once.
"""

import asyncio
import errno
import os
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import Any

from pyroute2 import AsyncIPRoute, NetlinkError, netlink
from pyroute2.netlink import rtnl
from pyroute2.netlink.rtnl import ndmsg
from pyroute2.netlink.rtnl.ifinfmsg import IFF_UP

from kubepace.bandwidthpool.agent import tc_options
from kubepace.bandwidthpool.agent.policy import traffic_control
from kubepace.bandwidthpool.agent.policy.kernel import (
    INGRESS,
    INGRESS_HANDLE,
    ROOT,
    Address,
    Device,
    Filter,
    Kernel,
    Neighbour,
    Qdisc,
    Route,
)
from kubepace.bandwidthpool.agent.policy.traffic_control import CLASS, HANDLE, QUEUE_HANDLE
from kubepace.bandwidthpool.agent.policy.veth_lookup import NeighbourProbe
from kubepace.common.errors import TerminalError, TransientError, describe

TIMEOUT_SECONDS = 10.0

DUMP: int = netlink.NLM_F_DUMP
DO: int = netlink.NLM_F_ACK
CREATE: int = DO | netlink.NLM_F_CREATE | netlink.NLM_F_EXCL
SET: int = DO | netlink.NLM_F_CREATE | netlink.NLM_F_REPLACE

_NO_SUCH_DEVICE = 2**31 - 1


class KernelError(TransientError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _TrafficControl(netlink.nlmsg):  # type: ignore[misc]
    """A qdisc, class or filter, with its options left as bytes."""

    fields = (
        ("family", "B"),
        ("pad1", "B"),
        ("pad2", "H"),
        ("index", "i"),
        ("handle", "I"),
        ("parent", "I"),
        ("info", "I"),
    )
    nla_map = (("TCA_UNSPEC", "none"), ("TCA_KIND", "asciiz"), ("TCA_OPTIONS", "cdata"))


class Netlink:
    """It belongs to the network namespace in which it is first used."""

    def __init__(self) -> None:
        self.route = AsyncIPRoute(ext_ack=True)
        kinds = (rtnl.RTM_NEWQDISC, rtnl.RTM_NEWTCLASS, rtnl.RTM_NEWTFILTER)
        self.route.marshal.msg_map = self.route.marshal.msg_map | dict.fromkeys(
            kinds, _TrafficControl
        )

    def close(self) -> None:
        self.route.close()

    async def require_net_admin(self) -> None:
        """The kernel checks the right before it looks for the device, so this changes nothing."""
        try:
            await self.control(rtnl.RTM_DELQDISC, DO, index=_NO_SUCH_DEVICE)
        except KernelError as error:
            if error.code == errno.EPERM:
                raise TerminalError(
                    "NoNetAdmin", "The agent needs the capability NET_ADMIN. Run it as root"
                ) from None

    async def call(self, method: str, *arguments: Any, **options: Any) -> list[Any]:
        """Calls a method of pyroute2, and gathers the whole answer."""
        async with _guarded():
            answer = await getattr(self.route, method)(*arguments, **options)
            if hasattr(answer, "__aiter__"):
                return [message async for message in answer]
            return list(answer or ())

    async def control(
        self, command: int, flags: int, kind: str = "", options: bytes = b"", **fields: int
    ) -> list[Any]:
        message = _TrafficControl()
        message.update(fields)
        attributes = (("TCA_KIND", kind), ("TCA_OPTIONS", options))
        message["attrs"] = [each for each in attributes if each[1]]
        flags |= netlink.NLM_F_REQUEST
        return await self.call("nlm_request", message, msg_type=command, msg_flags=flags)


@asynccontextmanager
async def _guarded() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except NetlinkError as error:
        said = error.args[1] if len(error.args) > 1 else None
        raise KernelError(error.code, str(said or os.strerror(error.code))) from error
    except OSError as error:
        raise TransientError(f"netlink failed: {describe(error)}") from error


_ANY_ADDRESS = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_UNICAST, _MADE_BY_KERNEL = 1, 2


async def read_kernel(netlink: Netlink) -> Kernel:
    links = await netlink.call("link", "dump")
    qdiscs: dict[int, dict[int, Qdisc]] = defaultdict(dict)
    for each in await netlink.control(rtnl.RTM_GETQDISC, DUMP):
        if each["handle"]:
            qdisc = tc_options.qdisc_from(each.get_attr("TCA_KIND"), each["handle"], _options(each))
            qdiscs[each["index"]][each["parent"]] = qdisc
    devices = [await _device(netlink, link, qdiscs[link["index"]]) for link in links]
    return Kernel(
        {device.index: device for device in devices},
        await _routes(netlink),
        await _neighbours(netlink),
        await _ports(netlink),
    )


def _options(message: Any) -> bytes:
    return bytes(message.get_attr("TCA_OPTIONS") or b"")


async def _device(netlink: Netlink, link: Any, qdiscs: dict[int, Qdisc]) -> Device:
    device = Device(
        link["index"],
        link.get_attr("IFLA_IFNAME"),
        link.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND") or "",
        link.get_attr("IFLA_MTU"),
        bool(link["flags"] & IFF_UP),
        str(link.get_attr("IFLA_IFALIAS") or ""),
        link.get_attr("IFLA_LINK_NETNSID") is not None,
        qdiscs,
    )
    if traffic_control.has_own_root(device):
        classes = {
            each["handle"]: tc_options.bucket_from(_options(each))
            for each in await netlink.control(rtnl.RTM_GETTCLASS, DUMP, index=device.index)
            if each.get_attr("TCA_KIND") == "htb"
        }
        filters = await _filters(netlink, device, traffic_control.HANDLE)
        device = replace(device, classes=classes, filters=filters)
    if INGRESS in qdiscs and qdiscs[INGRESS].kind == "ingress":
        device = replace(device, ingress_filters=await _filters(netlink, device, INGRESS_HANDLE))
    return device


async def _filters(netlink: Netlink, device: Device, parent: int) -> tuple[Filter, ...]:
    found = []
    for each in await netlink.control(rtnl.RTM_GETTFILTER, DUMP, index=device.index, parent=parent):
        priority, protocol = each["info"] >> 16, socket.ntohs(each["info"] & 0xFFFF)
        kind = each.get_attr("TCA_KIND")
        found.append(
            tc_options.filter_from(kind, priority, protocol, each["handle"], _options(each))
        )
    return tuple(filter(None, found))


async def _routes(netlink: Netlink) -> tuple[Route, ...]:
    routes = []
    for family, anywhere in _ANY_ADDRESS.items():
        for each in await netlink.call("route", "dump", family=family):
            if each["type"] == _UNICAST and each["family"] == family:
                network = ip_network((each.get_attr("RTA_DST") or anywhere, each["dst_len"]))
                via = each.get_attr("RTA_GATEWAY")
                device, gateway = each.get_attr("RTA_OIF") or 0, ip_address(via) if via else None
                routes.append(Route(network, device, gateway, each["proto"] == _MADE_BY_KERNEL))
    return tuple(routes)


async def _neighbours(netlink: Netlink) -> dict[tuple[int, Address], Neighbour]:
    return {
        (each["ifindex"], ip_address(each.get_attr("NDA_DST"))): Neighbour(
            each.get_attr("NDA_LLADDR"), bool(each["state"] & ndmsg.NUD_PERMANENT)
        )
        for family in _ANY_ADDRESS
        for each in await netlink.call("neigh", "dump", family=family)
        if each["family"] == family and not each["state"] & ndmsg.NUD_NOARP
    }


async def _ports(netlink: Netlink) -> dict[tuple[int, str], int]:
    return {
        (bridge, each.get_attr("NDA_LLADDR")): each["ifindex"]
        for each in await netlink.call("fdb", "dump")
        # The permanent entries are the ports' own addresses.
        if (bridge := each.get_attr("NDA_MASTER")) and not each["state"] & ndmsg.NUD_PERMANENT
    }


async def take_step(netlink: Netlink, step: traffic_control.KernelChange) -> None:
    match step:
        case traffic_control.AddIfb():
            await netlink.call("link", "add", ifname=step.device, kind="ifb")
        case traffic_control.RaiseIfb(alias=alias):
            await netlink.call("link", "set", index=_index(step.device), ifalias=alias, state="up")
        case traffic_control.DeleteIfb():
            await netlink.call("link", "del", index=_index(step.device))
        case (
            traffic_control.AddException()
            | traffic_control.AddRedirect()
            | traffic_control.DeleteFilter()
        ):
            await _change_filter(netlink, step)
        case _:
            await _change_queueing(netlink, step)


async def ask(netlink: Netlink, question: NeighbourProbe) -> None:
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


async def _change_queueing(netlink: Netlink, step: traffic_control.KernelChange) -> None:
    match step:
        case traffic_control.AddRoot():
            request = (rtnl.RTM_NEWQDISC, CREATE, "htb", tc_options.for_htb(CLASS - HANDLE))
            parent, handle = ROOT, HANDLE
        case traffic_control.AddIngress():
            request = (rtnl.RTM_NEWQDISC, CREATE, "ingress", b"")
            parent, handle = INGRESS, INGRESS_HANDLE
        case traffic_control.SetClass(bucket=bucket):
            request = (rtnl.RTM_NEWTCLASS, SET, "htb", tc_options.for_class(bucket))
            parent, handle = HANDLE, CLASS
        case traffic_control.SetQueue(queue=queue):
            request = (rtnl.RTM_NEWQDISC, SET, "tbf", tc_options.for_queue(queue))
            parent, handle = CLASS, QUEUE_HANDLE
        case traffic_control.DeleteQdisc(parent=parent, handle=handle):
            request = (rtnl.RTM_DELQDISC, DO, "", b"")
        case _:
            raise TypeError(step)
    await netlink.control(*request, index=_index(step.device), parent=parent, handle=handle)


async def _change_filter(
    netlink: Netlink,
    step: traffic_control.AddException | traffic_control.AddRedirect | traffic_control.DeleteFilter,
) -> None:
    match step:
        case traffic_control.AddException(filter=subject):
            parent, request = HANDLE, _adding(subject)
        case traffic_control.AddRedirect(ifb=ifb):
            subject = traffic_control.redirect_to(_index(ifb))
            parent, request = INGRESS_HANDLE, _adding(subject)
        case traffic_control.DeleteFilter(parent=parent, filter=subject):
            request = (rtnl.RTM_DELTFILTER, DO, subject.kind, b"")
    info = subject.priority << 16 | socket.htons(subject.protocol)
    index = _index(step.device)
    await netlink.control(*request, index=index, parent=parent, handle=subject.handle, info=info)


def _adding(wanted: Filter) -> tuple[int, int, str, bytes]:
    return rtnl.RTM_NEWTFILTER, CREATE, wanted.kind, tc_options.for_filter(wanted)


@contextmanager
def listening(on_news: Callable[[], None]) -> Iterator[None]:
    loop, kind = asyncio.get_running_loop(), socket.SOCK_RAW | socket.SOCK_NONBLOCK
    with socket.socket(socket.AF_NETLINK, kind, socket.NETLINK_ROUTE) as listener:
        listener.bind((0, rtnl.RTMGRP_LINK | rtnl.RTMGRP_TC))

        def drain() -> None:
            # What was said does not matter, nor that some was lost: everything is read afresh.
            with suppress(OSError):
                while listener.recv(1):
                    pass
            on_news()

        loop.add_reader(listener, drain)
        try:
            yield
        finally:
            loop.remove_reader(listener)
