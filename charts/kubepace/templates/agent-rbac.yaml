{{- if .Values.agent.enabled }}
{{- $account := include "kubepace.agent.serviceAccountName" . }}
{{- $namespace := include "kubepace.agent.namespace" . }}
{{- if .Values.agent.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ quote $namespace }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
  {{- with .Values.agent.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $grant := dict "root" . "name" (print (include "kubepace.clusterName" .) ":agent") "account" $account "accountNamespace" $namespace }}
{{- $served := include "kubepace.rules.agent.served" . }}
{{- $cluster := include "kubepace.rules.agent.cluster" . }}
{{- range include "kubepace.agent.served" . | fromJsonArray }}
{{- include "kubepace.grant" (merge (dict "namespace" . "rules" $served) $grant) }}
{{- else }}
{{- $cluster = printf "%s\n%s" $served $cluster }}
{{- end }}
{{- include "kubepace.grant" (merge (dict "rules" $cluster) $grant) }}
{{- end }}
{{- end }}
