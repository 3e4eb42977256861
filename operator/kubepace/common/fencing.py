"""Fencing: stops a replica that has lost its Lease from changing anything, even in mid-reconcile.

Every client calls `require_leader` just before it sends a write. So a process that was frozen
starts nothing when it thaws, though a call that was already under way can still arrive.

A late status write is refused if the successor has written since, and the successor's next
reconcile corrects a late resize. Events and published metrics are not fenced, since they only
report what the replica did while it led.
"""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from kubepace.common.errors import NotSentError

PreSendCheck = Callable[[], Awaitable[None]]
"""A check that is awaited just before a call is sent. It stops the call by raising."""

leader_check: ContextVar[Callable[[], bool] | None] = ContextVar("leader_check", default=None)
"""Tells whether this replica leads. It is unset in the listeners, which write on every replica."""


def require_leader() -> None:
    check = leader_check.get()
    if check and not check():
        raise NotSentError("this replica is not the leader")
