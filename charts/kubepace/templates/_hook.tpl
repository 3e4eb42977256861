{{/* A Job that runs `kubepace release` before an uninstall. Takes the root, a name, flags and seconds. */}}
{{- define "kubepace.hook" }}
{{- $name := index . 1 }}
{{- $flags := index . 2 }}
{{- $timeout := index . 3 | int }}
{{- with $root := first . }}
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
spec:
  backoffLimit: 0
  # With time to pull the image.
  activeDeadlineSeconds: {{ add $timeout 120 }}
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      {{- /* The component keeps it out of the operator's Services and budget. */}}
      {{- $labels := merge (dict "app.kubernetes.io/component" "release") (include "kubepace.selectorLabels" . | fromYaml) }}
      labels: {{- merge $labels .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ include "kubepace.serviceAccountName" . }}
      enableServiceLinks: false
      securityContext: {{- include "kubepace.podSecurityContext" . | nindent 8 }}
      containers:
        - name: release
          image: {{ include "kubepace.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [release, {{ range $flags }}{{ . }}, {{ end }}--config, /etc/kubepace/config/config.yaml, --timeout={{ $timeout }}s]
          {{- with .Values.extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/kubepace/config, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ include "kubepace.fullname" . }}-config}
      {{- /* The operator's pod anti-affinity could leave it no node beside the operator. */}}
      {{- with .Values.affinity.nodeAffinity }}
      affinity: {nodeAffinity: {{ toJson . }}}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" }}
      {{- with get $root.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
