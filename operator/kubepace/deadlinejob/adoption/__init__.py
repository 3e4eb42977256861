"""Adoption: each Job or bare pod that a label or a PacingPolicy opts in is given a DeadlineJob.

Start with `controller`. It observes and writes through `cluster`, and `policy` decides.
"""
