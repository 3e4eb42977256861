{{/*
What the installed release serves, and has resources of: by section of the settings, one's name. It is
empty for a new release, and wherever `lookup` sees no cluster, as under Argo CD and `helm template`.

Only a kind that the release serves already is looked for. Otherwise a tenant could give the
operator more rights, or fail an upgrade, by creating a resource.
*/}}
{{- define "kubepace.inUse" -}}
{{- /* Every template asks, and all must get one answer. */ -}}
{{- if not (hasKey . "kubepaceInUse") -}}
  {{- $config := lookup "v1" "ConfigMap" .Release.Namespace (print (include "kubepace.fullname" .) "-config") -}}
  {{- $old := dig "data" "config.yaml" "" $config | fromYaml -}}
  {{- $found := dict "scalableKinds" $old.scalableKinds -}}
  {{- $lease := print .Release.Namespace "/" (dig "leaderElection" "name" "" $old) -}}
  {{- range $kind, $section := ternary dict (dict "BandwidthPool" "pools" "LoadScaler" "scalers" "PowerPool" "power") (empty $config) -}}
    {{- if and (dig $section "enabled" (ne $section "power") $old) ($.Capabilities.APIVersions.Has (print "kubepace.io/v1alpha1/" $kind)) -}}
      {{- $names := list -}}
      {{- range $namespace := $old.namespaces | default (list "") -}}
        {{- range (lookup "kubepace.io/v1alpha1" $kind $namespace "").items -}}
          {{- /* A PowerPool loses its finalizer once `kubepace release` has woken its machines. */ -}}
          {{- $matters := or (ne $section "power") (has "kubepace.io/release" (.metadata.finalizers | default list)) -}}
          {{- if and $matters (eq $lease (dig "status" "servedBy" "lease" $lease .)) -}}
            {{- $names = append $names (list .metadata.namespace .metadata.name | compact | join "/") -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
      {{- $_ := set $found $section (first $names) -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set . "kubepaceInUse" $found -}}
{{- end -}}
{{- toYaml .kubepaceInUse -}}
{{- end }}

{{/* Takes the root and the operator's settings, and settles each `auto` among its kinds. */}}
{{- define "kubepace.kinds.resolve" -}}
{{- $values := (first .).Values -}}
{{- $settings := last . -}}
{{- $inUse := include "kubepace.inUse" (first .) | fromYaml -}}
{{- if not (kindIs "bool" $settings.pools.enabled) -}}
  {{- $isAskedFor := or $values.agent.enabled $values.pools.annotatePods $values.pools.readKubelets -}}
  {{- $_ := set $settings.pools "enabled" (not (empty (or $isAskedFor $inUse.pools))) -}}
{{- end -}}
{{- $kinds := $settings.scalableKinds -}}
{{- if not (kindIs "slice" $kinds) -}}
  {{- $kinds = list -}}
  {{- range list "Deployment" "StatefulSet" "ReplicaSet" -}}
    {{- $kinds = append $kinds (dict "group" "apps" "kind" . "resource" (print (lower .) "s")) -}}
  {{- end -}}
{{- end -}}
{{- if not (kindIs "bool" $settings.scalers.enabled) -}}
  {{- $isAskedFor := kindIs "slice" $settings.scalableKinds -}}
  {{- $_ := set $settings.scalers "enabled" (not (empty (or $isAskedFor $inUse.scalers))) -}}
  {{- /* What is only kept on gains no right. */ -}}
  {{- if and (not $isAskedFor) (kindIs "slice" $inUse.scalableKinds) }}{{ $kinds = $inUse.scalableKinds }}{{ end -}}
{{- end -}}
{{- $_ := set $settings "scalableKinds" (ternary $kinds list $settings.scalers.enabled) -}}
{{- if and $inUse.power (not $settings.power.enabled) -}}
  {{- fail (printf "PowerPool %s still manages machines, and any that are off would stay off. Set power.enabled=true, or run `kubepace release` first" $inUse.power) -}}
{{- end -}}
{{- end }}
