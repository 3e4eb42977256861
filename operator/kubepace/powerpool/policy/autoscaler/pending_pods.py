"""MERGED: Counts the pending pods on machines, and claims those.

What one look hands to the next. Tuples, digests and whole seconds keep it under 100 kB.

Sorts the pending pods by their needs, and sets aside those that are written off.

Judges whether waking helps pods, since the scheduler knows rules that we do not.

Pods with equal needs are tried together, in rounds. A round ends when its machines have had room
for a grace, and pods still wait. If none was placed, they are written off. Otherwise the rest get
a wider round. The cohort only shrinks from round to round, so the rounds come to an end.
"""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kubepace.api.resource import Reason
from kubepace.powerpool.policy.autoscaler.fleet import GRACE, Fleet
from kubepace.powerpool.policy.autoscaler.model import Pod, PodRequirements, Stage
from kubepace.powerpool.policy.scheduling.index import mask_of
from kubepace.powerpool.policy.scheduling.packing import Batch, pack

MAX_CASES = 700
MAX_TRIALS = 900
MAX_WRITE_OFFS = 500
MAX_ROLLOUTS = 300


class WakeAttempt(NamedTuple):
    """A machine that was started, or kept from stopping, for a case."""

    machine: str
    pods: int
    """How many are counted on it. Zero once it has refused them."""
    up_at: int | None = None


class GroupState(NamedTuple):
    """Pending pods with equal needs. Those created up to `newest` are its cohort."""

    needs: str
    newest: int
    size: int
    """Of the cohort, when this round of trials began."""
    room_since: int | None = None
    """Since when they have been counted on machines that were on already."""
    spread: int = 0
    """Over how many machines this round spreads them. Zero while no machine has refused them."""
    trials: tuple[WakeAttempt, ...] = ()


class GivenUpGroup(NamedTuple):
    """Nothing more is woken for the pods with these needs that were created up to `newest`."""

    needs: str
    newest: int


class Rollout(NamedTuple):
    token: str
    seen_at: int


@dataclass(frozen=True, slots=True)
class DemandState:
    cases: tuple[GroupState, ...] = ()
    write_offs: tuple[GivenUpGroup, ...] = ()
    written_off_until: int | None = None
    """Stands for the write-offs that there was no space for, whatever their needs."""
    rollouts: tuple[Rollout, ...] = ()
    retry_at: int | None = None
    """When all write-offs end."""


def digest(text: str) -> str:
    return base64.b64encode(hashlib.blake2s(text.encode(), digest_size=6).digest()).decode()


def digest_of(needs: PodRequirements) -> str:
    """The same in every process, which the order of a set is not."""
    choices = [
        [[(test.key, test.operator, sorted(test.values)) for test in term] for term in terms]
        for terms in needs.choices
    ]
    tolerations = [(each.key, each.value, each.effect) for each in needs.tolerations]
    return digest(repr((needs.requests, choices, tolerations, sorted(needs.exclusive))))


def open_case(key: str, pods: Sequence[Pod]) -> GroupState:
    return GroupState(key, math.ceil(max(pod.created_at for pod in pods)), len(pods))


def review(
    case: GroupState, pods: Sequence[Pod], fleet: Fleet, places: Mapping[str, int], now: float
) -> GroupState | GivenUpGroup:
    """`places` has the machines by their digests."""
    followed = (
        _follow(each, pods[0].needs, fleet, places.get(each.machine), now) for each in case.trials
    )
    trials = tuple(each for each in followed if each)
    left = sum(pod.created_at <= case.newest for pod in pods)
    if not left:
        starting = tuple(each for each in trials if each.up_at is None)
        return open_case(case.needs, pods)._replace(trials=starting)
    case = case._replace(size=max(case.size, left), trials=trials)
    if trials and not any(each.pods for each in trials):
        if left == case.size:
            return GivenUpGroup(case.needs, case.newest)
        spread = 2 * min(max(case.spread, 1), case.size - left)
        return GroupState(case.needs, case.newest, left, spread=min(spread, left))
    if case.spread:
        return case
    if not any(each.up_at is not None for each in trials):
        # A workload's pods appear over several looks, and all are tried on the same machines.
        newest = max(case.newest, open_case(case.needs, pods).newest)
        case = case._replace(newest=newest, size=case.size + len(pods) - left)
    oldest = min(pod.created_at for pod in pods)
    if case.room_since is not None and now >= max(case.room_since, oldest) + GRACE:
        return case._replace(room_since=None, spread=1)
    return case


def _follow(
    trial: WakeAttempt, needs: PodRequirements, fleet: Fleet, place: int | None, now: float
) -> WakeAttempt | None:
    """None for a trial that shows nothing: the machine failed, or other pods filled it."""
    if not trial.pods:
        return trial
    if place is None:
        return None
    stage = fleet.machines[place].stage
    if stage in (Stage.BOOTING, Stage.LEAVING) or fleet.machines[place].is_warming_up:
        return trial
    if stage is not Stage.AWAKE:
        return None
    if not fleet.rooms[place].holds(needs) and fleet.could_hold(place, needs):
        return None
    if trial.up_at is None:
        return trial._replace(up_at=math.floor(now))
    return trial._replace(pods=0) if now >= trial.up_at + GRACE else trial


@dataclass(slots=True, eq=False)
class PodGroup:
    """The pods of a case, most urgent first."""

    pods: list[Pod]
    case: GroupState
    is_known: bool
    """The case is in the memory."""
    counted: dict[int, int] = field(default_factory=dict)
    """How many are counted on the machine at each place."""

    @property
    def needs(self) -> PodRequirements:
        return self.pods[0].needs


class _PodGroups:
    def __init__(self, memory: DemandState) -> None:
        self._memory = memory
        self._write_offs: dict[str, int] = {}
        self.waiting: list[PodGroup] = []
        self.given_up: list[Pod] = []

    def gather(
        self, pending: Sequence[Pod], fleet: Fleet, places: Mapping[str, int], now: float
    ) -> None:
        alike: defaultdict[PodRequirements, list[Pod]] = defaultdict(list)
        for pod in pending:
            alike[pod.needs].append(pod)
        cases = {each.needs: each for each in self._memory.cases}
        write_offs = dict(self._memory.write_offs)
        for needs, pods in alike.items():
            key = digest_of(needs)
            case = cases.get(key)
            if key in write_offs:
                pods = self.write_off(GivenUpGroup(key, write_offs[key]), pods)
            if case is None and self._memory.written_off_until is not None:
                pods = self._after(self._memory.written_off_until, pods)
            verdict = review(case, pods, fleet, places, now) if case and pods else None
            if isinstance(verdict, GivenUpGroup):
                pods, verdict = self.write_off(verdict, pods), None
            if pods:
                self.waiting.append(PodGroup(pods, verdict or open_case(key, pods), bool(verdict)))

    def write_off(self, write_off: GivenUpGroup, pods: list[Pod]) -> list[Pod]:
        """Returns the pods that it does not cover."""
        later = self._after(write_off.newest, pods)
        if len(later) < len(pods):
            self._write_offs[write_off.needs] = write_off.newest
        return later

    def remembered(self, cases: Sequence[GroupState]) -> DemandState:
        """The oldest write-offs merge into one when space runs out, so that none is forgotten."""
        until = self._memory.written_off_until
        if until is not None and all(pod.created_at > until for pod in self.given_up):
            until = None
        by_age = sorted((newest, key) for key, newest in self._write_offs.items())
        for newest, _ in by_age[:-MAX_WRITE_OFFS]:
            until = newest if until is None else max(until, newest)
        kept = tuple(GivenUpGroup(key, newest) for newest, key in by_age[-MAX_WRITE_OFFS:])
        ordered = tuple(sorted(cases, key=lambda case: case.needs))
        return replace(self._memory, cases=ordered, write_offs=kept, written_off_until=until)

    def _after(self, newest: int, pods: list[Pod]) -> list[Pod]:
        self.given_up += [pod for pod in pods if pod.created_at <= newest]
        return [pod for pod in pods if pod.created_at > newest]


SHORTEST_REST, LONGEST_REST = 3600.0, 86400.0


@dataclass(frozen=True, slots=True)
class Attendance:
    memory: DemandState
    waiting: int = 0
    given_up: Reason | None = None


def attend_pods(
    fleet: Fleet, pending: Sequence[Pod], memory: DemandState, now: float
) -> Attendance:
    if not pending or (memory.retry_at is not None and now >= memory.retry_at):
        memory = replace(memory, write_offs=(), written_off_until=None, retry_at=None)
    if not pending:
        return Attendance(replace(memory, cases=()))
    places = {digest(name): place for name, place in fleet.places.items()}
    crowds = _PodGroups(memory)
    crowds.gather(pending, fleet, places, now)
    for crowd in crowds.waiting:
        _keep_trials(fleet, crowd, places)
    batches = [(each, batch) for each in crowds.waiting for batch in _batches(fleet, each, now)]
    pack(fleet, [batch for _, batch in batches])
    for crowd, batch in batches:
        for place, count in sorted(batch.placed.items(), key=lambda each: (-each[1], each[0])):
            crowd.counted[place] = crowd.counted.get(place, 0) + count
    ledger = _Ledger(fleet, crowds.waiting, now)
    for crowd in crowds.waiting:
        if ledger.is_full and crowd.case.spread and not crowd.counted and not crowd.case.trials:
            # There is no machine to try for it, and it must not keep new cases out for ever.
            crowds.write_off(GivenUpGroup(crowd.case.needs, crowd.case.newest), crowd.pods)
        else:
            ledger.enter(crowd)
    starting = fleet.ours & ~fleet.at[Stage.AWAKE]
    waiting = sum(
        count
        for crowd in crowds.waiting
        for place, count in crowd.counted.items()
        if starting >> place & 1
    )
    retry_at = (memory.retry_at or _next_trial(crowds.given_up, now)) if crowds.given_up else None
    memory = replace(crowds.remembered(ledger.cases), retry_at=retry_at)
    return Attendance(memory, waiting, _given_up(crowds.given_up))


def _next_trial(given_up: Sequence[Pod], now: float) -> int:
    """The obstacle may pass, or be one machine's. A rest as long as their age backs off."""
    age = now - max(pod.created_at for pod in given_up)
    return math.ceil(now + min(max(age, SHORTEST_REST), LONGEST_REST))


def _keep_trials(fleet: Fleet, crowd: PodGroup, places: Mapping[str, int]) -> None:
    """Pods stay where they were counted, since packing them anew could take one more machine."""
    left = len(crowd.pods)
    for trial in crowd.case.trials:
        if not (count := min(left, trial.pods)):
            continue
        place = places[trial.machine]
        # A machine that has just come up may not have reported its GPUs yet, and keeps its pods.
        if fleet.could_hold(place, crowd.needs):
            count = min(count, fleet.rooms[place].holds(crowd.needs))
        if count:
            fleet.rooms.take(place, crowd.needs, count)
            crowd.counted[place] = count
            left -= count


def _batches(fleet: Fleet, crowd: PodGroup, now: float) -> Iterator[Batch]:
    case, kept = crowd.case, sum(crowd.counted.values())
    if kept == len(crowd.pods) or not all(trial.pods for trial in case.trials):
        return
    allowed = fleet.suiting(crowd.needs)
    refused = sum(now >= pod.created_at + GRACE for pod in crowd.pods) if case.spread else 0
    if refused > kept:
        unlikely = fleet.in_service & ~fleet.just_up
        most = len(crowd.pods)
        if case.spread > 1:
            unlikely |= mask_of(crowd.counted)
            most = math.ceil(case.size / case.spread)
        yield Batch(crowd.needs, refused - kept, allowed & ~unlikely, most)
    if rest := len(crowd.pods) - max(refused, kept):
        yield Batch(crowd.needs, rest, allowed, most=len(crowd.pods))


class _Ledger:
    """Claims a machine only along with a note of it, so that a full memory causes no loop."""

    def __init__(self, fleet: Fleet, crowds: Sequence[PodGroup], now: float) -> None:
        self._fleet, self._now = fleet, now
        self._cases_left = MAX_CASES - sum(each.is_known for each in crowds)
        self._trials_left = MAX_TRIALS - sum(len(each.case.trials) for each in crowds)
        self.is_full = self._cases_left <= 0
        self.cases: list[GroupState] = []

    def enter(self, crowd: PodGroup) -> None:
        if not crowd.is_known and self._cases_left <= 0:
            return
        case = crowd.case
        before = {each.machine: each for each in case.trials}
        trials = {each.machine: each for each in case.trials if not each.pods}
        room_since, named = None, 0
        for place, count in crowd.counted.items():
            machine = self._fleet.machines[place]
            key, pod = digest(machine.name), crowd.pods[named]
            named += count
            if key in before:
                trials[key] = before[key]._replace(pods=count)
            elif self._fleet.in_service >> place & 1:
                room_since = math.floor(self._now) if case.room_since is None else case.room_since
            elif not self._fleet.must_wait(place):
                if self._trials_left <= 0:
                    continue
                self._trials_left -= 1
                trials[key] = WakeAttempt(key, count)
            self._fleet.claim(place, _why(pod, count, machine.name, bool(case.spread)))
        if trials or room_since is not None or case.spread:
            self._cases_left -= not crowd.is_known
            room_since = None if case.spread else room_since
            self.cases.append(case._replace(room_since=room_since, trials=tuple(trials.values())))


def _why(pod: Pod, count: int, machine: str, was_refused: bool) -> Reason:
    who = f"pod {pod.name} is" if count == 1 else f"pod {pod.name} and {count - 1} like it are"
    despite = " despite room on the running nodes" if was_refused else ""
    return Reason("PendingPods", f"{who} pending{despite}, and would fit on {machine}")


def _given_up(pods: Sequence[Pod]) -> Reason | None:
    if not pods:
        return None
    name = min(pod.name for pod in pods)
    who = f"pod {name}" if len(pods) == 1 else f"pod {name} and {len(pods) - 1} more"
    return Reason(
        "StillUnschedulable",
        f"Nothing more is woken for {who} for now: room on a running machine did not help."
        " A pod's events say what the scheduler objects to.",
    )
