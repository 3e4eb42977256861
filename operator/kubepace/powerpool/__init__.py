"""The PowerPool kind, which switches idle machines off and wakes them for pods and requests.

Start with `controller`. It takes a snapshot through `observer`, has `policy.decide` decide, writes
the PowerNodes through `store`, and has `actor` taint, drain and switch the machines. `cluster`
reads nodes and pods, `managers` reads a batch system in their place, and `drivers` talks to BMCs.
The idle taint is explained in `policy.autoscaler.idle_taint`.
"""
