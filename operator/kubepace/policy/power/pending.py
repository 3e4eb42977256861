"""Counts the pending pods on machines, and claims those."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kubepace.api.resource import Finding
from kubepace.policy.power.crowds import Crowd, Crowds
from kubepace.policy.power.demand_memory import (
    MAX_CASES,
    MAX_TRIALS,
    Case,
    DemandMemory,
    Trial,
    WriteOff,
    digest,
)
from kubepace.policy.power.fleet import GRACE, Fleet
from kubepace.policy.power.masks import mask_of
from kubepace.policy.power.model import Pod, Stage
from kubepace.policy.power.packing import Batch, pack

SHORTEST_REST, LONGEST_REST = 3600.0, 86400.0


@dataclass(frozen=True, slots=True)
class Attendance:
    memory: DemandMemory
    waiting: int = 0
    given_up: Finding | None = None


def attend_pods(
    fleet: Fleet, pending: Sequence[Pod], memory: DemandMemory, now: float
) -> Attendance:
    if not pending or (memory.retry_at is not None and now >= memory.retry_at):
        memory = replace(memory, write_offs=(), written_off_until=None, retry_at=None)
    if not pending:
        return Attendance(replace(memory, cases=()))
    places = {digest(name): place for name, place in fleet.places.items()}
    crowds = Crowds(memory)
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
            crowds.write_off(WriteOff(crowd.case.needs, crowd.case.newest), crowd.pods)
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


def _keep_trials(fleet: Fleet, crowd: Crowd, places: Mapping[str, int]) -> None:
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


def _batches(fleet: Fleet, crowd: Crowd, now: float) -> Iterator[Batch]:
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

    def __init__(self, fleet: Fleet, crowds: Sequence[Crowd], now: float) -> None:
        self._fleet, self._now = fleet, now
        self._cases_left = MAX_CASES - sum(each.is_known for each in crowds)
        self._trials_left = MAX_TRIALS - sum(len(each.case.trials) for each in crowds)
        self.is_full = self._cases_left <= 0
        self.cases: list[Case] = []

    def enter(self, crowd: Crowd) -> None:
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
                trials[key] = Trial(key, count)
            self._fleet.claim(place, _why(pod, count, machine.name, bool(case.spread)))
        if trials or room_since is not None or case.spread:
            self._cases_left -= not crowd.is_known
            room_since = None if case.spread else room_since
            self.cases.append(case._replace(room_since=room_since, trials=tuple(trials.values())))


def _why(pod: Pod, count: int, machine: str, was_refused: bool) -> Finding:
    who = f"pod {pod.name} is" if count == 1 else f"pod {pod.name} and {count - 1} like it are"
    despite = " despite room on the running nodes" if was_refused else ""
    return Finding("PendingPods", f"{who} pending{despite}, and would fit on {machine}")


def _given_up(pods: Sequence[Pod]) -> Finding | None:
    if not pods:
        return None
    name = min(pod.name for pod in pods)
    who = f"pod {name}" if len(pods) == 1 else f"pod {name} and {len(pods) - 1} more"
    return Finding(
        "StillUnschedulable",
        f"Nothing more is woken for {who} for now: room on a running machine did not help."
        " A pod's events say what the scheduler objects to.",
    )
