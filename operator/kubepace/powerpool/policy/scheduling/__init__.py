"""A model of what fits where, which knows nothing about power.

Start with `fit`, which tests one pod against one node. `index` asks the same questions of many
nodes at once, and `packing` uses it to put many pods on few nodes.
"""
