"""The pacing policies, which decide how much CPU one run of a DeadlineJob should have.

Start with `model`: a policy takes a `Snapshot` and the time, and returns a `Plan`. Then read
`predictive`, the default policy, which takes these steps:

1. `observe` folds the newest samples into the run's `PacingState`.
2. `estimate` works out the work left, with `history_estimate` and `run_profile` for earlier jobs.
3. `predictive` turns that work into cores, and `reserve` sets a lower bound on them.

`step` is the other policy. Both defer to `between_runs` for Chronos and to `by_restart` for
Marathon, where a resize is not free. Every tuned constant is in `parameters`.
"""
