{{- if .Values.networkPolicy.enabled -}}
{{- $settings := include "kubepace.settings" . | fromYaml -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kubepace.operatorLabels" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{protocol: TCP, port: monitoring}]
      {{- with .Values.networkPolicy.monitoringFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- range $name, $listener := include "kubepace.listeners" $settings | fromYaml }}
    - ports: [{protocol: TCP, port: {{ $name }}}]
      {{- with get $.Values.networkPolicy (print $listener.key "From") }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
    {{- if $settings.planner.webhook }}
    - ports: [{protocol: TCP, port: webhook}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
