"""The simulation of a trace of jobs under pacing, under a PowerPool, and under both.

Start with `simulation`. `workload` turns a trace into jobs, `replay` runs them on a `cluster` under
`pacers` and `power_rules`, and `scores` puts the outcome into figures.
"""
