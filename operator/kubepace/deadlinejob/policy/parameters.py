"""The tuned numbers of the DeadlineJob decision. The pacing policies have their own."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DecisionParameters:
    """The tuned numbers, grouped by the module that is their main user."""

    # goals.py, on_miss.py and decide.py
    wrap_up_seconds: float = 4.0
    """The time from a container's exit until its Job is complete, or starts its next pod."""
    completion_seconds: float = 30.0
    """How long `onMiss: Stop` spares a job whose work is done but which is not yet complete."""
    release_seconds: float = 300.0
    """How long a deletion waits for a Chronos or Marathon server that does not answer."""

    # accounting.py
    kept_samples: int = 5
    """The number of CPU samples in each run's record."""
    least_slowdown_seconds: float = 5.0
    """The smallest loss of time that the samples can tell from none."""
    slowdown_allowance: float = 1.1
    """The factor on measured lost time, which is too low since a run's end is never sampled."""

    # resize.py and action_results.py
    answer_seconds: float = 3.0
    """How long after a resize a pod's status may still describe the request before it."""
    scheduler_seconds: float = 6.0
    """The same for a pod that has no node yet."""
    confirm_seconds: float = 30.0
    """When an unconfirmed resize is a fault. A kubelet grants one in a second or two."""
    resize_retry_share: float = 0.1
    """The share of the time left after which a refused resize is asked for again."""
    resize_retry_seconds: tuple[float, float] = (10.0, 120.0)
    """The shortest and the longest such wait."""
    action_retry_seconds: int = 15
    """The wait before any other refused action is tried again."""
    worthwhile_change: float = 0.1
    """The smallest relative change worth a resize, while seeking what fits or before a start."""

    # planning.py
    room_seconds: float = 1.5
    """How long a pod that must start waits for its neighbours to shrink."""
    held_room_seconds: float = 20.0
    """The same for a pod that may be held. A busy kubelet takes seconds for a shrink."""
    release_lead_seconds: float = 1.0
    """How long before its latest start a pod is released, even without an order."""
    takeover_seconds: float = 15.0
    """The least time that a new leader takes to hear from every job."""
    order_seconds: float = 0.5
    """The time until the next reconcile of a job whose pod waits for its order."""

    # risk.py
    pending_seconds: float = 10.0
    """How long a pod may wait to start before that counts as a risk."""
    metrics_error_seconds: float = 30.0
    """How long the usage source may fail before that counts as a risk."""
    late_forecast_seconds: float = 20.0
    """How long a forecast must stay late to count, since it swings with the first reports."""
    recovery_share: float = 0.03
    """The share of its time that a job at risk must have to spare before the warning is lifted."""
    ahead_share: float = 0.25
    """The share of its time that a job must have to spare for its pace to be `Ahead`."""
    reserve_slack_share: float = 0.75
    """The share of its slack left at which a job with no time for its whole reserve is warned."""
    reserve_recovery: float = 1.1
    """The factor by which the spare time must pass the reserve before that warning is lifted."""
    usable_share: float = 0.9
    """A program that uses less of its CPU ceiling than this share is its own bottleneck."""

    # advice.py
    advice_room_with_progress: float = 1.1
    """The factor on the forecast work. Advice that is exactly enough is late half of the time."""
    advice_room_without_progress: float = 1.25
    """The same for a forecast that rests on an estimate."""
    advice_apply_seconds: float = 300.0
    """The time that a person is given to read and apply the advice."""
    advice_apply_share: float = 0.15
    """The largest share of the time left that is given for that."""

    # baseline.py and recommend.py
    throttled_share: float = 0.8
    """A run that uses this share of its limit may be held back."""
    same_rate_tolerance: float = 0.1
    """Two rates of CPU use that are this close count as the same."""
    free_delay_share: float = 0.05
    """A run that has lost at most this share of its time counts as not slowed."""
    baseline_tolerance: float = 0.1
    """A baseline that may be wrong by more than this share is marked as estimated."""
    unpaced_run_seconds: float = 30 * 86400.0
    """Programs change, so a baseline from a run that is older than this is marked too."""
    replay_stride: float = 0.05
    """A simulated run decides again after this share of its time left, which bounds its cost."""

    # progress_status.py
    timeline_gap_seconds: float = 10.0
    """The least time between two points of the timeline that have the same CPU."""
    timeline_gap_share: float = 1 / 20
    """The same as a share of the time allowed. This leaves a third of the points for resizes."""

    # requeue.py
    idle_seconds: float = 15.0
    """The usual time until the next reconcile, if no sample or change in the cluster comes."""
    steady_wait_share: float = 0.02
    """The share of its time left for which a steady job waits. Its reserves absorb that much."""
    steady_wait_seconds: float = 300.0
    """The longest such wait."""
    pending_share: float = 0.1
    """A pod with no node is left for this share of the time since its release or last resize."""
    steady_samples: int = 3
    """The number of samples that a run needs before it can count as steady."""
    settling_seconds: float = 60.0
    """The time after a resize in which the samples do not yet show its effect."""
    usage_change_share: float = 0.2
    """A change in use by this share of the allocated CPU ends a steady job's wait."""
    peak_change_share: float = 0.03
    """So does a rise of its peak memory by this share."""
    progress_change_share: float = 0.005
    """So does progress that is this share of the run away from what its use of CPU implies."""


PARAMETERS = DecisionParameters()
