"""What one look hands to the next. Tuples, digests and whole seconds keep it under 100 kB."""

import base64
import hashlib
from dataclasses import dataclass
from typing import NamedTuple

from kubepace.policy.power.model import Needs

MAX_CASES = 700
MAX_TRIALS = 900
MAX_WRITE_OFFS = 500
MAX_ROLLOUTS = 300


class Trial(NamedTuple):
    """A machine that was started, or kept from stopping, for a case."""

    machine: str
    pods: int
    """How many are counted on it. Zero once it has refused them."""
    up_at: int | None = None


class Case(NamedTuple):
    """Pending pods with equal needs. Those created up to `newest` are its cohort."""

    needs: str
    newest: int
    size: int
    """Of the cohort, when this round of trials began."""
    room_since: int | None = None
    """Since when they have been counted on machines that were on already."""
    spread: int = 0
    """Over how many machines this round spreads them. Zero while no machine has refused them."""
    trials: tuple[Trial, ...] = ()


class WriteOff(NamedTuple):
    """Nothing more is woken for the pods with these needs that were created up to `newest`."""

    needs: str
    newest: int


class Rollout(NamedTuple):
    token: str
    seen_at: int


@dataclass(frozen=True, slots=True)
class DemandMemory:
    cases: tuple[Case, ...] = ()
    write_offs: tuple[WriteOff, ...] = ()
    written_off_until: int | None = None
    """Stands for the write-offs that there was no space for, whatever their needs."""
    rollouts: tuple[Rollout, ...] = ()
    retry_at: int | None = None
    """When all write-offs end."""


def digest(text: str) -> str:
    return base64.b64encode(hashlib.blake2s(text.encode(), digest_size=6).digest()).decode()


def digest_of(needs: Needs) -> str:
    """The same in every process, which the order of a set is not."""
    choices = [
        [[(test.key, test.operator, sorted(test.values)) for test in term] for term in terms]
        for terms in needs.choices
    ]
    tolerations = [(each.key, each.value, each.effect) for each in needs.tolerations]
    return digest(repr((needs.requests, choices, tolerations, sorted(needs.exclusive))))
