"""The LoadScaler kind, which sets a workload's replica count from its CPU and memory use.

Start with `controller`, which observes one of the `targets` and asks `policy` what to do.
"""
