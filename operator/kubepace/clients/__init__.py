"""Clients of the systems outside Kubernetes that the operator's `connections` name.

Start with `connections`, which checks grants and hands out a `Server`. Under that are `login`,
`http` and `transport`. On top of it is one module for each system: `prometheus`, `monasca`,
`mesos`, `marathon`, `chronos`, `hooks` and `commands`. `usage` reads containers' CPU use.
"""
