{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (dict) .Values.serviceMonitor.labels (include "kubepace.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "kubepace.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: monitoring
  endpoints:
    - {port: monitoring, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
