"""The Supervisor's REST routes, which turn its calls into DeadlineJobs."""
