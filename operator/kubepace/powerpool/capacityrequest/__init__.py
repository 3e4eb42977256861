"""The CapacityRequest kind, which books room in a PowerPool before the pods exist.

Start with `policy`, which reports a pool's answer and keeps the request's time limits. The pool
finds the room in `powerpool.policy.autoscaler.capacity_requests`.
"""
