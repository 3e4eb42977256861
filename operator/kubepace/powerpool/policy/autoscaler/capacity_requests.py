"""The rule that answers CapacityRequests, first in, first out, and requires the booked machines.

A request is Served once all its machines are up, and Attended while they start. Later requests may
start their own machines meanwhile, but are not served before it. While a request lacks room,
neither it nor a later one books anything, or small requests could starve it. One that is too large
for the empty pool is NotServed, and holds up no other.

The scheduler knows nothing of bookings, so a request's own pods count twice until its booking ends.
"""

from collections.abc import Iterator, Mapping, Sequence

from kubepace.api.capacityrequest import CapacityRequest, CapacityRequestSpec, Phase
from kubepace.api.pod_resources import POD_SLOTS, parse_resources
from kubepace.api.resource import Reason
from kubepace.api.selector import LabelRequirement, requirements_of
from kubepace.common.text import plural
from kubepace.powerpool.policy.autoscaler.fleet import Answer, Fleet, Stage
from kubepace.scheduling.fit import (
    NODE_NAME,
    Mask,
    PodRequirements,
    Toleration,
    first_few,
    last,
    mask_of,
    members,
)

_MAX_NAMED = 3


def answer_requests(
    fleet: Fleet, requests: Sequence[CapacityRequest], now: float
) -> dict[str, Answer]:
    """Keeps the bookings of served requests, and returns the answers to waiting ones by UID."""
    for request in requests:
        if request.status.phase is Phase.SERVED and holds_bookings(request, now):
            _book(fleet, request, task_requirements(request.spec), _booked(fleet, request))
    queue = _Queue(fleet)
    return {each.metadata.uid: queue.answer(each) for each in requests if _is_waiting(each, now)}


def holds_bookings(request: CapacityRequest, now: float) -> bool:
    ends_at = request.status.ends_at
    return request.spec.may_act and (ends_at is None or now < ends_at)


def full_name(request: CapacityRequest) -> str:
    return f"{request.metadata.namespace}/{request.metadata.name}".lstrip("/")


def task_requirements(spec: CapacityRequestSpec) -> PodRequirements:
    amounts = parse_resources(spec.resources) | {POD_SLOTS: 1}
    term = requirements_of(spec.selector.to_json()) if spec.selector else ()
    if spec.node_names is not None:
        term += (LabelRequirement(NODE_NAME, "In", frozenset(spec.node_names)),)
    tolerations = tuple(
        Toleration(each.key, each.value if each.operator == "Equal" else None, each.effect or "")
        for each in spec.tolerations
    )
    requests = tuple(sorted(each for each in amounts.items() if each[1] > 0))
    return PodRequirements(requests, ((term,),), tolerations)


def _is_waiting(request: CapacityRequest, now: float) -> bool:
    is_over = request.status.phase in (Phase.SERVED, Phase.NOT_SERVED)
    return not is_over and now < request.metadata.creation_timestamp + request.spec.expires_after


def _booked(fleet: Fleet, request: CapacityRequest) -> Mapping[int, int]:
    """Returns the bookings in the request's status, by the index of the machine."""
    found = ((fleet.index_of.get(each.node), each.tasks) for each in request.status.bookings)
    return {
        i: tasks for i, tasks in found if i is not None and fleet.in_pool >> i & 1 and tasks > 0
    }


def _book(
    fleet: Fleet, request: CapacityRequest, task: PodRequirements, counts: Mapping[int, int]
) -> None:
    why = Reason("Booked", f"CapacityRequest {full_name(request)} has booked it")
    for index, count in counts.items():
        fleet.free.reserve(index, task, count)
        fleet.require(index, why)


class _Tasks:
    """The search for room for the tasks of one request.

    It works on pairs of a set of machines and the number of tasks that each of them gets.
    """

    def __init__(self, fleet: Fleet, request: CapacityRequest) -> None:
        self._fleet, self.request = fleet, request
        self.requirements = task_requirements(request.spec)
        self.count = request.spec.count
        self.max_per_node = request.spec.max_per_node or self.count
        self._allowed = fleet.selectors.allowing(self.requirements) & fleet.in_pool

    def fitting_empty_pool(self) -> int:
        empty = self._fleet.free_if_empty
        groups = empty.by_count(self.requirements, self._allowed, self.max_per_node)
        return sum(tasks * mask.bit_count() for tasks, mask in groups)

    def find_room(self) -> list[tuple[Mask, int]] | None:
        """Returns room for all the tasks, or None. It reserves nothing."""
        found = list(self._still_booked())
        left = self.count - sum(tasks for _, tasks in found)
        among = self._allowed & ~sum(mask for mask, _ in found)
        for tier in self._fleet.tiers(dict(self.requirements.requests)):
            if not left:
                break
            # Room on a machine that is booked already comes before another machine of its tier.
            for position, (mask, tasks) in enumerate(found):
                if left and mask & tier and mask.bit_count() == 1:
                    more = min(left, max(0, self._fitting(last(mask)) - tasks))
                    found[position], left = (mask, tasks + more), left - more
            for mask, tasks in self._fill(tier & among, left):
                found.append((mask, tasks))
                left -= tasks * mask.bit_count()
        return None if left else found

    def is_getting_ready(self, index: int) -> bool:
        """Tells whether the machine has just come up, and still lacks its GPUs or the like."""
        is_new = self._fleet.just_up >> index & 1
        return bool(is_new) and not self._fleet.fits_if_empty(index, self.requirements)

    def _fitting(self, index: int) -> int:
        if not self._allowed >> index & 1:
            return 0
        return min(self.max_per_node, self._fleet.free[index].fits(self.requirements))

    def _still_booked(self) -> Iterator[tuple[Mask, int]]:
        left = self.count
        for index, booked in _booked(self._fleet, self.request).items():
            machine = self._fleet.machines[index]
            has_failed = machine.stage is Stage.ASLEEP and machine.start_failures
            if has_failed or machine.stage is Stage.UNAVAILABLE:
                continue
            room = self.max_per_node if self.is_getting_ready(index) else self._fitting(index)
            if tasks := min(left, booked, room):
                yield 1 << index, tasks
                left -= tasks

    def _fill(self, among: Mask, left: int) -> Iterator[tuple[Mask, int]]:
        """Fills the roomiest machines, and puts the last tasks on the first that holds them."""
        free, task = self._fleet.free, self.requirements
        for tasks, group in free.by_count(task, among, self.max_per_node) if left else ():
            if filled := first_few(group, (left - 1) // tasks):
                yield filled, tasks
                left -= tasks * filled.bit_count()
                among ^= filled
            if filled != group:
                yield first_few(free.fitting(task, among, left), 1), left
                return


class _Queue:
    """The waiting requests of a pool, which are given to `answer` oldest first."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._never_seen = fleet.in_pool & mask_of(
            index for index, each in enumerate(fleet.machines) if each.capacity is None
        )
        self._first_unserved: CapacityRequest | None = None
        self._first_without_room: CapacityRequest | None = None

    def answer(self, request: CapacityRequest) -> Answer:
        tasks = _Tasks(self._fleet, request)
        if not request.spec.may_act:
            reason = "Suspended" if request.spec.suspend else "Recommending"
            return Answer(Phase.PENDING, Reason(reason, self._recommendation(tasks)))
        room = None if self._first_without_room else tasks.find_room()
        if room is not None:
            return self._grant(tasks, {i: count for mask, count in room for i in members(mask)})
        if refusal := self._too_large(tasks):
            return refusal
        if self._first_without_room:
            return Answer(Phase.BLOCKED, _behind(request, self._first_without_room))
        self._first_without_room = request
        return Answer(Phase.BLOCKED, _no_room(request))

    def _grant(self, tasks: _Tasks, counts: Mapping[int, int]) -> Answer:
        fleet, request, name = self._fleet, tasks.request, full_name(tasks.request)
        starting = mask_of(counts) & ~fleet.at[Stage.AWAKE]
        starting |= mask_of(filter(tasks.is_getting_ready, counts))
        _book(fleet, request, tasks.requirements, counts)
        bookings = dict(sorted((fleet.machines[i].name, count) for i, count in counts.items()))
        if starting:
            self._first_unserved = self._first_unserved or request
            message = f"CapacityRequest {name} waits for {self._names(starting)} to come up."
            return Answer(Phase.ATTENDED, Reason("MachinesStarting", message), bookings)
        if self._first_unserved:
            return Answer(Phase.BLOCKED, _behind(request, self._first_unserved), bookings)
        message = f"CapacityRequest {name} has its room on {self._names(mask_of(counts))}."
        return Answer(Phase.SERVED, Reason("Served", message), bookings)

    def _too_large(self, tasks: _Tasks) -> Answer | None:
        fleet, request, fitting = self._fleet, tasks.request, tasks.fitting_empty_pool()
        if fitting >= tasks.count:
            return None
        unknown, names = self._never_seen, request.spec.node_names
        if names is not None:
            unknown &= mask_of(fleet.index_of[name] for name in names if name in fleet.index_of)
        unknown |= mask_of(filter(tasks.is_getting_ready, _booked(fleet, request)))
        short = (
            f"Even when empty, the pool has room for {fitting:,} of the"
            f" {plural(tasks.count, 'task')} of CapacityRequest {full_name(request)}"
        )
        if fitting + unknown.bit_count() * tasks.max_per_node < tasks.count:
            return Answer(Phase.NOT_SERVED, Reason("TooLarge", f"{short}."))
        message = f"{short}, leaving out {self._names(unknown)}, whose size is not known yet."
        return Answer(Phase.BLOCKED, Reason("SizeUnknown", message))

    def _recommendation(self, tasks: _Tasks) -> str:
        if (room := tasks.find_room()) is not None:
            machines = self._names(sum(mask for mask, _ in room))
            return f"CapacityRequest {full_name(tasks.request)} would book {machines}."
        refusal = self._too_large(tasks)
        why = refusal.why if refusal else _no_room(tasks.request)
        return f"It would book nothing. {why.message}"

    def _names(self, machines: Mask) -> str:
        names = [self._fleet.machines[i].name for i in members(first_few(machines, _MAX_NAMED))]
        more = machines.bit_count() - len(names)
        return ", ".join(sorted(names)) + (f" and {more} more" if more else "")


def _behind(request: CapacityRequest, earlier: CapacityRequest) -> Reason:
    # One tenant must not learn the name of another's request.
    is_own = earlier.metadata.namespace == request.metadata.namespace
    ahead = full_name(earlier) if is_own else "an earlier one of another namespace"
    return Reason("BehindAnother", f"CapacityRequest {full_name(request)} waits behind {ahead}.")


def _no_room(request: CapacityRequest) -> Reason:
    return Reason(
        "NoRoomNow",
        f"CapacityRequest {full_name(request)} fits the pool, but the room is in use, booked,"
        " or on machines that are unavailable.",
    )
