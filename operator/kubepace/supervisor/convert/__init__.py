"""`kubepace convert`: turns Chronos and Marathon job files into DeadlineJobs. It does no I/O.

Start at `converter`. `job_file` parses a file, and `kubernetes_job` builds a batch/v1 Job.
"""
