"""Stops a process that has lost its Lease from changing anything, even in mid-reconcile."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar

from kubepace.common.errors import NotSentError

PreSendCheck = Callable[[], Awaitable[None]]
"""Awaited just before a call is sent, which it stops by raising."""

leader_check: ContextVar[Callable[[], bool] | None] = ContextVar("may_act", default=None)
"""Set in the tasks that act as the leader. The listeners write on every replica."""


def require_leader() -> None:
    check = leader_check.get()
    if check and not check():
        raise NotSentError("this replica is not the leader")
