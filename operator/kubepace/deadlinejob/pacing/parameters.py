"""The tuned constants of the pacing policies.

They were settled by simulation, so check a change with the `pacing_*` benchmarks. A *spread* is
the standard deviation of the logarithm of an amount of work, so 0.25 is about 25% either way. A
*risk* is the chance that a run has more work than is planned for.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class PacingParameters:
    """Every tuned constant of pacing, grouped by the module that uses it."""

    # --- model: delays, in seconds at the usual sample period. `Goal` scales them to its own.
    # The kubelet's counter moves every 10 to 18 s.
    usual_period: float = 15.0
    # Faster samples bring no faster news: a rate takes seconds to measure, and a resize to act.
    shortest_period: float = 7.5
    stale_after: float = 45.0
    feedback_delay: float = 30.0
    blind_spot: float = 12.0
    reaction_delay: float = 20.0

    # --- observe
    # Over fewer seconds than this, the jitter of the scheduler and the sampler drowns the rate.
    shortest_interval: float = 5.0
    # Use is averaged over this share of the time allowed, so that a pause for I/O is no slowdown.
    smoothing_share: float = 0.01
    # Below this share of its cores, a program is slowed rather than just imperfectly busy.
    full_use: float = 0.9
    # A resize by a smaller factor does not show whether use follows, since noise would decide.
    significant_resize: float = 1.1
    # Use follows a resize if it moves at least this share of the way that the cores did.
    following_share: float = 0.25
    # Use that is this factor away from a ceiling shows that the program is in another phase.
    ceiling_tolerance: float = 1.1
    # A restart may take this many times as long as it is said to.
    slow_restart: float = 1.5
    # The recent cost of progress is taken over about this share of the run.
    recent_share: float = 0.03
    # A run wants more if it uses this share of its request, or stalls for this share of the time.
    saturated_use: float = 0.85
    saturated_pressure: float = 0.15
    # A rate or a size that reaches this share of another counts as the same.
    nearly_equal: float = 0.9

    # --- estimate
    # People who guess a job's work are often a quarter out, and seldom by a factor of two.
    guess_spread: float = 0.25
    # Nothing repeats exactly: caches, clock speeds and neighbours all move CPU time.
    least_spread: float = 0.02
    # The runs of one job are taken to scatter this much, until enough of them say otherwise.
    run_spread: float = 0.08
    # Jobs are hours apart, on other nodes and inputs, so even equal ones leave this spread.
    job_spread: float = 0.05
    # A run further than this many typical deviations from the median counts as only that far.
    odd_run_deviations: float = 4.0
    # Programs have phases of about this share of the run, whose cost differs by this spread.
    phase_share: float = 0.4
    phase_spread: float = 0.18
    # Reports are this inexact: they are rounded, and omit work before the first or after the last.
    report_error: float = 0.007
    # Most programs count in whole percents, so a finer stride promises no earlier report.
    finest_report: float = 0.01
    # Reports further apart than this can hide a whole phase, whose cost has this spread.
    sparse_reports: float = 0.05
    hidden_spread: float = 0.35
    # A pod whose image is on the node starts in about this many seconds.
    usual_start: float = 5.0
    # Efficiency has this floor, so that a program that waits does not make forecasts infinite.
    least_efficiency: float = 0.05
    # A program that has `cpu.max` and uses less than this share of it has no use for more.
    idle_at_max: float = 0.75
    # This many deviations past the usual work, a run is taken to be the expected outlier.
    outlier_confirmed: float = 1.8
    # Low use is taken for the usual waiting until a run has waited this many times as long.
    usual_waiting: float = 1.5

    # --- history_estimate
    # Older runs than these say more about an older program or input than about this one.
    runs_considered: int = 20
    # Each run counts this much of the one after it, since growth itself changes.
    history_fading: float = 0.96
    # These are the prior chances of each trend. Data mostly grows, and to miss that is to be late.
    flat_prior: float = 0.44
    growing_prior: float = 0.53
    shrinking_prior: float = 0.03
    # A trend usually has this slope for each run, give or take the spread.
    usual_slope: float = 0.085
    slope_spread: float = 0.05
    # Growth is uneven, so the next step may differ from the slope by this share of it.
    uneven_step: float = 0.5
    # Growth may also have begun only this many runs ago, each with this prior chance.
    onsets: tuple[int, ...] = (3, 5, 8, 12)
    onset_prior: float = 0.06
    # One run is no trend, so such growth must show this slope without the last run.
    least_slope: float = 0.02
    # Only after this many runs is there a flat level for growth to depart from.
    settled_after: int = 4
    # A run is on another level if it is this many typical steps away, and this far in logarithms.
    jump_steps: float = 6.0
    least_jump: float = 0.28
    # A further level may be mere scatter, so it counts as a deviation of this share of a jump.
    level_as_scatter: float = 0.4
    # A fit loses this much log-likelihood for each further level: one run in fifty is odd.
    level_cost: float = 4.0
    # A run stands alone if it is this many of the others' largest step away, and this factor.
    lone_steps: float = 3.0
    lone_factor: float = 1.6
    # A run that is this many times smaller than another had nothing to do.
    empty_factor: float = 20.0
    # A last run this many deviations above a settled trend has left it.
    leap_deviations: float = 3.0
    # A level that the job dropped from may return for this many runs, which outlasts a weekend.
    drop_remembered: int = 5
    # The share of a run that is the same for any input is one of these, with these prior chances.
    fixed_shares: tuple[float, ...] = (0.0, 0.1, 0.25, 0.45, 0.7, 0.9, 1.0)
    fixed_share_priors: tuple[float, ...] = (0.4, 0.2, 0.14, 0.1, 0.06, 0.03, 0.07)
    # Even an empty input takes this share of a typical run.
    empty_input_share: float = 0.01
    # Cost need not stay linear, so each e-fold beyond the largest size seen adds this spread.
    beyond_spread: float = 0.12
    # The scatter of few runs is itself unsure, so it is widened by this over their number cubed.
    few_runs_widening: float = 3.0
    # If none of this many last runs had a size hint, older hints are out of date.
    hint_lifetime: int = 5

    # --- run_profile
    # This many runs let a median pass over an odd one, and are few enough to follow a new release.
    recent_runs: int = 3
    # A run with less than this share of a full one's work does not show how the program works.
    light_run: float = 0.25
    # A run is recorded as having had spare cores if it used less than this share of them.
    busy_share: float = 0.75
    # Runs differ in their work, so a wait within this share of the work may have begun already.
    wait_tolerance: float = 0.15

    # --- required_cpu. Below `required`, a run is raised to `raise` times that. It starts at, or
    # comes down to, `settle` times that, and gives CPU back above `surplus` times the latter. The
    # gaps keep the next sample from undoing a resize. For a plain lower bound, all three
    # `steady` factors apply to the bound.
    steady_raise: float = 1.2
    steady_settle: float = 1.1
    steady_surplus: float = 1.6
    # Time that is kept back is at most this share of the time left, so it is spent as the
    # deadline nears instead of forcing a sprint towards an earlier one.
    most_kept_back: float = 0.4
    # With progress, a run builds a lead of this share of the time allowed, or of the time left.
    lead: float = 0.14
    most_lead: float = 0.28
    # Work with this risk must still fit by a sprint after this share of the time left.
    progress_risk: float = 0.2
    progress_steady_share: float = 0.5
    # A sprint may itself be slowed, so only this share of it is counted on.
    sprint_yield: float = 0.8
    # After the last report no error shows any more, so the rest is paced with this risk.
    last_report_risk: float = 0.05
    progress_raise: float = 1.08
    progress_settle: float = 1.12
    progress_surplus: float = 2.2
    # A run that leaves cores idle is raised by more: only a clear step shows whether use follows.
    raise_per_idle_share: float = 0.25
    # Without progress, the risk and the share of time kept back grow with the spread.
    risk_per_spread: float = 2.4
    kept_back_per_spread: float = 0.34
    # However wide the estimate, the pace stays close to its median.
    most_risk: float = 0.53
    # Work with this risk must still fit by a sprint after this share of the time left.
    no_progress_risk: float = 0.15
    no_progress_steady_share: float = 0.79
    # That risk is lower with a history, whose few jobs may understate the spread or hide a trend.
    history_risk: float = 0.06
    # Work that fills more of the time allowed even at `cpu.max` is not worth insuring against.
    most_insured: float = 0.73
    no_progress_raise: float = 1.035
    no_progress_settle: float = 1.09
    no_progress_surplus: float = 1.18
    # A raise covers the next stretch of uncertainty as well, or raises would follow each other.
    raise_per_spread: float = 0.87
    # Without progress a slowdown has only this weight, since the padding absorbs a passing one.
    slowdown_weight: float = 0.5
    # In these last seconds there is no time to watch a guess fail, so this many times it must fit.
    last_call: float = 90.0
    wild_guess: float = 3.0
    # An expected outlier must fit with this risk, in a long sprint that yields only this share.
    outlier_risk: float = 0.15
    long_sprint_yield: float = 0.6
    # No room is kept for an outlier that is this many times what `cpu.max` could do.
    hopeless_outlier: float = 1.2

    # --- reserve
    # The run and its reserve must fit if they come out this many deviations long. A wider spread
    # than this one is left to the padding of the required CPU.
    reserve_deviations: float = 3.0
    reserve_widest_spread: float = 0.1
    # Until a run has been timed, it may wait for this many times its CPU time at full speed.
    unmeasured_waits: float = 20.0
    # A one-off job is never timed. It would save nothing beyond this multiple, or these seconds.
    one_off_waits: float = 4.0
    longest_one_off_wait: float = 3600.0
    # A run uses at most this share of a kill timer, with this many runs in reserve even then.
    timer_share: float = 0.5
    timer_reserve: float = 1.0
    # A request that follows use is this many times the use, and is lowered from this many times it.
    use_headroom: float = 1.4
    use_surplus: float = 1.75
    # The original request is kept up to this many times the most that the program has used.
    peak_headroom: float = 1.25
    # A run's own peak counts after this share of its work, when it is past any opening wait.
    peak_counts_after: float = 0.1
    # Progress that nothing else confirms may cover one stage, with this many like it to follow.
    unseen_stages: float = 2.0

    # --- demand
    # On a busy node, a run that must not be slowed keeps this many times the cores that it uses.
    speed_headroom: float = 1.05
    # A run with less than this many times its run time left could not make up for a busier phase,
    # so it keeps all that its pacing asks for.
    tight_slack: float = 1.4
    # A node must not be counted on to empty soon for a run that only seems nearly done. So without
    # progress, at least this share of the work done is taken to be left.
    least_share_left: float = 0.25
    # Memory is learnt from this many runs. The request is their highest peak times the headroom,
    # plus these bytes, since samples miss a short peak and a small program's varies most.
    memory_runs: int = 3
    memory_headroom: float = 1.15
    memory_margin: float = 128 * 2**20

    # --- predictive
    # A run this many deviations past its estimate has shown the estimate to be worthless.
    estimate_exceeded: float = 2.0
    # A shrink by less than this factor is not worth a resize, even after an edit.
    least_shrink: float = 1.1
    # A run keeps this many times its ceiling, so that use shows at once when the ceiling lifts.
    ceiling_headroom: float = 1.25
    # More than this many times a ceiling is waste. A trial raise is by this factor at most.
    ceiling_waste: float = 1.5
    # A ceiling is probed again after this share of the time allowed, or of the time left.
    probe_share: float = 0.1
    probe_share_of_rest: float = 1 / 3

    # --- step: a run that has used less than this share of the CPU time due is behind.
    step_behind: float = 0.95
    # Between runs, a finish predicted beyond this share of the time allowed calls for a step up.
    step_late: float = 0.95

    # --- between_runs
    # Until it is measured, the gap from the end of one run to the start of the next is this long.
    usual_gap: float = 5.0
    # An overdue run is expected to go on for this share of the time by which it is overdue.
    overrun_ahead: float = 0.5
    # Each run counts this much of the one after it, since load and input change.
    timing_fading: float = 0.85
    # A fit pays this for a fixed part as long as a run, since noise can look like one.
    fixed_part_cost: float = 0.07
    # A fit pays this for a ceiling, which is about one run that is two deviations off.
    ceiling_cost: float = 0.02
    # A ceiling is believed only after a run with this many times as many cores.
    ceiling_proof: float = 1.25
    # Ceilings are tried at sizes that are this factor apart.
    ceiling_grid: float = 1.1
    # Beyond the largest size tried, this share of a run may turn out not to speed up.
    unproven_share: float = 0.25
    # This many deviations of bad luck must fit. Over many runs it averages out, over the last not.
    bad_luck: float = 3.0
    # The last size is kept while it is at most this many times what is required.
    close_enough: float = 1.15

    # --- by_restart: the risk is lower than in place, where a raise is free.
    restart_risk: float = 0.25
    # With progress, work with this risk must still fit. Without it, this many deviations must.
    restart_bad_risk: float = 0.05
    restart_bad_deviations: float = 3.7
    # A run past its estimate may go on for this share of what it has done, however much that is.
    restart_overrun: float = 0.5
    # Work that fills more of the time allowed even at `cpu.max` is not worth a restart.
    restart_most_insured: float = 0.8
    # A size is chosen to end this share of the time early, so that drift calls for no restart.
    restart_lead: float = 0.1
    # The blind spot before the deadline takes at most this share of the time left.
    restart_most_kept_back: float = 0.2
    # Losing work is certain and the forecast is not, so starting again must gain this share.
    start_again_gain: float = 0.1
    # A raise by a smaller factor would soon be followed by another.
    restart_least_raise: float = 1.3
    # A raise must end the run sooner by this share of a restart, whose length is known roughly.
    restart_least_gain: float = 0.2
    # A shrink needs this many times the required cores, and must free this many times the
    # core-seconds that its restart leaves idle.
    restart_surplus: float = 1.6
    restart_saving: float = 2.0
    # Between two restarts the run works for this many times the length of one, if it can wait.
    restart_cooldown: float = 2.0
    # Less progress than this says too little about the whole run to give CPU back on.
    restart_least_progress: float = 0.1


PARAMETERS = PacingParameters()
