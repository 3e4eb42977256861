{{- if .Values.alerts.enabled -}}
{{- $rules := .Files.Get "files/alerts.yaml" | fromYaml -}}
{{- if .Values.serviceMonitor.enabled -}}
  {{- /* Only then are the labels known, and another release must not hide that this one is down. */ -}}
  {{- $own := printf "namespace=%q,job=%q" .Release.Namespace (include "kubepace.fullname" .) -}}
  {{- $rules = .Files.Get "files/alerts.yaml" | replace `job!=""` $own | fromYaml -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.alerts.labels (include "kubepace.labels" . | fromYaml) | toYaml | nindent 4 }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
