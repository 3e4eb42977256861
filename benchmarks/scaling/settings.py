"""The settings of a LoadScaler that the experiments vary."""

from dataclasses import dataclass, replace

from benchmarks.scaling.experiment import Conditions
from kubepace.api.loadscaler import Bounds, LoadScalerSpec, ScaleDown, ScaleUp, StepMode
from kubepace.simulate.load.replay import LoadScalerRule, without_memory

SATURATED_PERCENT = 99
"""Not searched for: a replica here is limited to its allocation."""


@dataclass(frozen=True)
class Settings:
    """Of a `Proportional` LoadScaler that looks at CPU alone."""

    up_percent: int
    up_after: float
    down_percent: int
    down_after: float
    target_percent: int
    look_back: float = 0

    def __str__(self) -> str:
        return (
            f"up {self.up_percent}% {self.up_after:.0f}s,"
            f" down {self.down_percent}% {self.down_after:.0f}s, target {self.target_percent}%,"
            f" look back {self.look_back:.0f}s"
        )

    def scaled(self, factor: float) -> "Settings":
        return replace(
            self,
            # Use stops at 100% here, so a threshold there would never be passed.
            up_percent=min(95, round(self.up_percent * factor)),
            down_percent=round(self.down_percent * factor),
            target_percent=round(self.target_percent * factor),
        )


def shipped_rule(conditions: Conditions, settings: Settings | None = None) -> LoadScalerRule:
    """With no settings, the defaults."""
    bounds = Bounds(max=conditions.most)
    if settings is None:
        return LoadScalerRule(without_memory(LoadScalerSpec(replicas=bounds)))
    spec = LoadScalerSpec(
        replicas=bounds,
        step=StepMode.PROPORTIONAL,
        target_cpu_percent=settings.target_percent,
        scale_up=ScaleUp(
            cpu_percent=settings.up_percent,
            after=settings.up_after,
            saturated_cpu_percent=SATURATED_PERCENT,
        ),
        scale_down=ScaleDown(
            cpu_percent=settings.down_percent,
            after=settings.down_after,
            look_back=settings.look_back or None,
        ),
    )
    return LoadScalerRule(spec)
