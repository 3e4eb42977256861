{{- $settings := include "kubepace.settings" . | fromYaml -}}
{{- $tokens := dict -}}
{{- range $name, $listener := dict "supervisor" .Values.supervisor "clues" .Values.clues "status" .Values.statusPage -}}
  {{- if and $listener.enabled $listener.tokenSecret }}{{ $_ := set $tokens $name $listener.tokenSecret }}{{ end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 3
  strategy:
    {{- if $settings.leaderElection.enabled }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "kubepace.operatorLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "kubepace.operatorLabels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- $checksum := dict "checksum/config" (print (toJson $settings) .Values.kubelet.ca | sha256sum) }}
      annotations: {{- merge $checksum .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "kubepace.serviceAccountName" . }}
      # A Service's variables could be taken for settings.
      enableServiceLinks: false
      securityContext: {{- include "kubepace.podSecurityContext" . | nindent 8 }}
      containers:
        - name: operator
          image: {{ include "kubepace.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run, --config, /etc/kubepace/config/config.yaml]
          env:
            - name: KUBEPACE_POWER__OWN_NODE
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: monitoring, containerPort: {{ $settings.monitoring.port }}}
            {{- range $name, $listener := include "kubepace.listeners" $settings | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $listener.port }}}
            {{- end }}
            {{- with $settings.planner.webhook }}
            - {name: webhook, containerPort: {{ .port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: monitoring}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: monitoring}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/kubepace/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $name, $_ := $tokens }}
            - {name: {{ $name }}, mountPath: /etc/kubepace/{{ $name }}, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "kubepace.fullname" . }}-config}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- range $name, $secret := $tokens }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $secret.name }}
            items: [{key: {{ quote $secret.key }}, path: tokens}]
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      affinity:
        {{- with .Values.affinity }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "kubepace.operatorLabels" . | nindent 20 }}
        {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "kubepace.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "kubepace.operatorLabels" . | nindent 6 }}
{{- end }}
