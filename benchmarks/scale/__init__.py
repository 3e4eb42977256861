"""Thousands of running DeadlineJobs on a real API server; see docs/scale.md."""
