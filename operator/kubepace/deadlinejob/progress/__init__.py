"""Reads a run's progress from its log or from a polled number, and decides whether to trust it.

Start with `reader`. A log is cut into `log_lines`, in which `figures` finds the numbers that could
be progress, unless the user's pattern names them. `stages` places each in its epoch or stage.
Numbers of one shape form a series, `trust` judges each series, and `candidates` follows the best.
`replies` parses the answer of an HTTP endpoint or a query.

A wrong trust shrinks a job and makes it late, while a slow trust only costs CPU. So wherever a
report can be read in two ways, the reading with less progress is taken.
"""
