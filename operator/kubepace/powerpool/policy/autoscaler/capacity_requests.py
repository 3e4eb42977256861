"""MERGED: Answers CapacityRequests, first in, first out, and claims the machines that they book.

Finds room in a pool for the tasks of one CapacityRequest.
"""

from collections.abc import Iterator, Mapping, Sequence

from kubepace.api.capacityrequest import CapacityRequest, CapacityRequestSpec, Phase
from kubepace.api.pod_resources import POD_SLOTS, parse_resources
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.fleet import Fleet
from kubepace.powerpool.policy.autoscaler.model import (
    NODE_NAME,
    Answer,
    LabelRequirement,
    PodRequirements,
    Stage,
    Toleration,
)
from kubepace.powerpool.policy.scheduling.index import Mask, first_few, mask_of, members

Lots = list[tuple[Mask, int]]
"""Machines, and how many tasks each of them gets."""


def requirements_of(spec: CapacityRequestSpec) -> PodRequirements:
    amounts = parse_resources(spec.resources) | {POD_SLOTS: 1}
    tests = []
    if spec.selector:
        tests += [
            LabelRequirement(key, "In", frozenset([value]))
            for key, value in spec.selector.match_labels.items()
        ]
        tests += [
            LabelRequirement(each.key, each.operator, frozenset(each.values))
            for each in spec.selector.match_expressions
        ]
    if spec.node_names is not None:
        tests.append(LabelRequirement(NODE_NAME, "In", frozenset(spec.node_names)))
    return PodRequirements(
        requests=tuple(sorted(each for each in amounts.items() if each[1] > 0)),
        choices=((tuple(tests),),),
        tolerations=tuple(
            Toleration(
                each.key, each.value if each.operator == "Equal" else None, each.effect or ""
            )
            for each in spec.tolerations
        ),
    )


class Tasks:
    def __init__(self, fleet: Fleet, request: CapacityRequest) -> None:
        self._fleet, self._request = fleet, request
        self.needs = requirements_of(request.spec)
        self.count = request.spec.count
        self.most = request.spec.max_per_node or self.count
        self._allowed = fleet.suiting(self.needs) & fleet.ours

    def capacity(self) -> int:
        """How many the pool would hold if it were all up and empty."""
        levels = self._fleet.empty_rooms.levels(self.needs, self._allowed, self.most)
        return sum(tasks * mask.bit_count() for tasks, mask in levels)

    def among(self, machines: Mask) -> Mask:
        """Those that the request does not rule out by their names."""
        names, places = self._request.spec.node_names, self._fleet.places
        if names is None:
            return machines
        return machines & mask_of(places[name] for name in names if name in places)

    def find(self) -> Lots | None:
        """Room for all of them, or None. It takes nothing."""
        lots = list(self._kept())
        left = self.count - sum(tasks for _, tasks in lots)
        among = self._allowed & ~sum(mask for mask, _ in lots)
        for tier in self._fleet.tiers(dict(self.needs.requests)):
            if not left:
                break
            # Room on a machine that is booked already comes before another of its kind.
            for index, (mask, tasks) in enumerate(lots):
                if left and mask & tier and mask.bit_count() == 1:
                    more = min(left, max(0, self._holds(mask.bit_length() - 1) - tasks))
                    lots[index], left = (mask, tasks + more), left - more
            for mask, tasks in self._fill(tier & among, left):
                lots.append((mask, tasks))
                left -= tasks * mask.bit_count()
        return None if left else lots

    def _holds(self, place: int) -> int:
        if not self._allowed >> place & 1:
            return 0
        return min(self.most, self._fleet.rooms[place].holds(self.needs))

    def is_getting_ready(self, place: int) -> bool:
        """It has just come up, and lacks what it had before, such as its GPUs."""
        is_new = self._fleet.just_up >> place & 1
        return bool(is_new) and not self._fleet.could_hold(place, self.needs)

    def _kept(self) -> Iterator[tuple[Mask, int]]:
        left = self.count
        for place, booked in booked_places(self._fleet, self._request).items():
            machine = self._fleet.machines[place]
            has_failed = machine.stage is Stage.ASLEEP and machine.start_failures
            if has_failed or machine.stage is Stage.UNAVAILABLE:
                continue
            room = self.most if self.is_getting_ready(place) else self._holds(place)
            if tasks := min(left, booked, room):
                yield 1 << place, tasks
                left -= tasks

    def _fill(self, among: Mask, left: int) -> Iterator[tuple[Mask, int]]:
        """The roomiest machines, and for the last tasks the first machine that holds them."""
        rooms = self._fleet.rooms
        for tasks, level in rooms.levels(self.needs, among, self.most) if left else ():
            if filled := first_few(level, (left - 1) // tasks):
                yield filled, tasks
                left -= tasks * filled.bit_count()
                among ^= filled
            if filled != level:
                yield first_few(rooms.holding(self.needs, among, left), 1), left
                return


def booked_places(fleet: Fleet, request: CapacityRequest) -> Mapping[int, int]:
    found = ((fleet.places.get(each.node), each.tasks) for each in request.status.bookings)
    return {
        place: tasks
        for place, tasks in found
        if place is not None and fleet.ours >> place & 1 and tasks > 0
    }


def by_place(lots: Lots) -> dict[int, int]:
    return {place: tasks for mask, tasks in lots for place in members(mask)}


_NAMED = 3


def answer_requests(
    fleet: Fleet, requests: Sequence[CapacityRequest], now: float
) -> dict[str, Answer]:
    for request in requests:
        if request.spec.may_act and _is_held(request, now):
            _book(fleet, request, requirements_of(request.spec), booked_places(fleet, request))
    waiting = [each for each in requests if _is_waiting(each, now)]
    queue = _Queue(fleet)
    return {each.metadata.uid: queue.answer(each) for each in waiting}


def _is_held(request: CapacityRequest, now: float) -> bool:
    status = request.status
    return status.phase is Phase.SERVED and (status.ends_at is None or now < status.ends_at)


def _is_waiting(request: CapacityRequest, now: float) -> bool:
    is_over = request.status.phase in (Phase.SERVED, Phase.NOT_SERVED)
    return not is_over and now < request.metadata.creation_timestamp + request.spec.expires_after


def _book(
    fleet: Fleet, request: CapacityRequest, needs: PodRequirements, tasks: Mapping[int, int]
) -> None:
    why = Reason("Booked", f"CapacityRequest {_name(request)} has booked it")
    for place, count in tasks.items():
        fleet.rooms.take(place, needs, count)
        fleet.claim(place, why)


class _Queue:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._unseen = fleet.ours & mask_of(
            place for place, each in enumerate(fleet.machines) if each.shape is None
        )
        self._unserved: CapacityRequest | None = None
        self._without_room: CapacityRequest | None = None

    def answer(self, request: CapacityRequest) -> Answer:
        tasks = Tasks(self._fleet, request)
        if not request.spec.may_act:
            return Answer(Phase.PENDING, self._advice(request, tasks))
        # Nothing is booked behind a request that lacks room, or small ones could starve it.
        lots = None if self._without_room else tasks.find()
        if lots is not None:
            return self._booked(request, tasks, by_place(lots))
        if refusal := self._oversized(request, tasks):
            return refusal
        if self._without_room:
            return Answer(Phase.BLOCKED, _behind(request, self._without_room))
        self._without_room = request
        return Answer(Phase.BLOCKED, _no_room(request))

    def _booked(self, request: CapacityRequest, tasks: Tasks, places: Mapping[int, int]) -> Answer:
        fleet, name = self._fleet, _name(request)
        starting = mask_of(places) & ~fleet.at[Stage.AWAKE]
        starting |= mask_of(place for place in places if tasks.is_getting_ready(place))
        _book(fleet, request, tasks.needs, places)
        bookings = dict(sorted((fleet.machines[at].name, count) for at, count in places.items()))
        if starting:
            self._unserved = self._unserved or request
            message = f"CapacityRequest {name} waits for {self._list(starting)} to come up."
            return Answer(Phase.ATTENDED, Reason("MachinesStarting", message), bookings)
        if self._unserved:
            return Answer(Phase.BLOCKED, _behind(request, self._unserved), bookings)
        message = f"CapacityRequest {name} has its room on {self._list(mask_of(places))}."
        return Answer(Phase.SERVED, Reason("Served", message), bookings)

    def _oversized(self, request: CapacityRequest, tasks: Tasks) -> Answer | None:
        """Such a request holds up no other."""
        capacity = tasks.capacity()
        if capacity >= tasks.count:
            return None
        booked = booked_places(self._fleet, request)
        unknown = tasks.among(self._unseen) | mask_of(filter(tasks.is_getting_ready, booked))
        short = (
            f"Even when empty, the pool has room for {capacity} of the {tasks.count} tasks"
            f" of CapacityRequest {_name(request)}"
        )
        if capacity + unknown.bit_count() * tasks.most < tasks.count:
            return Answer(Phase.NOT_SERVED, Reason("TooLarge", f"{short}."))
        message = f"{short}, leaving out {self._list(unknown)}, whose size is not known yet."
        return Answer(Phase.BLOCKED, Reason("SizeUnknown", message))

    def _advice(self, request: CapacityRequest, tasks: Tasks) -> Reason:
        if (lots := tasks.find()) is not None:
            machines = self._list(sum(mask for mask, _ in lots))
            message = f"CapacityRequest {_name(request)} would book {machines}."
        else:
            refusal = self._oversized(request, tasks)
            message = (
                f"It would book nothing. {(refusal.why if refusal else _no_room(request)).message}"
            )
        return Reason("Suspended" if request.spec.suspend else "Recommending", message)

    def _list(self, machines: Mask) -> str:
        names = [self._fleet.machines[at].name for at in members(first_few(machines, _NAMED))]
        more = machines.bit_count() - len(names)
        return ", ".join(sorted(names)) + (f" and {more} more" if more else "")


def _name(request: CapacityRequest) -> str:
    return f"{request.metadata.namespace}/{request.metadata.name}".lstrip("/")


def _behind(request: CapacityRequest, earlier: CapacityRequest) -> Reason:
    # The name of another tenant's request is not for this one to read.
    is_own = earlier.metadata.namespace == request.metadata.namespace
    ahead = _name(earlier) if is_own else "an earlier one of another namespace"
    return Reason("BehindAnother", f"CapacityRequest {_name(request)} waits behind {ahead}.")


def _no_room(request: CapacityRequest) -> Reason:
    return Reason(
        "NoRoomNow",
        f"CapacityRequest {_name(request)} fits the pool, but the room is in use, booked,"
        " or on machines that are unavailable.",
    )
