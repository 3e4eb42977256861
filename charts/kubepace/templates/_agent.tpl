{{- define "kubepace.agent.name" -}}
{{ include "kubepace.fullname" . }}-agent
{{- end }}

{{- define "kubepace.agent.namespace" -}}
{{ .Values.agent.namespace | default .Release.Namespace }}
{{- end }}

{{/* The component keeps its pods out of the operator's Services, budget and NetworkPolicy. */}}
{{- define "kubepace.agent.labels" -}}
{{ include "kubepace.selectorLabels" . }}
app.kubernetes.io/component: agent
{{- end }}

{{- define "kubepace.agent.serviceAccountName" -}}
{{- $name := .Values.agent.serviceAccount.name | default (include "kubepace.agent.name" .) -}}
{{- if and (eq $name (include "kubepace.serviceAccountName" .)) (eq (include "kubepace.agent.namespace" .) .Release.Namespace) -}}
  {{- fail "the agent needs a service account of its own, or every node would hold the operator's rights" -}}
{{- end -}}
{{ $name }}
{{- end }}

{{/* The namespaces whose pools it enforces, as a JSON list. An empty one means all. */}}
{{- define "kubepace.agent.served" -}}
{{- $namespaces := (include "kubepace.settings" . | fromYaml).namespaces | default list -}}
{{ ternary list $namespaces .Values.agent.allNamespaces | toJson }}
{{- end }}
