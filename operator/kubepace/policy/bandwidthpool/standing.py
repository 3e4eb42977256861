"""What each worker is really held to, whichever way it is enforced."""

from dataclasses import dataclass

from kubepace.api.resource import Finding
from kubepace.policy.bandwidthpool.snapshot import Worker
from kubepace.policy.tiering.model import SATURATED_SHARE, Load


@dataclass(frozen=True, slots=True)
class Standing:
    worker: Worker
    rate: int | None = None
    """The last limit that it was known to have. It is billed for that until more is known."""
    since: float = 0.0
    is_current: bool = True
    obstacle: Finding | None = None
    answers_alone: bool = True
    """False where one answer stands for the whole group, so that none is worth waiting for."""
    is_verified: bool = True
    """False where the rate has been asked for, and nothing reports that it is applied."""

    def confirms(self, rate: int | None) -> bool:
        return rate is not None and self.rate == rate and self.is_current

    def load_at(self, tier: int | None) -> Load | None:
        """A worker that is still pressed against a slower tier tells nothing of this one."""
        load, rate = self.worker.load, self.rate
        is_held_back = (
            load and rate and tier and rate < tier and load.rate >= SATURATED_SHARE * rate
        )
        return None if is_held_back else load

    @property
    def is_beyond_reach(self) -> bool:
        """No tier limits it, so its traffic is no reason to buy one."""
        return self.rate is None and self.obstacle is not None


ON_HOST_NETWORK = Finding("HostNetwork", "it is on the host's network, which is never limited")
