"""The conversion of a Mesos master's log into a trace.

Start with `convert`. A line goes from `log_files` through `scanner`, which dates it, to `messages`,
which parses it. `convert` then turns the sorted events into tasks and agents.
"""
