"""Traces: records of the work that a cluster ran, which `kubepace simulate` replays.

Start with `model`, which says what a trace holds. The subpackages `kubernetes` and `mesos` make
one, `writer` saves it, and `reader` loads it again. `swf`, `task_table` and `nextflow` read other
formats. Every file is opened by `input_files`.
"""
