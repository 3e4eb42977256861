"""Adoption: each Job or bare pod with the label `kubepace.io/paced` is given a DeadlineJob.

Start with `controller`. It observes and writes through `cluster`, and `policy` decides.
"""
