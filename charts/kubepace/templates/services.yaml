{{- $settings := include "kubepace.settings" . | fromYaml -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
    app.kubernetes.io/component: monitoring
spec:
  selector: {{- include "kubepace.operatorLabels" . | nindent 4 }}
  ports:
    - {name: monitoring, port: {{ $settings.monitoring.port }}, targetPort: monitoring}
{{- with $settings.supervisor }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "kubepace.fullname" $ }}-supervisor
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" $ | nindent 4 }}
    app.kubernetes.io/component: supervisor
  {{- with $.Values.supervisor.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $.Values.supervisor.service.type }}
  {{- if ne $.Values.supervisor.service.type "ClusterIP" }}
  # Keeps the caller's address, by which allowedNetworks and the rate limit go.
  externalTrafficPolicy: Local
  {{- end }}
  selector: {{- include "kubepace.operatorLabels" $ | nindent 4 }}
  ports:
    - {name: supervisor, port: {{ .port | default 30000 }}, targetPort: supervisor}
{{- end }}
