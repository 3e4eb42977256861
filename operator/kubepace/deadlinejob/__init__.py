"""The DeadlineJob kind, which gives a batch job the CPU that it needs to meet its deadline.

Start with `controller`, and then `policy.decide`. `targets` observes and changes Jobs, pods and
Mesos jobs. `pacing` chooses a run's CPU, `progress` reads how far it is, and `history` learns from
earlier jobs. `policy.planning` is its side of the planner, and `workflow` gives the steps of a run
one deadline. `adoption` makes DeadlineJobs for the Jobs and pods that opt in, and `admission` gates
their pods. `restorer` and `release` give pods their original size back.
"""
