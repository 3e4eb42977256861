"""The target for Kubernetes Jobs and bare pods, which are resized in place.

Start with `target`, which hands each action to `manifest`, `resize` or `stop`. To observe,
`observer` reads the `watches`, and describes what it finds through `workloads`.
`cpu_rules` says which sizes Kubernetes accepts, and `safeguards` which of those do no harm.
"""
