"""A model of what fits where, which the planner and PowerPools share.

Start with `fit`, which tests pods against nodes, and `spread`, which adds topology spread. Both are
pure. `pods`, `requirements` and `eviction` read the API's objects into that model, and `watches`
has the watches of the whole cluster.
"""
