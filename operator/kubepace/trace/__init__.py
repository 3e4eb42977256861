"""Traces: records of the work that a cluster ran, which `kubepace simulate` replays.

Start with `model`, which says what a trace holds. The subpackages `kubernetes` and `mesos` make
one, `writer` saves it, and `reader` loads it again. Every file is opened by `input_files`.
"""
