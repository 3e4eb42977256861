{{- $settings := include "kubepace.settings" . | fromYaml }}
{{- if and $settings.planner.enabled .Values.planner.safeguard.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- /* A CronJob's name may have at most 52 characters. */}}
  name: {{ include "kubepace.fullname" . | trunc 42 | trimSuffix "-" }}-safeguard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.planner.safeguard.schedule }}
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 0
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 0
      # With time to pull the image. A run that hangs would keep the next from starting.
      activeDeadlineSeconds: 180
      ttlSecondsAfterFinished: 86400
      template:
        metadata: {{- include "kubepace.job.metadata" (list . "safeguard") | nindent 10 }}
        spec: {{- include "kubepace.job.spec" . | nindent 10 }}
          containers:
            - name: release
              {{- include "kubepace.job.container" . | nindent 14 }}
              args: [release, --overdue, {{ range $settings.namespaces }}--namespace={{ . }}, {{ end }}--timeout=50s]
              {{- /* It reads none of the operator's settings, so that a wrong one cannot stop both. */}}
              {{- $env := list }}
              {{- range .Values.extraEnv }}{{ if not (hasPrefix "KUBEPACE_" .name) }}{{ $env = append $env . }}{{ end }}{{ end }}
              {{- with $env }}
              env: {{- toYaml . | nindent 16 }}
              {{- end }}
              resources: {{- toYaml .Values.planner.safeguard.resources | nindent 16 }}
          affinity:
            {{- with .Values.affinity.nodeAffinity }}
            nodeAffinity: {{ toJson . }}
            {{- end }}
            # The scheduler would choose an empty node, which would then never count as idle.
            podAffinity:
              preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  podAffinityTerm:
                    topologyKey: kubernetes.io/hostname
                    labelSelector:
                      matchLabels: {{- include "kubepace.operatorLabels" . | nindent 24 }}
{{- end }}
