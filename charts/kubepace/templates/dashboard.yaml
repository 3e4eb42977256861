{{- if .Values.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "kubepace.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.dashboard.labels (include "kubepace.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  kubepace.json: | {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
