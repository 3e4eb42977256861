{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "kubepace.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $settings := include "kubepace.settings" . | fromYaml }}
{{- $settings = merge $settings (dict "agent" .Values.agent "pools" (omit .Values.pools "enabled")) }}
{{- $name := include "kubepace.clusterName" . }}
{{- $served := include "kubepace.rules.served" $settings }}
{{- $cluster := include "kubepace.rules.cluster" $settings }}
{{- if include "kubepace.planner.readsCluster" (list .Values $settings) }}
{{- $cluster = printf "%s\n%s" $cluster (include "kubepace.rules.planner" .) }}
{{- end }}

{{- range $settings.namespaces }}
{{- include "kubepace.grant" (dict "root" $ "name" $name "namespace" . "rules" $served) }}
{{- else }}
{{- $cluster = printf "%s\n%s" $served $cluster }}
{{- end }}
{{- include "kubepace.grant" (dict "root" . "name" $name "rules" $cluster) }}

{{- $own := include "kubepace.rules.own" $settings }}
{{- include "kubepace.grant" (dict "root" . "name" (include "kubepace.fullname" .) "namespace" .Release.Namespace "rules" $own) }}

{{- with $settings.supervisor }}
{{- $rules := include "kubepace.rules.supervisor" $settings }}
{{- include "kubepace.grant" (dict "root" $ "name" (print $name ":supervisor") "namespace" (.namespace | default $.Release.Namespace) "rules" $rules) }}
{{- end }}
{{- end }}
