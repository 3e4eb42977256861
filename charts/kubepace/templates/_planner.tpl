{{/*
Webhooks are called in the order of their names. This one comes last, so that it sees the sidecars,
the scheduler and the node that others give a pod.
*/}}
{{- define "kubepace.webhook.name" -}}
zz.{{ include "kubepace.fullname" . }}.{{ .Release.Namespace }}
{{- end }}

{{/* Takes the operator's settings, and fails where it would not start with them. */}}
{{- define "kubepace.webhook.check" -}}
{{- with .planner.webhook -}}
  {{- $port := int .port -}}
  {{- range $name, $other := pick $ "monitoring" "supervisor" "clues" "statusPage" -}}
    {{- if eq $port (int ($other | default dict).port) }}{{ fail (printf "planner.webhook.port and %s.port must differ" $name) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Takes the values and the settings. Empty unless the planner may read the whole cluster. */}}
{{- define "kubepace.planner.readsCluster" -}}
{{- $given := toString (first .).planner.readCluster -}}
{{- $settings := last . -}}
{{- if and $settings.planner.enabled (or (eq $given "true") (and (eq $given "auto") (not $settings.namespaces))) }}true{{ end -}}
{{- end }}

{{/* The planner's rights, across the cluster. Every pod takes room, whoever it belongs to. */}}
{{- define "kubepace.rules.planner" -}}
- {apiGroups: [""], resources: [pods, nodes, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
{{- end }}
