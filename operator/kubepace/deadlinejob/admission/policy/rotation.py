"""The rotation of the webhook's certificate: when a new one is due, and which one is served.

The API server trusts the two newest certificates. The successor is issued when a third of the
present one's life is left, and is served only once every API server has had time to trust it. So
no call fails during a rotation, and replicas need not switch at the same moment.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

BACKDATE_SECONDS = 3600
"""A certificate is valid from this long before its issue, for an API server whose clock is slow."""
LONGEST_WAIT = 600.0


@dataclass(frozen=True, slots=True)
class Certificate:
    """A self-signed serving certificate, with its private key."""

    pem: bytes
    key: bytes = field(repr=False)
    hosts: frozenset[str]
    issued_at: float
    expires_at: float

    def share_of_life(self, share: float) -> float:
        return share * (self.expires_at - self.issued_at)


def usable(stored: Sequence[Certificate], host: str, now: float) -> list[Certificate]:
    """Return those that the API server would accept for this host, in the same order."""
    return [
        each
        for each in stored
        if host in each.hosts and each.issued_at - BACKDATE_SECONDS <= now < each.expires_at
    ]


def needs_successor(newest_first: Sequence[Certificate], now: float) -> bool:
    return not newest_first or now >= (
        newest_first[0].issued_at + newest_first[0].share_of_life(2 / 3)
    )


def to_serve(
    newest_first: Sequence[Certificate], trusted: Collection[bytes], now: float
) -> Certificate:
    """Choose the newest that has long been trusted, or else the oldest."""
    for each in newest_first:
        has_settled = now - each.issued_at >= min(LONGEST_WAIT, each.share_of_life(1 / 8))
        if has_settled and each.pem in trusted:
            return each
    return newest_first[-1]
