"""Learning from earlier jobs: the WorkHistory that the DeadlineJobs of one history key share.

Start with `policy.learning`, which follows a job from reading its history to leaving a record.
`controller` and `store` do the I/O, and `pacing.history_estimate` makes an estimate of the records.
"""
