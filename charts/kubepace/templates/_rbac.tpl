{{/* Each list of rules takes the operator's settings, with the values `pools` and `agent`. */}}

{{/* In every namespace served. */}}
{{- define "kubepace.rules.served" -}}
# patch is for finalizers.
- {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [get, list, watch, patch]}
# For deleteAfter, and for letting an adopted job go.
- {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [delete]}
- {apiGroups: [kubepace.io], resources: [deadlinejobs/status], verbs: [patch]}
- {apiGroups: [kubepace.io], resources: [workhistories], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [kubepace.io], resources: [workflowhistories], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [kubepace.io], resources: [savingsreports], verbs: [get, list, watch, create, update, delete]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, patch]}
# patch is for annotations. An admission policy keeps it to those of the operator.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
# Only an Event says why a Job's pod was refused, or that a probe has failed.
- {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
# An uninstall names the templates that carry the gate.
- {apiGroups: [batch], resources: [cronjobs], verbs: [list]}
{{- if .planner.webhook }}
- {apiGroups: [""], resources: [resourcequotas], verbs: [watch]}
{{- end }}
{{- if .adoption.enabled }}
- {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [create]}
- {apiGroups: [batch], resources: [cronjobs], verbs: [get, watch]}
{{- end }}
# A kind that is switched off is only listed, to warn of resources that nobody serves.
- {apiGroups: [kubepace.io], resources: [bandwidthpools, loadscalers], verbs: [list]}
{{- if .pools.enabled }}
- {apiGroups: [kubepace.io], resources: [bandwidthpools], verbs: [get, watch, patch]}
- {apiGroups: [kubepace.io], resources: [bandwidthpools/status], verbs: [patch]}
{{- end }}
{{- if .scalers.enabled }}
- {apiGroups: [kubepace.io], resources: [loadscalers], verbs: [get, watch]}
- {apiGroups: [kubepace.io], resources: [loadscalers/status], verbs: [patch]}
{{- end }}
{{- range .scalableKinds }}
- {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [get]}
- {apiGroups: [{{ quote .group }}], resources: [{{ print .resource "/scale" | quote }}], verbs: [get, patch]}
{{- end }}
{{- if .scalableKinds }}
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
{{- end }}
{{- /* It also stands in for kubelets that are not trusted. */}}
{{- if ne .usage.source "prometheus" }}
- {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
{{- end }}
{{- end }}

{{/* On what belongs to no namespace. */}}
{{- define "kubepace.rules.cluster" -}}
{{- if or .pools.enabled .power.enabled }}
- {apiGroups: [kubepace.io], resources: [bandwidthreports], verbs: [list, watch]}
{{- end }}
{{- if not (or .power.enabled .namespaces) }}
# To warn of those that nobody serves.
- {apiGroups: [kubepace.io], resources: [powerpools, capacityrequests], verbs: [list]}
{{- end }}
{{- if and .adoption.enabled .adoption.policies }}
- {apiGroups: [kubepace.io], resources: [pacingpolicies], verbs: [list, watch]}
- {apiGroups: [kubepace.io], resources: [pacingpolicies/status], verbs: [patch]}
# A policy selects namespaces by their labels.
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
{{- end }}
{{- /* Only kubelets count the traffic of pods. */}}
{{- if or (eq .usage.source "kubelet") (and .pools.enabled (or .agent.enabled .pools.annotatePods .pools.readKubelets)) }}
- {apiGroups: [""], resources: [nodes, nodes/stats], verbs: [get]}
{{- end }}
{{- with .planner.webhook }}
# patch is for the caBundle, and an admission policy keeps it to that. delete is for an uninstall.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [{{ quote .configuration }}]
  verbs: [get, patch, delete]
{{- end }}
{{- end }}

{{/* In the operator's own namespace. */}}
{{- define "kubepace.rules.own" -}}
# The Lease also says whether jobs are released, so it is needed without an election too.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote .leaderElection.name }}], verbs: [get, update]}
{{- if .namespaces }}
# For the node-hours of the cluster.
- {apiGroups: [kubepace.io], resources: [savingsreports], verbs: [get, list, watch, create, update, delete]}
{{- end }}
{{- with .planner.webhook }}
- {apiGroups: [""], resources: [secrets], resourceNames: [{{ quote .secret }}], verbs: [get, patch]}
{{- end }}
{{- with include "kubepace.secretNames" .connections | splitList "\n" | compact | uniq }}
- {apiGroups: [""], resources: [secrets], resourceNames: {{ toJson . }}, verbs: [get]}
{{- end }}
{{- end }}

{{/* Where the Supervisor's routes create DeadlineJobs. */}}
{{- define "kubepace.rules.supervisor" -}}
- {apiGroups: [kubepace.io], resources: [deadlinejobs], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], verbs: [create]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kubepace-early-callbacks], verbs: [get, patch]}
{{- end }}

{{/* The agent's, in every namespace whose pools it enforces. */}}
{{- define "kubepace.rules.agent.served" -}}
- {apiGroups: [kubepace.io], resources: [bandwidthpools], verbs: [list, watch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- end }}

{{/* The agent's, on what belongs to no namespace. */}}
{{- define "kubepace.rules.agent.cluster" -}}
- {apiGroups: [kubepace.io], resources: [bandwidthreports], verbs: [get, create, patch]}
- {apiGroups: [""], resources: [nodes], verbs: [get]}
{{- if (include "kubepace.settings" . | fromYaml).power.enabled }}
- {apiGroups: [kubepace.io], resources: [powernodes], verbs: [list, watch]}
{{- end }}
{{- end }}

{{/*
A role and its binding, if there are rules. With no namespace, they span the cluster.
With no account, they are the operator's.
*/}}
{{- define "kubepace.grant" -}}
{{- if trim .rules -}}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "kubepace.grant.metadata" . }}
rules: {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "kubepace.grant.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote .name }}}
subjects:
  - kind: ServiceAccount
    name: {{ .account | default (include "kubepace.serviceAccountName" .root) }}
    namespace: {{ .accountNamespace | default .root.Release.Namespace | quote }}
{{- end }}
{{- end }}

{{- define "kubepace.grant.metadata" -}}
metadata:
  name: {{ quote .name }}
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "kubepace.labels" .root | nindent 4 }}
{{- end }}
