"""Reads and changes a node's devices, routes and traffic control through netlink.

Every call has a timeout, and fails with a `TransientError`. The options of htb, tbf and u32 are
encoded at the end of this module, because pyroute2's own codecs cannot read a u32 filter back, or
give a tbf its burst in bytes.
"""

import asyncio
import errno
import os
import socket
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import Any

from pyroute2 import AsyncIPRoute, NetlinkError
from pyroute2.netlink import (
    NLM_F_ACK,
    NLM_F_CREATE,
    NLM_F_DUMP,
    NLM_F_EXCL,
    NLM_F_REPLACE,
    NLM_F_REQUEST,
    nlmsg,
    rtnl,
)
from pyroute2.netlink.rtnl import ifinfmsg, ndmsg

from kubepace.bandwidthpool.agent.policy import kernel
from kubepace.bandwidthpool.agent.policy import traffic_control as tc
from kubepace.bandwidthpool.agent.policy.kernel import Filter, HtbClass, Qdisc, Tbf, U32Key
from kubepace.common.errors import TerminalError, TransientError, describe

TIMEOUT_SECONDS = 10.0

_CREATE = NLM_F_ACK | NLM_F_CREATE | NLM_F_EXCL
_SET = NLM_F_ACK | NLM_F_CREATE | NLM_F_REPLACE
_NO_SUCH_DEVICE = 2**31 - 1
_ANY_ADDRESS = {socket.AF_INET: "0.0.0.0", socket.AF_INET6: "::"}
_UNICAST, _MADE_BY_KERNEL = 1, 2

# The rest are the layouts and attribute numbers of the kernel's pkt_sched.h and pkt_cls.h.
_HEADER = struct.Struct("HH")
_TYPE_BITS = 0x3FFF
_U32 = struct.Struct("I")
_U64 = struct.Struct("Q")
_LARGEST_U32 = 2**32 - 1

# With the link layer named, the kernel needs no table of rates.
_RATE, _ETHERNET = "xB6xI", 1

_HTB_PARMS, _HTB_INIT, _HTB_DIRECT_QLEN, _HTB_RATE64, _HTB_CEIL64 = 1, 2, 5, 6, 7
_HTB = struct.Struct("5I")
_HTB_CLASS = struct.Struct(f"{_RATE}{_RATE}3I8x")
_HTB_VERSION, _RATE_TO_QUANTUM, _QUANTUM, _DIRECT_PACKETS = 3, 10, 65536, 1000

_TBF_PARMS, _TBF_RATE64, _TBF_BURST = 1, 4, 6
_TBF = struct.Struct(f"{_RATE}12xI8x")

_U32_CLASSID, _U32_SEL, _U32_ACT = 1, 5, 7
_SELECTOR, _TERMINAL = struct.Struct("BxB13x"), 1
_KEY_BITS, _KEY_PLACE = struct.Struct("!II"), struct.Struct("i4x")

_ACT_KIND, _ACT_OPTIONS, _MIRRED_PARMS = 1, 2, 2
_MIRRED = struct.Struct("8xi8xiI")
_STOLEN, _EGRESS_REDIRECT = 4, 1


class KernelError(TransientError):
    """A request that the kernel refused, with its errno."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class _TcMessage(nlmsg):  # type: ignore[misc]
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
    """A netlink socket, which belongs to the network namespace in which it is first used."""

    def __init__(self) -> None:
        self._route = AsyncIPRoute(ext_ack=True)
        kinds = (rtnl.RTM_NEWQDISC, rtnl.RTM_NEWTCLASS, rtnl.RTM_NEWTFILTER)
        self._route.marshal.msg_map = self._route.marshal.msg_map | dict.fromkeys(kinds, _TcMessage)

    def close(self) -> None:
        self._route.close()

    async def require_net_admin(self) -> None:
        # The kernel checks the right before it looks for the device, so this changes nothing.
        try:
            await self._tc(rtnl.RTM_DELQDISC, NLM_F_ACK, index=_NO_SUCH_DEVICE)
        except KernelError as error:
            if error.code == errno.EPERM:
                message = "The agent needs the capability NET_ADMIN. Run it as root"
                raise TerminalError("NoNetAdmin", message) from None

    async def read(self) -> kernel.Kernel:
        links = await self._call("link", "dump")
        qdiscs: dict[int, dict[int, Qdisc]] = defaultdict(dict)
        for each in await self._tc(rtnl.RTM_GETQDISC, NLM_F_DUMP):
            if handle := each["handle"]:
                qdisc = _decode_qdisc(each.get_attr("TCA_KIND"), handle, _options(each))
                qdiscs[each["index"]][each["parent"]] = qdisc
        devices = {each["index"]: await self._device(each, qdiscs[each["index"]]) for each in links}
        ports = {
            (bridge, each.get_attr("NDA_LLADDR")): each["ifindex"]
            for each in await self._call("fdb", "dump")
            # The permanent entries are the ports' own addresses.
            if (bridge := each.get_attr("NDA_MASTER")) and not each["state"] & ndmsg.NUD_PERMANENT
        }
        return kernel.Kernel(devices, await self._routes(), await self._neighbours(), ports)

    async def apply(self, change: tc.KernelChange) -> None:
        if isinstance(change, tc.AddIfb):
            await self._call("link", "add", ifname=change.device, kind="ifb")
            return
        index = _index(change.device)
        match change:
            case tc.RaiseIfb(alias=alias):
                await self._call("link", "set", index=index, ifalias=alias, state="up")
            case tc.DeleteIfb():
                await self._call("link", "del", index=index)
            case tc.SetQdisc(parent=parent, qdisc=qdisc):
                flags, options = _SET if qdisc.tbf else _CREATE, _encode_qdisc(qdisc)
                place = {"index": index, "parent": parent, "handle": qdisc.handle}
                await self._tc(rtnl.RTM_NEWQDISC, flags, qdisc.kind, options, **place)
            case tc.DeleteQdisc(parent=parent, handle=handle):
                place = {"index": index, "parent": parent, "handle": handle}
                await self._tc(rtnl.RTM_DELQDISC, NLM_F_ACK, **place)
            case tc.SetClass(settings=settings):
                options = _encode_class(settings)
                place = {"index": index, "parent": tc.HANDLE, "handle": tc.CLASS}
                await self._tc(rtnl.RTM_NEWTCLASS, _SET, "htb", options, **place)
            case tc.AddException(filter=new):
                await self._add_filter(index, tc.HANDLE, new)
            case tc.AddRedirect(ifb=ifb):
                await self._add_filter(index, kernel.INGRESS_HANDLE, tc.redirect_to(_index(ifb)))
            case tc.DeleteFilter(parent=parent, filter=old):
                place = _filter_place(index, parent, old)
                await self._tc(rtnl.RTM_DELTFILTER, NLM_F_ACK, old.kind, **place)

    async def probe(self, probe: kernel.NeighbourProbe) -> None:
        """Have the kernel send an ARP request or a neighbour solicitation."""
        family = socket.AF_INET if probe.address.version == 4 else socket.AF_INET6
        entry = {"ifindex": probe.bridge, "dst": str(probe.address), "family": family}
        if probe.is_cached:
            # The kernel would trust the old answer for several seconds more.
            with suppress(KernelError):
                await self._call("neigh", "del", **entry)
        await self._call("neigh", "replace", **entry, state=ndmsg.NUD_STALE, flags=ndmsg.NTF_USE)

    async def _add_filter(self, index: int, parent: int, new: Filter) -> None:
        options, place = _encode_filter(new), _filter_place(index, parent, new)
        await self._tc(rtnl.RTM_NEWTFILTER, _CREATE, new.kind, options, **place)

    async def _device(self, link: Any, qdiscs: dict[int, Qdisc]) -> kernel.Device:
        index = link["index"]
        device = kernel.Device(
            index,
            link.get_attr("IFLA_IFNAME"),
            link.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND") or "",
            link.get_attr("IFLA_MTU"),
            bool(link["flags"] & ifinfmsg.IFF_UP),
            str(link.get_attr("IFLA_IFALIAS") or ""),
            link.get_attr("IFLA_LINK_NETNSID") is not None,
            qdiscs,
        )
        if tc.has_own_root(device):
            classes = {
                each["handle"]: _decode_class(_options(each))
                for each in await self._tc(rtnl.RTM_GETTCLASS, NLM_F_DUMP, index=index)
                if each.get_attr("TCA_KIND") == "htb"
            }
            device = replace(device, classes=classes, filters=await self._filters(index, tc.HANDLE))
        if kernel.INGRESS in qdiscs and qdiscs[kernel.INGRESS].kind == "ingress":
            filters = await self._filters(index, kernel.INGRESS_HANDLE)
            device = replace(device, ingress_filters=filters)
        return device

    async def _filters(self, index: int, parent: int) -> tuple[Filter, ...]:
        found = []
        for each in await self._tc(rtnl.RTM_GETTFILTER, NLM_F_DUMP, index=index, parent=parent):
            priority, protocol = each["info"] >> 16, socket.ntohs(each["info"] & 0xFFFF)
            kind, handle = each.get_attr("TCA_KIND"), each["handle"]
            found.append(_decode_filter(kind, priority, protocol, handle, _options(each)))
        return tuple(filter(None, found))

    async def _routes(self) -> tuple[kernel.Route, ...]:
        routes = []
        for each in await self._dump("route"):
            if each["type"] == _UNICAST:
                address = each.get_attr("RTA_DST") or _ANY_ADDRESS[each["family"]]
                network, via = ip_network((address, each["dst_len"])), each.get_attr("RTA_GATEWAY")
                device, gateway = each.get_attr("RTA_OIF") or 0, ip_address(via) if via else None
                is_automatic = each["proto"] == _MADE_BY_KERNEL
                routes.append(kernel.Route(network, device, gateway, is_automatic))
        return tuple(routes)

    async def _neighbours(self) -> dict[tuple[int, kernel.Address], kernel.Neighbour]:
        return {
            (each["ifindex"], ip_address(each.get_attr("NDA_DST"))): kernel.Neighbour(
                each.get_attr("NDA_LLADDR"), bool(each["state"] & ndmsg.NUD_PERMANENT)
            )
            for each in await self._dump("neigh")
            if not each["state"] & ndmsg.NUD_NOARP
        }

    async def _dump(self, table: str) -> list[Any]:
        """Read the IPv4 and IPv6 entries of a table."""
        return [
            each
            for family in _ANY_ADDRESS
            for each in await self._call(table, "dump", family=family)
            if each["family"] == family
        ]

    async def _tc(
        self, command: int, flags: int, kind: str = "", options: bytes = b"", /, **fields: int
    ) -> list[Any]:
        message = _TcMessage()
        message.update(fields)
        attributes = (("TCA_KIND", kind), ("TCA_OPTIONS", options))
        message["attrs"] = [each for each in attributes if each[1]]
        flags |= NLM_F_REQUEST
        return await self._call("nlm_request", message, msg_type=command, msg_flags=flags)

    async def _call(self, method: str, *arguments: Any, **options: Any) -> list[Any]:
        """Call a method of pyroute2, and gather the whole answer."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                answer = await getattr(self._route, method)(*arguments, **options)
                if hasattr(answer, "__aiter__"):
                    return [message async for message in answer]
                return list(answer or ())
        except NetlinkError as error:
            said = error.args[1] if len(error.args) > 1 else None
            raise KernelError(error.code, str(said or os.strerror(error.code))) from error
        except OSError as error:
            raise TransientError(f"netlink failed: {describe(error)}") from error


@contextmanager
def monitor(on_change: Callable[[], None]) -> Iterator[None]:
    """Call back whenever a device or its traffic control changes, as `tc monitor` would show."""
    loop, kind = asyncio.get_running_loop(), socket.SOCK_RAW | socket.SOCK_NONBLOCK
    with socket.socket(socket.AF_NETLINK, kind, socket.NETLINK_ROUTE) as listener:
        listener.bind((0, rtnl.RTMGRP_LINK | rtnl.RTMGRP_TC))

        def drain() -> None:
            # The messages do not matter, nor that some are lost, since everything is read afresh.
            with suppress(OSError):
                while listener.recv(1):
                    pass
            on_change()

        loop.add_reader(listener, drain)
        try:
            yield
        finally:
            loop.remove_reader(listener)


def _options(message: Any) -> bytes:
    return bytes(message.get_attr("TCA_OPTIONS") or b"")


def _filter_place(index: int, parent: int, subject: Filter) -> dict[str, int]:
    info = subject.priority << 16 | socket.htons(subject.protocol)
    return {"index": index, "parent": parent, "handle": subject.handle, "info": info}


def _index(device: str) -> int:
    try:
        return socket.if_nametoindex(device)
    except OSError:
        raise KernelError(0, f"{device} is gone") from None


def _encode_qdisc(qdisc: Qdisc) -> bytes:
    if qdisc.kind == "htb":
        settings = _HTB.pack(_HTB_VERSION, _RATE_TO_QUANTUM, qdisc.default_class, 0, 0)
        return _pack({_HTB_INIT: settings, _HTB_DIRECT_QLEN: _U32.pack(_DIRECT_PACKETS)})
    if qdisc.tbf is None:
        return b""
    rate, burst = qdisc.tbf.bytes_per_second, _U32.pack(qdisc.tbf.largest_packet)
    settings = _TBF.pack(_ETHERNET, min(rate, _LARGEST_U32), qdisc.tbf.limit_bytes)
    return _pack({_TBF_PARMS: settings, _TBF_RATE64: _U64.pack(rate), _TBF_BURST: burst})


def _encode_class(htb: HtbClass) -> bytes:
    rate, ceiling = htb.bytes_per_second, htb.ceiling
    rates = (_ETHERNET, min(rate, _LARGEST_U32), _ETHERNET, min(ceiling, _LARGEST_U32))
    settings = _HTB_CLASS.pack(*rates, htb.burst_ticks, htb.ceiling_burst_ticks, _QUANTUM)
    return _pack(
        {_HTB_PARMS: settings, _HTB_RATE64: _U64.pack(rate), _HTB_CEIL64: _U64.pack(ceiling)}
    )


def _encode_filter(wanted: Filter) -> bytes:
    selector = _SELECTOR.pack(_TERMINAL, len(wanted.keys)) + b"".join(
        _KEY_BITS.pack(key.mask, key.value) + _KEY_PLACE.pack(key.offset) for key in wanted.keys
    )
    options = {_U32_CLASSID: _U32.pack(wanted.target), _U32_SEL: selector}
    if wanted.redirect:
        mirred = _pack({_MIRRED_PARMS: _MIRRED.pack(_STOLEN, _EGRESS_REDIRECT, wanted.redirect)})
        options[_U32_ACT] = _pack({1: _pack({_ACT_KIND: b"mirred\0", _ACT_OPTIONS: mirred})})
    return _pack(options)


def _decode_qdisc(kind: str, handle: int, raw: bytes) -> Qdisc:
    if kind == "htb":
        return Qdisc(kind, handle, default_class=_HTB.unpack(_unpack(raw)[_HTB_INIT])[2])
    if kind == "tbf":
        options = _unpack(raw)
        _, rate, limit = _TBF.unpack(options[_TBF_PARMS])
        return Qdisc(kind, handle, tbf=Tbf(_wide(options, _TBF_RATE64, rate), limit))
    return Qdisc(kind, handle)


def _decode_class(raw: bytes) -> HtbClass:
    options = _unpack(raw)
    _, rate, _, ceiling, burst, ceiling_burst, _ = _HTB_CLASS.unpack(options[_HTB_PARMS])
    rate, ceiling = _wide(options, _HTB_RATE64, rate), _wide(options, _HTB_CEIL64, ceiling)
    return HtbClass(rate, ceiling, burst, ceiling_burst)


def _decode_filter(
    kind: str, priority: int, protocol: int, handle: int, raw: bytes
) -> Filter | None:
    """Return None for the hash tables that u32 lists among its filters."""
    if kind != "u32":
        return Filter(kind, priority, protocol, handle=handle)
    options = _unpack(raw)
    if not (selector := options.get(_U32_SEL)):
        return None
    keys = []
    for at in range(_SELECTOR.size, len(selector), _KEY_BITS.size + _KEY_PLACE.size):
        mask, value = _KEY_BITS.unpack_from(selector, at)
        keys.append(U32Key(mask, value, _KEY_PLACE.unpack_from(selector, at + _KEY_BITS.size)[0]))
    [target] = _U32.unpack(options.get(_U32_CLASSID, bytes(4)))
    return Filter(kind, priority, protocol, tuple(keys), target, _redirect(options), handle)


def _redirect(options: dict[int, bytes]) -> int | None:
    actions = [_unpack(each) for each in _unpack(options.get(_U32_ACT, b"")).values()]
    if not actions:
        return None
    if len(actions) > 1 or actions[0].get(_ACT_KIND) != b"mirred\0":
        return 0
    action, direction, device = _MIRRED.unpack(_unpack(actions[0][_ACT_OPTIONS])[_MIRRED_PARMS])
    return int(device) if (action, direction) == (_STOLEN, _EGRESS_REDIRECT) else 0


def _wide(options: dict[int, bytes], kind: int, narrow: int) -> int:
    """The kernel sends 64 bits only for a rate that needs them."""
    return int(_U64.unpack(options[kind])[0]) if kind in options else narrow


def _pack(attributes: dict[int, bytes]) -> bytes:
    return b"".join(
        _HEADER.pack(_HEADER.size + len(value), kind) + value + bytes(-len(value) % 4)
        for kind, value in attributes.items()
    )


def _unpack(raw: bytes) -> dict[int, bytes]:
    attributes, at = {}, 0
    while at + _HEADER.size <= len(raw):
        length, kind = _HEADER.unpack_from(raw, at)
        attributes[kind & _TYPE_BITS] = raw[at + _HEADER.size : at + length]
        at += max(length + -length % 4, _HEADER.size)
    return attributes
