{{- /* Once the operator has gone, nothing would wake the machines or remove their taints. */}}
{{- if (include "kubepace.settings" . | fromYaml).power.enabled }}
{{- include "kubepace.hook" (list . "release" list .Values.power.releaseTimeoutSeconds) }}
{{- end }}
{{- /*
Nor would anything restore or release the pods. This hook removes the webhook before it does that.
Only a live cluster lists its kinds, so it is left out of a plain `helm template`, whose output
would run it as soon as it is applied.
*/}}
{{- $isNeeded := or .Values.uninstall.restorePods (include "kubepace.settings" . | fromYaml).planner.enabled }}
{{- if and $isNeeded (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- $flags := list (ternary "--jobs" "--overdue" .Values.uninstall.restorePods) "--uninstall" }}
{{- include "kubepace.hook" (list . "restore" $flags .Values.uninstall.timeoutSeconds) }}
{{- end }}
