"""The pure decision for a DeadlineJob, whichever system runs its work.

Start with `decide.py`, which calls every stage in order. `workload.py` defines the snapshot that
goes in and the actions that come out, and `parameters.py` holds the tuned numbers.

An *iteration* is one Job, or one run of a Chronos job. A *run* is one start of one container. Its
*record* is its entry in `status.runs`. Its CPU is *original* as its owner wrote it, *desired* by
the pacing policy, *requested* in the pod's spec, and *allocated* once the kubelet confirms it.
"""
