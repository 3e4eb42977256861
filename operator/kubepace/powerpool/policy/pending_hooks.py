"""The queues of the hooks that run in the background: one for each machine, and one for requests.

A hook is stored in the same write as the change that it reports, and is removed once it has ended.
So a new leader runs those that are left, and repeats one that was cut short. Only the first of a
queue runs at a time, which keeps their order.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from kubepace.api.capacityrequest import CapacityRequest
from kubepace.api.names import CLUES_EXPRESSION_ANNOTATION, CLUES_ID_LABEL
from kubepace.api.pod_resources import CPU, MEMORY, parse_resources
from kubepace.api.powerpool import HookEvent, Hooks, PendingHook, PowerPoolStatus
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.capacity_requests import full_name
from kubepace.powerpool.policy.machine import ManagedMachine
from kubepace.powerpool.policy.snapshot import NO_NODE, Outcome, RunHook

# Sizes are limited in place of counts, since a request's author chooses the length of its selector.
MAX_MACHINE_BYTES, MAX_POOL_BYTES = 8 * 1024, 256 * 1024
_TOO_MANY = Reason("HooksDropped", "Too many hooks are waiting to run, so further ones are dropped")


def update_queues(
    hooks: Hooks,
    status: PowerPoolStatus,
    machines: Mapping[str, ManagedMachine],
    requests: Iterable[CapacityRequest],
    outcomes: Iterable[Outcome],
    now: float,
) -> None:
    """Removes the hooks that have ended, and adds those of this decision and of new `requests`."""
    ended = {each.node: each.action.hook for each in outcomes if isinstance(each.action, RunHook)}

    def updated(
        node: str, old: Sequence[PendingHook] | None, new: Sequence[PendingHook], limit: int
    ) -> list[PendingHook] | None:
        if not (old or new):
            return None
        waiting = old[1:] if old and old[0] == ended.get(node) else old or ()
        queue = [each for each in waiting if hooks.connection_for(each.event)]
        new = [each for each in new if hooks.connection_for(each.event)]
        room = limit - sum(map(_size, queue)) if new else 0
        for hook in new:
            if _size(hook) > room:
                _record_once(status, _TOO_MANY, now)
            else:
                queue.append(hook)
                room -= _size(hook)
        return queue or None

    for name, machine in machines.items():
        calls = machine.calls if machine.pool.may_act or machine.is_releasing else []
        queue = updated(name, machine.status.pending_hooks, calls, MAX_MACHINE_BYTES)
        machine.status.pending_hooks = queue
    # A new leader takes every request that has no answer yet for a new one.
    queued = [each.details for each in status.pending_hooks or ()]
    calls = [c for each in requests if (c := _request_hook(each, now)).details not in queued]
    status.pending_hooks = updated(NO_NODE, status.pending_hooks, calls, MAX_POOL_BYTES)


def next_hook(queue: Sequence[PendingHook] | None) -> RunHook | None:
    return RunHook(queue[0]) if queue else None


def report_abandoned(status: PowerPoolStatus, gone: Collection[ManagedMachine], now: float) -> None:
    if names := sorted(each.name for each in gone if each.status.pending_hooks):
        who = names[0] + (f" and {len(names) - 1} more" if names[1:] else "")
        message = f"The release of {who} waits no longer for hooks that have not run"
        _record_once(status, Reason(_TOO_MANY.reason, message), now)


def _record_once(status: PowerPoolStatus, why: Reason, now: float) -> None:
    if why not in (Reason(each.reason, each.message) for each in status.decisions):
        status.record(why, now)


def _size(hook: PendingHook) -> int:
    return len(hook.model_dump_json().encode())


def _request_hook(request: CapacityRequest, now: float) -> PendingHook:
    """Returns the hook for a new request, with the arguments that CLUES gives its hook."""
    spec, meta = request.spec, request.metadata
    resources = parse_resources(spec.resources)
    selector = spec.selector.to_text() if spec.selector else ""
    details = {
        "id": meta.labels.get(CLUES_ID_LABEL) or full_name(request),
        "cpu": f"{resources.get(CPU, 0) / 1000:g}",
        "memory": str(resources.get(MEMORY, 0)),
        "tasks": str(spec.count),
        "maxPerNode": str(spec.max_per_node or -1),
        "selector": meta.annotations.get(CLUES_EXPRESSION_ANNOTATION, selector),
    }
    return PendingHook(event=HookEvent.REQUEST, at=math.ceil(now), details=details)
