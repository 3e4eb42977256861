"""What the reader carries from one call to the next."""

from dataclasses import dataclass

from kubepace.policy.progress.loops import Loop
from kubepace.policy.progress.stages import Stage
from kubepace.policy.progress.trust import Doubt
from kubepace.policy.readings import Progress


@dataclass(frozen=True, slots=True, kw_only=True)
class Memory:
    """One for each start of a container. It is stored in a status, so it is small and all JSON."""

    read_until: float | None = None
    """The time of the newest line or value that was read."""
    rule: int | None = None
    """Identifies the rule under which the rest was learnt."""
    series: tuple[str, ...] = ()
    loop: Loop | None = None
    stage: Stage | None = None
    leader: int | None = None
    """The key of the series that is followed."""
    report: Progress | None = None
    text: str | None = None
    """The leader's newest line; without a leader, that of the likeliest series."""
    doubt: str | None = None
    """The name of the Doubt that stands against that line."""
    fault: str | None = None
    """What is wrong with the rule."""

    @property
    def progress(self) -> Progress | None:
        """The newest trusted report."""
        return None if self.doubt else self.report

    @property
    def line(self) -> str | None:
        """The line of that report."""
        return self.text if self.progress else None

    @property
    def note(self) -> str:
        if self.fault:
            return f"Progress cannot be read: {self.fault}."
        if self.progress:
            return "Progress is trusted."
        if self.doubt in Doubt.__members__ and self.doubt:
            return f"Saw '{self.text}', but do not trust it as progress: {Doubt[self.doubt]}."
        return "No progress line was seen yet."
