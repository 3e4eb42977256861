"""The readers that turn nodes, DaemonSets and the pods of `scheduling` into a `ClusterView`.

Start with `observer`, which watches those kinds and puts the view together.
"""
