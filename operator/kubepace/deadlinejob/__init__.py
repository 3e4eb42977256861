"""The DeadlineJob kind, which gives a batch job the CPU that it needs to meet its deadline.

Start with `controller`, and then `policy.decide`. `targets` observes and changes Jobs, pods and
Mesos jobs. `pacing` chooses a run's CPU, `progress` reads how far it is, and `history` learns from
earlier jobs. `policy.planning` is its side of the planner.
`adoption` makes DeadlineJobs for labelled Jobs and pods, and `restorer` and `release`
give pods their original size back.
"""
