"""The readers that turn nodes, pods, DaemonSets and disruption budgets into a `ClusterView`.

Start with `observer`, which watches those kinds and puts the view together.
"""
