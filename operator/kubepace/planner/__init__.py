"""The planner, which sizes, steers and holds all paced pods together, so that nodes can run empty.

Start with `policy.plan`, the pure decision. Each DeadlineJob posts a `Demand` for each of its pods
in the `index`. The `controller` plans from those and from what the `observer` sees of the cluster,
and posts an `Order` for each pod. The DeadlineJob carries the order out, so a pod has one writer.

The planner binds no pod and removes no node. kube-scheduler and the node autoscaler do that.
"""
