{{- /* Once the operator has gone, nothing would wake the machines or remove their taints. */}}
{{- if (include "kubepace.settings" . | fromYaml).power.enabled }}
{{- include "kubepace.hook" (list . "release" list .Values.power.releaseTimeoutSeconds) }}
{{- end }}
{{- /*
Nor would anything restore the pods. Only a live cluster lists its kinds, so this hook is left out
of a plain `helm template`, whose output would run it as soon as it is applied.
*/}}
{{- if and .Values.uninstall.restorePods (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- include "kubepace.hook" (list . "restore" (list "--jobs" "--uninstall") .Values.uninstall.timeoutSeconds) }}
{{- end }}
