{{/* Short enough for the longest suffix of a Service, "-supervisor". */}}
{{- define "kubepace.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-kubepace" .Release.Name) (contains "kubepace" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 52 | trimSuffix "-" -}}
{{- end }}

{{/* For rights outside the release's namespace, where releases of one name would clash. */}}
{{- define "kubepace.clusterName" -}}
{{ include "kubepace.fullname" . }}:{{ .Release.Namespace }}
{{- end }}

{{- define "kubepace.selectorLabels" -}}
app.kubernetes.io/name: kubepace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "kubepace.labels" -}}
{{ include "kubepace.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The pods of the operator itself. */}}
{{- define "kubepace.operatorLabels" -}}
{{ include "kubepace.selectorLabels" . }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "kubepace.serviceAccountName" -}}
{{ .Values.serviceAccount.name | default (include "kubepace.fullname" .) }}
{{- end }}

{{- define "kubepace.image" -}}
{{- with .Values.image -}}
  {{- if .digest -}}
    {{ .repository }}@{{ .digest }}
  {{- else -}}
    {{ .repository }}:{{ ternary .tag (int64 .tag | toString) (kindIs "string" .tag) | default $.Chart.AppVersion }}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* OpenShift assigns a user to each namespace, and refuses a pod that asks for the image's. */}}
{{- define "kubepace.podSecurityContext" -}}
{{- $context := deepCopy (.Values.podSecurityContext | default dict) -}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" -}}
  {{- range $key := list "runAsUser" "runAsGroup" -}}
    {{- if eq (int (get $context $key)) 65532 }}{{ $_ := unset $context $key }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $context -}}
{{- end }}

{{/* The operator's configuration file. The rights, ports and Services are derived from it. */}}
{{- define "kubepace.settings" -}}
{{- $values := deepCopy .Values -}}
{{- if not $values.planner -}}
  {{- fail "planner has no values. --reuse-values leaves out a newer chart's defaults, so upgrade with --reset-then-reuse-values" -}}
{{- end -}}
{{- $settings := pick $values "mode" "workers" "refreshesPerSecond" "log" "usage" "prices" "monitoring" "leaderElection" -}}
{{- range $key := list "namespaces" "selector" "connections" -}}
  {{- with get $values $key }}{{ $_ := set $settings $key . }}{{ end -}}
{{- end -}}
{{- /* Written out even if false or empty, which are not the operator's defaults. */ -}}
{{- range $key := list "pools" "scalers" -}}
  {{- $_ := set $settings $key (pick (get $values $key | default dict) "enabled") -}}
{{- end -}}
{{- $_ := set $settings "scalableKinds" ($values.scalableKinds | default list) -}}
{{- if not $settings.usage.connection }}{{ $_ := unset $settings.usage "connection" }}{{ end -}}
{{- $_ := set $settings.leaderElection "name" ($values.leaderElection.name | default (include "kubepace.fullname" .)) -}}

{{- $kubelet := omit $values.kubelet "ca" "caFile" -}}
{{- if and $values.kubelet.ca $values.kubelet.caFile }}{{ fail "set only one of kubelet.ca and kubelet.caFile" }}{{ end -}}
{{- with $values.kubelet.caFile }}{{ $_ := set $kubelet "caFile" . }}{{ end -}}
{{- if $values.kubelet.ca }}{{ $_ := set $kubelet "caFile" "/etc/kubepace/config/kubelet-ca.crt" }}{{ end -}}
{{- $_ := set $settings "kubelet" $kubelet -}}

{{- if $values.statusPage.enabled -}}
  {{- $page := dict "address" "127.0.0.1" "port" $values.statusPage.port -}}
  {{- if or $values.statusPage.tokenSecret $values.statusPage.settings.tokenFile }}{{ $_ := set $page "address" $values.monitoring.address }}{{ end -}}
  {{- if $values.statusPage.tokenSecret }}{{ $_ := set $page "tokenFile" "/etc/kubepace/status/tokens" }}{{ end -}}
  {{- $_ := set $settings "statusPage" (mergeOverwrite $page $values.statusPage.settings) -}}
{{- end -}}
{{- if $values.supervisor.enabled -}}
  {{- $routes := dict "address" $values.monitoring.address "port" $values.supervisor.port -}}
  {{- if $values.supervisor.tokenSecret }}{{ $_ := set $routes "tokenFile" "/etc/kubepace/supervisor/tokens" }}{{ end -}}
  {{- $_ := set $settings "supervisor" (mergeOverwrite $routes $values.supervisor.settings) -}}
{{- end -}}
{{- /* Written out even if false, since the operator's default is to serve power. */ -}}
{{- $_ := set $settings "power" (pick $values.power "enabled") -}}
{{- with $values.power.secretNames }}{{ $_ := set $settings.power "secretNames" . }}{{ end -}}
{{- if $values.clues.enabled -}}
  {{- $calls := dict "address" $values.monitoring.address "port" $values.clues.port "pool" $values.clues.pool -}}
  {{- if $values.clues.tokenSecret }}{{ $_ := set $calls "tokenFile" "/etc/kubepace/clues/tokens" }}{{ end -}}
  {{- $_ := set $settings "clues" (mergeOverwrite $calls $values.clues.settings) -}}
{{- end -}}
{{- if eq (toString $values.adoption.enabled) "auto" -}}
  {{- $_ := set $values.adoption "enabled" (and $values.admission.enabled (not (empty $values.admission.maxCpu))) -}}
{{- end -}}
{{- with and $values.admission.enabled $values.admission.maxCpu }}{{ $_ := set $settings "maxCpu" . }}{{ end -}}
{{- $_ := set $settings "adoption" $values.adoption -}}
{{- $_ := set $settings "planner" (pick $values.planner "enabled" "steering" "fixedCluster" "nodeStart") -}}
{{- $settings = mergeOverwrite $settings $values.extraSettings -}}
{{- if not (kindIs "bool" $settings.adoption.policies) }}{{ $_ := set $settings.adoption "policies" (empty $settings.namespaces) }}{{ end -}}
{{- /* An operator that cannot plan gates nothing, so it gets no webhook and no right to patch one. */ -}}
{{- $mayPlan := or (not $values.rbac.create) (include "kubepace.planner.readsCluster" (list $values $settings)) -}}
{{- if and $settings.planner.enabled $values.planner.webhook.enabled $mayPlan -}}
  {{- $webhook := dict "address" $values.monitoring.address "configuration" (include "kubepace.webhook.name" .) -}}
  {{- $_ := set $webhook "secret" (print (include "kubepace.fullname" .) "-webhook") -}}
  {{- $webhook = merge $webhook (omit $values.planner.webhook "enabled") -}}
  {{- $_ := set $settings.planner "webhook" (mergeOverwrite $webhook ($settings.planner.webhook | default dict)) -}}
{{- end -}}
{{- include "kubepace.webhook.check" $settings -}}
{{- include "kubepace.power.check" $settings -}}
{{- include "kubepace.kinds.resolve" (list . $settings) -}}
{{- include "kubepace.statusPage.check" $settings -}}

{{- if and (eq $settings.usage.source "prometheus") (ne "prometheus" (dig "connections" ($settings.usage.connection | default "") "type" "" $settings)) -}}
  {{- fail "usage.connection must name one of connections, of type prometheus" -}}
{{- end -}}
{{- if and (not $settings.leaderElection.enabled) (gt (int $values.replicas) 1) -}}
  {{- fail "without leaderElection, replicas must be 1: every replica would act" -}}
{{- end -}}
{{- if $settings.leaderElection.identity -}}
  {{- fail "leaderElection.identity cannot be set here: every pod would share it, and lead" -}}
{{- end -}}
{{- with $settings.supervisor -}}
  {{- if and $settings.namespaces (not (has (.namespace | default $.Release.Namespace) $settings.namespaces)) -}}
    {{- fail "supervisor.settings.namespace must be one of namespaces, or its jobs would never run" -}}
  {{- end -}}
  {{- if eq (int .port) (int $settings.monitoring.port) }}{{ fail "supervisor.port and monitoring.port must differ" }}{{ end -}}
  {{- if and $values.admission.enabled $values.admission.maxCpu -}}
    {{- /* 2 is the operator's default. */ -}}
    {{- $most := (.cpu | default dict).max | default 2 -}}
    {{- if gt (include "kubepace.millicores" $most | int64) (include "kubepace.millicores" $values.admission.maxCpu | int64) -}}
      {{- fail (printf "admission.maxCpu (%v) must be at least supervisor.settings.cpu.max (%v), or the Supervisor's jobs would be refused" $values.admission.maxCpu $most) -}}
    {{- end -}}
  {{- end -}}
  {{- if not (or .tokenFile .allowedNetworks (regexMatch "^(127[.].*|::1|localhost)$" (.address | default "127.0.0.1"))) -}}
    {{- fail "supervisor.tokenSecret or supervisor.settings.allowedNetworks is required, since callers can start and delete jobs. Add, with your callers' network: --set 'supervisor.settings.allowedNetworks={10.0.0.0/16}'" -}}
  {{- end -}}
{{- end -}}
{{- toYaml $settings -}}
{{- end }}

{{/* Of a number of cores, or a quantity such as 1500m. */}}
{{- define "kubepace.millicores" -}}
{{- $text := toString . -}}
{{- mulf (trimSuffix "m" $text) (ternary 1 1000 (hasSuffix "m" $text)) | ceil | int64 -}}
{{- end }}

{{/* One to a line: the Secrets named at any depth by keys such as passwordSecret. */}}
{{- define "kubepace.secretNames" -}}
{{- range $key, $value := . -}}
  {{- if kindIs "map" $value -}}
    {{- if and (hasSuffix "Secret" $key) $value.name }}{{ println $value.name }}{{ else }}{{ include "kubepace.secretNames" $value }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- end }}
