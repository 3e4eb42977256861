apiVersion: v1
kind: ConfigMap
metadata:
  # Not the name of the Lease, which kustomize would take for a reference to this and rewrite.
  name: {{ include "kubepace.fullname" . }}-config
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
data:
  config.yaml: | {{- include "kubepace.settings" . | nindent 4 }}
  {{- with .Values.kubelet.ca }}
  kubelet-ca.crt: {{ quote . }}
  {{- end }}
{{- range $name, $texts := .Values.secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" $ | nindent 4 }}
data:
  {{- range $key, $text := $texts }}
  {{ quote $key }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
