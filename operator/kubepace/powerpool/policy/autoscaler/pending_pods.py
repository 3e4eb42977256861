"""The rule that wakes machines for unschedulable pods, and gives up where that does not help.

The pods are packed onto the fleet, and the machines that they land on are required. Pods stay
counted on a machine that boots for them. Nothing is woken for a pod that fits nowhere.

The scheduler knows rules that the packing does not, so each wake is an attempt. Pods with equal
requirements form a group, which is tried in rounds:

1. A group that stays pending for the grace although a running machine has room gets a sleeping one.
2. If that machine fails to start, or other pods fill it, the group gets another.
3. A round ends once its machines have had room for the grace. If it placed some of the pods, the
   rest get a round on up to twice as many machines. The group only shrinks, so the rounds end.
4. If it placed none, the group is given up, and keeps no machine on. It is tried again after as
   long as its pods have waited, within bounds. A pod that is created later is tried at once.

So 50 replicas that can run nowhere wake one machine, and 50 with an anti-affinity get a machine
each in six rounds. No attempt searches for the machine that the unknown rule would accept.

A gang is a set of pods that start together or not at all. Nothing is woken for one that the whole
fleet is too small for. Otherwise its pods that fit get machines, so that the scheduler can plan its
start, and the grace begins only once the running machines have room for all of them.
"""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field

from kubepace.api.powerpool import MAX_MACHINES
from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.fleet import Fleet, Stage
from kubepace.powerpool.policy.autoscaler.packing import Batch, pack
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.scheduling.fit import Pod, PodRequirements, mask_of


class WakeAttempt(NamedTuple):
    """A machine that was woken, or kept from stopping, for a group."""

    machine: str
    """The digest of its name."""
    pods: int
    """How many pods are counted on it. This is zero once the scheduler has refused them."""
    up_at: int | None = None


class GroupState(NamedTuple):
    """The present round of the pods with one `key` that were created up to `newest`."""

    key: str
    newest: int
    size: int
    """How many of those pods were pending when the round began."""
    fits_running_since: int | None = None
    spread: int = 0
    """Over how many machines the round spreads them. This is zero until a machine is refused."""
    attempts: tuple[WakeAttempt, ...] = ()


class GivenUpGroup(NamedTuple):
    """A record that no machine is woken for the pods with this key created up to `newest`."""

    key: str
    newest: int


class Rollout(NamedTuple):
    """A DaemonSet update, and when it was first seen."""

    key: str
    seen_at: int


@dataclass(frozen=True, slots=True)
class DemandState:
    """The state in `status.demandMemory`. Tuples, digests and whole seconds keep it small."""

    groups: Annotated[tuple[GroupState, ...], Field(alias="cases")] = ()
    given_up: Annotated[tuple[GivenUpGroup, ...], Field(alias="write_offs")] = ()
    given_up_until: Annotated[int | None, Field(alias="written_off_until")] = None
    """A stand-in for the oldest entries once `given_up` is full. Any pod created up to this time
    is given up too, unless its group is being tried."""
    rollouts: tuple[Rollout, ...] = ()
    retry_at: int | None = None
    """When all groups that were given up are tried again."""


@dataclass(frozen=True, slots=True)
class PendingPodsResult:
    """The next state, and what `WakePlan` reports of the pending pods."""

    state: DemandState
    waiting: int = 0
    given_up: Reason | None = None


@dataclass(slots=True, eq=False)
class PodGroup:
    """Pending pods with equal requirements, most urgent first."""

    pods: list[Pod]
    state: GroupState
    is_stored: bool
    awaits_gang: bool = False
    """Whether the running machines have room for only a part of a gang."""
    placed: dict[int, int] = field(default_factory=dict)
    """How many are counted on the machine with each index."""

    @property
    def requirements(self) -> PodRequirements:
        return self.pods[0].requirements


def wake_for_pods(
    fleet: Fleet, pending: Sequence[Pod], state: DemandState, now: float
) -> PendingPodsResult:
    if not pending or (state.retry_at is not None and now >= state.retry_at):
        state = replace(state, given_up=(), given_up_until=None, retry_at=None)
    if not pending:
        return PendingPodsResult(replace(state, groups=()))
    index_of = {digest(name): index for name, index in fleet.index_of.items()}
    given_up = _GivenUp(state)
    groups = list(_group(pending, state, given_up, fleet, index_of, now))
    _place(fleet, groups, index_of, now)
    recorder = _AttemptRecorder(fleet, groups, now)
    for group in groups:
        if recorder.is_full and group.state.spread and not (group.placed or group.state.attempts):
            # There is no machine to try for it, and it must not keep new groups out for ever.
            given_up.add(group.state.key, group.state.newest, group.pods)
        else:
            recorder.require_machines(group)
    starting = fleet.in_pool & ~fleet.at[Stage.AWAKE]
    waiting = sum(n for each in groups for index, n in each.placed.items() if starting >> index & 1)
    tried = tuple(sorted(recorder.groups, key=lambda each: each.key))
    return PendingPodsResult(replace(given_up.state(now), groups=tried), waiting, given_up.why())


@lru_cache(maxsize=2 * MAX_MACHINES)
def digest(text: str) -> str:
    return base64.b64encode(hashlib.blake2s(text.encode(), digest_size=6).digest()).decode()


def _key_of(pod: PodRequirements) -> str:
    """Returns a digest that is the same in every process, which the order of a set is not."""
    selectors = [
        [[(test.key, test.operator, sorted(test.values)) for test in term] for term in terms]
        for terms in pod.node_selectors
    ]
    tolerations = [
        (each.key, each.value, each.effect, *filter(None, [each.comparison]))
        for each in pod.tolerations
    ]
    return digest(repr((pod.requests, selectors, tolerations, sorted(pod.exclusive))))


class _GivenUp:
    """The pending pods that are given up, collected during one decision."""

    def __init__(self, state: DemandState) -> None:
        self._state = state
        self._newest_by_key: dict[str, int] = {}
        self._pods: list[Pod] = []

    def add(self, key: str | None, newest: int, pods: list[Pod]) -> list[Pod]:
        """Gives up the pods that were created up to `newest`, and returns the others."""
        covered = [pod for pod in pods if pod.created_at <= newest]
        self._pods += covered
        if covered and key:
            self._newest_by_key[key] = newest
        return [pod for pod in pods if pod.created_at > newest]

    def state(self, now: float) -> DemandState:
        until, limit = self._state.given_up_until, PARAMETERS.max_given_up
        if until is not None and all(pod.created_at > until for pod in self._pods):
            until = None
        by_age = sorted((newest, key) for key, newest in self._newest_by_key.items())
        for newest, _ in by_age[:-limit]:
            until = newest if until is None else max(until, newest)
        kept = tuple(GivenUpGroup(key, newest) for newest, key in by_age[-limit:])
        retry_at = (self._state.retry_at or self._next_retry(now)) if self._pods else None
        return replace(self._state, given_up=kept, given_up_until=until, retry_at=retry_at)

    def why(self) -> Reason | None:
        if not self._pods:
            return None
        pod = min(self._pods, key=lambda each: each.name)
        more = len({each.name for each in self._pods}) - 1
        who = f"{pod.title} and {more} more" if more else pod.title
        where = "the pod's Events" if pod.kind == "pod" else "the queue"
        return Reason(
            "StillUnschedulable",
            f"No more machines are woken for {who} for now: the scheduler did not use a running"
            f" machine that had room. See {where} for its reason.",
        )

    def _next_retry(self, now: float) -> int:
        # The obstacle may pass, or be one machine's. Waiting as long as the pods' age backs off.
        age = now - max(pod.created_at for pod in self._pods)
        return math.ceil(now + min(max(age, PARAMETERS.shortest_retry), PARAMETERS.longest_retry))


def _group(
    pending: Sequence[Pod],
    state: DemandState,
    given_up: _GivenUp,
    fleet: Fleet,
    index_of: Mapping[str, int],
    now: float,
) -> Iterator[PodGroup]:
    """Yields the groups that are still worth trying, and adds the other pods to `given_up`."""
    alike: defaultdict[PodRequirements, list[Pod]] = defaultdict(list)
    for pod in pending:
        alike[pod.requirements].append(pod)
    stored, newest_given_up = {each.key: each for each in state.groups}, dict(state.given_up)
    for requirements, pods in alike.items():
        awaits_gang = False
        if any(pod.gang > 1 for pod in pods):
            most = fleet.room_at_most(requirements)
            if not (pods := [pod for pod in pods if pod.gang <= most]):
                continue
            awaits_gang = fleet.room_now(requirements) < pods[0].gang
        key = _key_of(requirements)
        group = stored.get(key)
        group = _without_grace(group) if group and awaits_gang else group
        if key in newest_given_up:
            pods = given_up.add(key, newest_given_up[key], pods)
        if group is None and state.given_up_until is not None:
            pods = given_up.add(None, state.given_up_until, pods)
        reviewed = _review_round(group, pods, fleet, index_of, now) if group and pods else None
        if isinstance(reviewed, GivenUpGroup):
            pods, reviewed = given_up.add(key, reviewed.newest, pods), None
        if pods:
            current = reviewed or _first_round(key, pods)
            current = _without_grace(current) if awaits_gang else current
            yield PodGroup(pods, current, bool(reviewed), awaits_gang)


def _without_grace(group: GroupState) -> GroupState:
    attempts = tuple(each._replace(up_at=None) for each in group.attempts)
    return group._replace(fits_running_since=None, attempts=attempts)


def _first_round(key: str, pods: Sequence[Pod]) -> GroupState:
    return GroupState(key, math.ceil(max(pod.created_at for pod in pods)), len(pods))


def _review_round(
    group: GroupState, pods: Sequence[Pod], fleet: Fleet, index_of: Mapping[str, int], now: float
) -> GroupState | GivenUpGroup:
    reviewed = (
        _review_attempt(each, pods[0].requirements, fleet, index_of.get(each.machine), now)
        for each in group.attempts
    )
    attempts = tuple(each for each in reviewed if each)
    left = sum(pod.created_at <= group.newest for pod in pods)
    if not left:
        starting = tuple(each for each in attempts if each.up_at is None)
        return _first_round(group.key, pods)._replace(attempts=starting)
    group = group._replace(size=max(group.size, left), attempts=attempts)
    if attempts and not any(each.pods for each in attempts):
        if left == group.size:
            return GivenUpGroup(group.key, group.newest)
        spread = 2 * min(max(group.spread, 1), group.size - left)
        return GroupState(group.key, group.newest, left, spread=min(spread, left))
    if group.spread:
        return group
    if not any(each.up_at is not None for each in attempts):
        # A workload's pods appear over several reconciles, and all are tried on the same machines.
        newest = max(group.newest, _first_round(group.key, pods).newest)
        group = group._replace(newest=newest, size=group.size + len(pods) - left)
    since, oldest = group.fits_running_since, min(pod.created_at for pod in pods)
    if since is not None and now >= max(since, oldest) + PARAMETERS.scheduler_grace:
        return group._replace(fits_running_since=None, spread=1)
    return group


def _review_attempt(
    attempt: WakeAttempt, pod: PodRequirements, fleet: Fleet, index: int | None, now: float
) -> WakeAttempt | None:
    """Returns None if the attempt shows nothing, as the machine failed or other pods filled it."""
    if not attempt.pods:
        return attempt
    if index is None:
        return None
    machine = fleet.machines[index]
    if machine.stage in (Stage.BOOTING, Stage.LEAVING) or machine.is_warming_up:
        return attempt
    if machine.stage is not Stage.AWAKE:
        return None
    if not fleet.free[index].fits(pod) and fleet.fits_if_empty(index, pod):
        return None
    if attempt.up_at is None:
        return attempt._replace(up_at=math.floor(now))
    is_refused = now >= attempt.up_at + PARAMETERS.scheduler_grace
    return attempt._replace(pods=0) if is_refused else attempt


def _place(fleet: Fleet, groups: list[PodGroup], index_of: Mapping[str, int], now: float) -> None:
    for group in groups:
        _keep_attempts(fleet, group, index_of)
    batches = [(group, batch) for group in groups for batch in _batches(fleet, group, now)]
    if batches:
        pack(fleet.bins(), [batch for _, batch in batches])
    for group, batch in batches:
        for index, count in sorted(batch.placed.items(), key=lambda each: (-each[1], each[0])):
            group.placed[index] = group.placed.get(index, 0) + count


def _keep_attempts(fleet: Fleet, group: PodGroup, index_of: Mapping[str, int]) -> None:
    """Counts pods where they were before, since packing them anew could take one more machine."""
    left = len(group.pods)
    for attempt in group.state.attempts:
        if not (count := min(left, attempt.pods)):
            continue
        index = index_of[attempt.machine]
        # A machine that has just come up may not have reported its GPUs yet, and keeps its pods.
        if fleet.fits_if_empty(index, group.requirements):
            count = min(count, fleet.free[index].fits(group.requirements))
        if count:
            fleet.free.reserve(index, group.requirements, count)
            group.placed[index] = count
            left -= count


def _batches(fleet: Fleet, group: PodGroup, now: float) -> Iterator[Batch]:
    """Yields the pods that have no machine yet. Refused ones avoid the machines in service."""
    state, pods, kept = group.state, group.pods, sum(group.placed.values())
    if kept == len(pods) or not all(attempt.pods for attempt in state.attempts):
        return
    allowed, grace = fleet.selectors.allowing(group.requirements), PARAMETERS.scheduler_grace
    refused = sum(now >= pod.created_at + grace for pod in pods) if state.spread else 0
    if refused > kept:
        unlikely, max_per_node = fleet.in_service & ~fleet.just_up, len(pods)
        if state.spread > 1:
            unlikely |= mask_of(group.placed)
            max_per_node = math.ceil(state.size / state.spread)
        yield Batch(group.requirements, refused - kept, allowed & ~unlikely, max_per_node)
    if rest := len(pods) - max(refused, kept):
        yield Batch(group.requirements, rest, allowed, len(pods))


class _AttemptRecorder:
    """Requires a machine only if the attempt can be stored, so that a full state causes no loop."""

    def __init__(self, fleet: Fleet, groups: Sequence[PodGroup], now: float) -> None:
        self._fleet, self._now = fleet, now
        self._groups_left = PARAMETERS.max_groups - sum(each.is_stored for each in groups)
        self._attempts_left = PARAMETERS.max_attempts - sum(len(g.state.attempts) for g in groups)
        self.is_full = self._groups_left <= 0
        self.groups: list[GroupState] = []

    def require_machines(self, group: PodGroup) -> None:
        if not group.is_stored and self._groups_left <= 0:
            return
        state, fleet = group.state, self._fleet
        before = {each.machine: each for each in state.attempts}
        attempts = {each.machine: each for each in state.attempts if not each.pods}
        since, counted = None, 0
        for index, count in group.placed.items():
            name = fleet.machines[index].name
            key, pod = digest(name), group.pods[counted]
            counted += count
            if key in before:
                attempts[key] = before[key]._replace(pods=count)
            elif fleet.in_service >> index & 1:
                since = state.fits_running_since
                since = math.floor(self._now) if since is None and not group.awaits_gang else since
            elif not fleet.must_wait(index):
                if self._attempts_left <= 0:
                    continue
                self._attempts_left -= 1
                attempts[key] = WakeAttempt(key, count)
            fleet.require(index, _why_required(pod, count, name, bool(state.spread)))
        if attempts or since is not None or state.spread:
            self._groups_left -= not group.is_stored
            state = state._replace(fits_running_since=None if state.spread else since)
            self.groups.append(state._replace(attempts=tuple(attempts.values())))


def _why_required(pod: Pod, count: int, machine: str, was_refused: bool) -> Reason:
    is_alone = count <= pod.gang
    who = f"{pod.title} is" if is_alone else f"{pod.title} and {count - 1} like it are"
    despite = " despite room on the running nodes" if was_refused else ""
    return Reason("PendingPods", f"{who} pending{despite}, and would fit on {machine}")
