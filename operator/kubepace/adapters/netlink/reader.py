"""Takes a snapshot of the kernel."""

import socket
from collections import defaultdict
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import Any

from pyroute2.netlink import rtnl
from pyroute2.netlink.rtnl import ndmsg
from pyroute2.netlink.rtnl.ifinfmsg import IFF_UP

from kubepace.adapters.netlink import options
from kubepace.adapters.netlink.connection import DUMP, Netlink
from kubepace.policy.shaping import layout
from kubepace.policy.shaping.kernel import (
    INGRESS,
    INGRESS_HANDLE,
    Address,
    Device,
    Filter,
    Kernel,
    Neighbour,
    Qdisc,
    Route,
)

_ANY_ADDRESS = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_UNICAST, _MADE_BY_KERNEL = 1, 2


async def read_kernel(netlink: Netlink) -> Kernel:
    links = await netlink.call("link", "dump")
    qdiscs: dict[int, dict[int, Qdisc]] = defaultdict(dict)
    for each in await netlink.control(rtnl.RTM_GETQDISC, DUMP):
        if each["handle"]:
            qdisc = options.qdisc_from(each.get_attr("TCA_KIND"), each["handle"], _options(each))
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
    if layout.has_own_root(device):
        classes = {
            each["handle"]: options.bucket_from(_options(each))
            for each in await netlink.control(rtnl.RTM_GETTCLASS, DUMP, index=device.index)
            if each.get_attr("TCA_KIND") == "htb"
        }
        filters = await _filters(netlink, device, layout.HANDLE)
        device = replace(device, classes=classes, filters=filters)
    if INGRESS in qdiscs and qdiscs[INGRESS].kind == "ingress":
        device = replace(device, ingress_filters=await _filters(netlink, device, INGRESS_HANDLE))
    return device


async def _filters(netlink: Netlink, device: Device, parent: int) -> tuple[Filter, ...]:
    found = []
    for each in await netlink.control(rtnl.RTM_GETTFILTER, DUMP, index=device.index, parent=parent):
        priority, protocol = each["info"] >> 16, socket.ntohs(each["info"] & 0xFFFF)
        kind = each.get_attr("TCA_KIND")
        found.append(options.filter_from(kind, priority, protocol, each["handle"], _options(each)))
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
