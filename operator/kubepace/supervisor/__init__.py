"""Replaces the Supervisor, a service that paces Chronos and Marathon jobs on Mesos.

`server` answers its REST routes, and turns each launched job into a DeadlineJob. `convert` does
the same for its job files, with no cluster.
"""
