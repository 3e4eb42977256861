"""Sends the Wake-on-LAN packets of the machines that name this node as a sender.

A broadcast must come from the machine's own network, which the operator's pod is seldom on. So the
agent watches the PowerNodes that are `PoweringOn`, and repeats each one's packet every 3 s.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from itertools import count

from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.powernode import POWER_NODE, State, Step
from kubepace.api.powerpool import WakeOnLan
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import KubeClient, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import with_view

logger = logging.getLogger(__name__)

REPEAT_SECONDS = 3.0
BACKOFF = Backoff(1, 60)
_ALL = ""


def _trim(record: Json) -> Json:
    status = record.get("status", {})
    entry = status.get("machine", {}).get("wakeOnLan")
    if entry and status.get("step") == Step.SENT:
        with suppress(ValidationError):
            return with_view(record, (record["metadata"]["name"], WakeOnLan.model_validate(entry)))
    return with_view(record, None)


_STARTING = WatchSpec(
    Resource(API_VERSION, POWER_NODE.plural),
    None,
    "",
    _trim,
    lambda _: _ALL,
    f"status.state={State.POWERING_ON}",
)


class WakeOnLanSender:
    """The sender of magic packets. `can_wake` is false while its watch is down."""

    def __init__(self, kube: KubeClient, node: str, on_change: Callable[[], None]) -> None:
        self.can_wake = self._has_complained = False
        self._on_change = on_change
        self._informers, self._node = Informers(kube, cluster_wide=True), node
        self._sent: dict[str, tuple[float, str]] = {}
        """When each machine's last packet left, and why it failed if it did."""

    async def run(self) -> None:
        for failures in count(1):
            try:
                await self._watch()
            except (TerminalError, TransientError) as error:
                self._set_obstacle(str(error))
            await asyncio.sleep(BACKOFF.delay(failures))

    async def _watch(self) -> None:
        """Raise only if the first list fails, which ends the informer and its quick retries."""
        changed = asyncio.Event()
        with closing(Subscriber(changed.set)) as subscriber:
            while True:
                changed.clear()
                starting = await self._informers.views(subscriber, _STARTING, _ALL)
                self._set_obstacle(self._informers.stale_reason(_STARTING))
                # From a stale view it could wake a machine that has since been stopped.
                self._sent = {
                    name: self._send_if_due(name, entry)
                    for name, entry in starting
                    if self.can_wake and self._node in entry.senders
                }
                now = time.monotonic()
                oldest = min((at for at, _ in self._sent.values()), default=now)
                with suppress(TimeoutError):
                    async with asyncio.timeout(oldest + REPEAT_SECONDS - now):
                        await changed.wait()

    def _set_obstacle(self, obstacle: str | None) -> None:
        # This is no warning, since it is normal where power management is switched off.
        if obstacle and not self._has_complained:
            logger.info("Not sending Wake-on-LAN packets: %s", obstacle)
        self._has_complained = obstacle is not None
        if self.can_wake != (obstacle is None):
            self.can_wake = obstacle is None
            self._on_change()

    def _send_if_due(self, name: str, entry: WakeOnLan) -> tuple[float, str]:
        last, now, failure = self._sent.get(name), time.monotonic(), ""
        if last and now < last[0] + REPEAT_SECONDS:
            return last
        try:
            _broadcast(entry)
        except OSError as error:
            failure = error.strerror or type(error).__name__
        if not last or failure != last[1]:
            if failure:
                logger.warning("Cannot wake %s through %s: %s", name, entry.broadcast, failure)
            else:
                logger.info("Waking %s (%s) through %s", name, entry.mac, entry.broadcast)
        return now, failure


def _broadcast(entry: WakeOnLan) -> None:
    card = bytes.fromhex(entry.mac.replace(":", "").replace("-", ""))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setblocking(False)
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
        sender.sendto(b"\xff" * 6 + card * 16, (entry.broadcast, entry.port))
