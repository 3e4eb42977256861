"""A model of what fits where, which knows nothing about power.

Start with `fit`, which tests pods against nodes. `packing` uses it to put many pods on few nodes.
"""
