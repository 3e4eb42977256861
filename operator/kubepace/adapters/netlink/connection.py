"""A netlink socket on which every call has a timeout, and fails as an OutsideError."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pyroute2 import AsyncIPRoute, NetlinkError, netlink
from pyroute2.netlink import rtnl

from kubepace.adapters.errors import MistakeError, OutsideError, describe

TIMEOUT_SECONDS = 10.0

DUMP: int = netlink.NLM_F_DUMP
DO: int = netlink.NLM_F_ACK
CREATE: int = DO | netlink.NLM_F_CREATE | netlink.NLM_F_EXCL
SET: int = DO | netlink.NLM_F_CREATE | netlink.NLM_F_REPLACE

_NO_SUCH_DEVICE = 2**31 - 1


class KernelError(OutsideError):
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
                raise MistakeError(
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
        raise OutsideError(f"netlink failed: {describe(error)}") from error
