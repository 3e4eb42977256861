# The least that `kubepace run` needs to serve every namespace.
# With `namespaces` set, a RoleBinding in each can replace the ClusterRoleBinding. The rules for
# nodes, nodes/stats, bandwidthreports and the planner then still need a cluster-wide binding.
# This file has none of the chart's admission policies, so nothing narrows the patches below.
apiVersion: v1
kind: Namespace
metadata: {name: kubepace-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kubepace, namespace: kubepace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubepace}
rules:
  # patch is for finalizers.
  - {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [get, list, watch, patch]}
  # Only for deleteAfter, and for letting an adopted job go.
  - {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [delete]}
  - {apiGroups: [kubepace.io], resources: [deadlinejobs/status], verbs: [patch]}
  # Only for pools.enabled. Of a kind that you switch off, keep `list`, for warnings of unserved resources.
  - {apiGroups: [kubepace.io], resources: [bandwidthpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [kubepace.io], resources: [bandwidthpools/status], verbs: [patch]}
  # Only for pools.enabled, and for power.
  - {apiGroups: [kubepace.io], resources: [bandwidthreports], verbs: [list, watch]}
  # Only for work.historyKey and for workflows.
  - {apiGroups: [kubepace.io], resources: [workhistories], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [kubepace.io], resources: [workflowhistories], verbs: [get, list, watch, create, patch, delete]}
  # Only for the savings totals. With `namespaces`, node-hours need it in the operator's own too.
  - {apiGroups: [kubepace.io], resources: [savingsreports], verbs: [get, list, watch, create, update, delete]}
  # Only for Jobs and pods with the label kubepace.io/paced.
  - {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [create]}
  - {apiGroups: [batch], resources: [cronjobs], verbs: [get, list, watch]}
  # Only for PacingPolicies, which are served unless adoption.policies is false.
  - {apiGroups: [kubepace.io], resources: [pacingpolicies], verbs: [list, watch]}
  - {apiGroups: [kubepace.io], resources: [pacingpolicies/status], verbs: [patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # For pacing.
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # To lift the gate, and for annotations: written sizes, eviction marks, deletion costs and bandwidth.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # For the planner and the node-hours, in all namespaces. Without it, nothing is gated and each job is paced alone.
  - {apiGroups: [""], resources: [pods, nodes, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  # Only for an uninstall, which names the templates that carry the gate.
  - {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
  # Only for planner.webhook. Add the chart's policy, or this patch could point it at any object.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [zz.kubepace.kubepace-system]
    verbs: [get, patch, delete]
  - {apiGroups: [""], resources: [resourcequotas], verbs: [watch]}
  # Only for scalers.enabled. The rules for `apps` name each of scalableKinds.
  - {apiGroups: [kubepace.io], resources: [loadscalers], verbs: [get, list, watch]}
  - {apiGroups: [kubepace.io], resources: [loadscalers/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: [get]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale, replicasets/scale], verbs: [get, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  # For pacing.
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  # Only for progress.log.
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
  # Only an Event says why a Job's pod was refused, or that a probe has failed.
  - {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
  # Only for usage.source: kubelet, and for pools of pods.
  - {apiGroups: [""], resources: [nodes, nodes/stats], verbs: [get]}
  # Only for power, which is served unless power.enabled is false.
  - {apiGroups: [kubepace.io], resources: [powerpools], verbs: [get, list, watch, patch]}
  - {apiGroups: [kubepace.io], resources: [powernodes], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [kubepace.io], resources: [capacityrequests], verbs: [get, list, watch, delete]}
  - {apiGroups: [kubepace.io], resources: [powerpools/status, powernodes/status, capacityrequests/status], verbs: [patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # Only for PowerPools with drain.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Only for CLUES's interface.
  - {apiGroups: [kubepace.io], resources: [powernodes], verbs: [patch]}
  # For usage.source: metrics-server, and for kubelets that are not trusted.
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kubepace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubepace}
subjects:
  - {kind: ServiceAccount, name: kubepace, namespace: kubepace-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubepace, namespace: kubepace-system}
rules:
  # Only for connections and BMCs whose credentials are in Secrets.
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  # Only for planner.webhook.
  - {apiGroups: [""], resources: [secrets], resourceNames: [kubepace-webhook], verbs: [get, patch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
  # Only for the Supervisor's routes.
  - {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubepace-early-callbacks], verbs: [get, patch]}
  # Only for CLUES's interface.
  - {apiGroups: [kubepace.io], resources: [capacityrequests], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubepace, namespace: kubepace-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubepace}
subjects:
  - {kind: ServiceAccount, name: kubepace, namespace: kubepace-system}
---
# Only for power: a node's Lease tells whether it is alive.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubepace, namespace: kube-node-lease}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kubepace, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubepace}
subjects:
  - {kind: ServiceAccount, name: kubepace, namespace: kubepace-system}
