{{/* A Job that runs `kubepace release` before an uninstall. Takes the root, a name, flags and seconds. */}}
{{- define "kubepace.hook" }}
{{- $name := index . 1 }}
{{- $flags := index . 2 }}
{{- $timeout := index . 3 | int }}
{{- with first . }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "kubepace.fullname" . }}-{{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    # One that failed stays, for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 0
  # With time to pull the image.
  activeDeadlineSeconds: {{ add $timeout 120 }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata: {{- include "kubepace.job.metadata" (list . "release") | nindent 6 }}
    spec: {{- include "kubepace.job.spec" . | nindent 6 }}
      containers:
        - name: release
          {{- include "kubepace.job.container" . | nindent 10 }}
          args: [release, {{ range $flags }}{{ . }}, {{ end }}--config, /etc/kubepace/config/config.yaml, --timeout={{ $timeout }}s]
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/kubepace/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "kubepace.fullname" . }}-config}
      {{- /* The operator's pod anti-affinity could leave it no node beside the operator. */}}
      {{- with .Values.affinity.nodeAffinity }}
      affinity: {nodeAffinity: {{ toJson . }}}
      {{- end }}
{{- end }}
{{- end }}

{{/* What the pods of the hooks and of the safeguard share. The first takes the root and a component. */}}
{{- define "kubepace.job.metadata" -}}
{{- $root := first . -}}
{{- /* The component keeps it out of the operator's Services and budget. */ -}}
{{- $labels := merge (dict "app.kubernetes.io/component" (last .)) (include "kubepace.selectorLabels" $root | fromYaml) -}}
labels: {{- merge $labels $root.Values.podLabels | toYaml | nindent 2 }}
{{- with $root.Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "kubepace.job.spec" -}}
restartPolicy: Never
serviceAccountName: {{ include "kubepace.serviceAccountName" . }}
enableServiceLinks: false
securityContext: {{- include "kubepace.podSecurityContext" . | nindent 2 }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "kubepace.job.container" -}}
image: {{ include "kubepace.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext: {{- toYaml .Values.securityContext | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
