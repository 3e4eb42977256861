"""Encodes and decodes the netlink options of htb, tbf and u32, as the kernel lays them out.

pyroute2's own codecs cannot read a u32 filter back, or give a tbf its burst in bytes.
"""

import struct

from kubepace.bandwidthpool.agent.policy.kernel import Filter, HtbClass, Qdisc, Tbf, U32Key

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


def encode_qdisc(qdisc: Qdisc) -> bytes:
    if qdisc.kind == "htb":
        settings = _HTB.pack(_HTB_VERSION, _RATE_TO_QUANTUM, qdisc.default_class, 0, 0)
        return _pack({_HTB_INIT: settings, _HTB_DIRECT_QLEN: _U32.pack(_DIRECT_PACKETS)})
    if qdisc.tbf is None:
        return b""
    rate, burst = qdisc.tbf.bytes_per_second, _U32.pack(qdisc.tbf.largest_packet)
    settings = _TBF.pack(_ETHERNET, min(rate, _LARGEST_U32), qdisc.tbf.limit_bytes)
    return _pack({_TBF_PARMS: settings, _TBF_RATE64: _U64.pack(rate), _TBF_BURST: burst})


def encode_class(htb: HtbClass) -> bytes:
    rate, ceiling = htb.bytes_per_second, htb.ceiling
    rates = (_ETHERNET, min(rate, _LARGEST_U32), _ETHERNET, min(ceiling, _LARGEST_U32))
    settings = _HTB_CLASS.pack(*rates, htb.burst_ticks, htb.ceiling_burst_ticks, _QUANTUM)
    return _pack(
        {_HTB_PARMS: settings, _HTB_RATE64: _U64.pack(rate), _HTB_CEIL64: _U64.pack(ceiling)}
    )


def encode_filter(wanted: Filter) -> bytes:
    selector = _SELECTOR.pack(_TERMINAL, len(wanted.keys)) + b"".join(
        _KEY_BITS.pack(key.mask, key.value) + _KEY_PLACE.pack(key.offset) for key in wanted.keys
    )
    options = {_U32_CLASSID: _U32.pack(wanted.target), _U32_SEL: selector}
    if wanted.redirect:
        mirred = _pack({_MIRRED_PARMS: _MIRRED.pack(_STOLEN, _EGRESS_REDIRECT, wanted.redirect)})
        options[_U32_ACT] = _pack({1: _pack({_ACT_KIND: b"mirred\0", _ACT_OPTIONS: mirred})})
    return _pack(options)


def decode_qdisc(kind: str, handle: int, raw: bytes) -> Qdisc:
    if kind == "htb":
        return Qdisc(kind, handle, default_class=_HTB.unpack(_unpack(raw)[_HTB_INIT])[2])
    if kind == "tbf":
        options = _unpack(raw)
        _, rate, limit = _TBF.unpack(options[_TBF_PARMS])
        return Qdisc(kind, handle, tbf=Tbf(_wide(options, _TBF_RATE64, rate), limit))
    return Qdisc(kind, handle)


def decode_class(raw: bytes) -> HtbClass:
    options = _unpack(raw)
    _, rate, _, ceiling, burst, ceiling_burst, _ = _HTB_CLASS.unpack(options[_HTB_PARMS])
    rate, ceiling = _wide(options, _HTB_RATE64, rate), _wide(options, _HTB_CEIL64, ceiling)
    return HtbClass(rate, ceiling, burst, ceiling_burst)


def decode_filter(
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
