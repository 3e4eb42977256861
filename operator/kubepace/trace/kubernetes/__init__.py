"""The recording of a Kubernetes cluster's Jobs, pods and nodes as a trace.

Start with `recording`. It is fed by `live`, which watches a cluster, or by `kubectl_output`, which
reads saved JSON. `pods` turns each pod into a task.
"""
