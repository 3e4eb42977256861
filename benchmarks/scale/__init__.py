"""Thousands of running DeadlineJobs on a real API server; see benchmarks/README.md."""
