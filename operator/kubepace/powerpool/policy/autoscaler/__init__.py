"""The autoscaler, which chooses the machines to wake, to stop, to drain and to taint as idle.

Start with `wake.plan_wakes` and `stop.plan_stops`, which take and return the types of `fleet`.
They only choose: `policy.start_stop` takes the steps, and `kubepace simulate` runs them too.
"""
