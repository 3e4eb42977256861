"""The simulation of a trace of jobs on an autoscaled cluster, on a fixed one, and with a PowerPool.

Start with `simulation`. `workload` turns a trace into jobs, and `deadlines` says when each is due.
`replay` runs them on a `cluster` under `pacers`, the `planner` and `power_rules`. `scores` puts the
outcome into figures, and `findings` and `assumptions` into words.
"""
