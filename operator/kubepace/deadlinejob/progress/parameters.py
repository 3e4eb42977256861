"""The tuned constants of the progress reader. A share is a fraction of the job, from 0 to 1."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ProgressParameters:
    """The thresholds by which reports are trusted, grouped by the module that uses them."""

    # --- trust
    # Threads report slightly out of order, so a dip of this share is no fall.
    jitter: float = 0.01
    # Reports that are further than this below their peak on average have started again.
    max_lag: float = 0.2
    # Scores start high and progress starts low, so a start above this share must prove itself.
    high_start: float = 0.35
    # A series that reaches this share has ended.
    finished: float = 0.95
    # A total may be a little off, but a number beyond this share of it counts something else.
    overrun: float = 1.05
    # A pass that is this many times longer than the one before is the job, and that was set-up.
    longer_pass: float = 6.0
    # A series that would reach 100% in fewer seconds than this is set-up.
    quick_pass_seconds: float = 15.0
    # A series that is worded like set-up is trusted only after this many seconds.
    setup_seconds: float = 30.0
    # A program may go on working for this many seconds after its last report.
    wrap_up_seconds: float = 10.0
    # A program that uses fewer cores than this is idle. A download uses some, so set-up needs more.
    idle_cores: float = 0.005
    setup_idle_cores: float = 0.05
    # A percent may cost this many times the CPU of the percents before it. The factor is wider
    # once trusted, because a resize between two samples blurs the CPU time of the reports between.
    phase_factor: float = 3.5
    trusted_phase_factor: float = 6.0
    # A series may stand still for at least this share of the CPU time that was used before.
    stall_share: float = 0.3
    # The cost of a stage is first estimated from this share of it.
    least_stretch: float = 0.02

    # --- candidates
    # The rows of one table are printed within this many seconds.
    table_seconds: float = 2
    # Two series that are this share apart disagree.
    disagreement: float = 0.05
    # A clearer series takes over unless it is this share ahead of the one that is followed.
    takeover_lead: float = 0.25
    # A count that falls from its start to this share or above may be a countdown.
    countdown_start: float = 0.7
    # A silent series keeps its place for this many seconds, or longer if it is promising.
    keep_seconds: float = 30
    keep_promising_seconds: float = 600

    # --- stages
    # With more parts than this, their count alone is fine enough.
    max_stages: int = 20
    # Fewer parts than this say too little about those to come.
    min_alike: int = 5
    # A count to less than this, on a line of its own, is taken for a heading.
    few_stages: int = 10


PARAMETERS = ProgressParameters()
