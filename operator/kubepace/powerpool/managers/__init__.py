"""The resource managers that may run a pool's machines in place of Kubernetes.

Each implements `plugins.ResourceManager`. Start with `cluster`, which gives a pool the same view
and the same actions as Kubernetes does, so that the policy does not know which one it serves.
"""
