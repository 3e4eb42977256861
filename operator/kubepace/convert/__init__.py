"""Turns the Supervisor's Chronos and Marathon job files into DeadlineJobs. It does no I/O."""
