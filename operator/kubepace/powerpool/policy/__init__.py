"""The pure decisions of a PowerPool: each machine's state, its next step, and what is reported.

Start with `decide`, which calls the other modules in order. `autoscaler` chooses the machines to
wake and stop, `start_stop` takes them through the steps, and `guards` says what forbids that.
"""
