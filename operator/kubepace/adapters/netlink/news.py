"""Hears when a device or its traffic control changes, so that drift is repaired at once."""

import asyncio
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyroute2.netlink import rtnl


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
