{{- if .Values.userRoles.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:view
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kubepace.io]
    resources: [deadlinejobs, workhistories, workflowhistories, savingsreports, bandwidthpools, loadscalers, capacityrequests]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:edit
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
    {{- /* `edit` lacks pods/resize, so it gets DeadlineJobs only while a ceiling bounds them. */}}
    {{- if and .Values.admission.enabled .Values.admission.maxCpu }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  # The operator acts on what the status records, so no user may write that.
  - apiGroups: [kubepace.io]
    resources: [deadlinejobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:edit-pools
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
    {{- /* A role of its own, since pools need the policy but not its ceiling. */}}
    {{- if .Values.admission.enabled }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  # Agents enforce what the status orders, and it holds the bill.
  - apiGroups: [kubepace.io]
    resources: [bandwidthpools]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:edit-scalers
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
    {{- if .Values.admission.enabled }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    {{- end }}
rules:
  # The operator carries out the order that the status holds.
  - apiGroups: [kubepace.io]
    resources: [loadscalers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:forget-histories
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  # Only the operator writes what was measured.
  - apiGroups: [kubepace.io]
    resources: [workhistories, workflowhistories]
    verbs: [get, list, watch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:view-policies
  {{- /* Not part of `view`, since a policy's status names workloads of every namespace. */}}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
rules:
  - apiGroups: [kubepace.io]
    resources: [pacingpolicies]
    verbs: [get, list, watch]
{{- if (include "kubepace.settings" . | fromYaml).power.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:view-power
  {{- /* Not part of `view`, since both kinds hold the addresses of BMCs. */}}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
rules:
  - apiGroups: [kubepace.io]
    resources: [powerpools, powernodes]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "kubepace.clusterName" . }}:request-capacity
  {{- /* Not part of `edit`, since a request wakes machines and no quota bounds its size. */}}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
rules:
  # The status holds the bookings.
  - apiGroups: [kubepace.io]
    resources: [capacityrequests]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
{{- end }}
