{{- /* The right to patch a pod also covers its images and labels, and a role cannot narrow it. */}}
{{- if .Values.admission.enabled }}
{{- $policy := dict "root" . "resource" "pods" "scope" "Namespaced" "core" true }}
{{- $marks := dict "karpenter.sh/do-not-disrupt" "true" "cluster-autoscaler.kubernetes.io/safe-to-evict" "false" }}
{{- $annotations := list "kubepace.io/written-cpu" "kubepace.io/resized-container" "kubepace.io/eviction-marks" }}
{{- $annotations = concat $annotations (keys $marks | sortAlpha) }}
{{- /* Even with the planner off, a template may carry the gate, which the operator must then lift. */}}
{{- range list "release-by" "hold-reason" "released-at" "release-cause" "written-memory" }}
{{- $annotations = append $annotations (print "kubepace.io/" .) }}
{{- end }}
{{- $preferred := "preferredDuringSchedulingIgnoredDuringExecution" }}
{{- $labels := list }}
{{- $settings := include "kubepace.settings" . | fromYaml }}
{{- if $settings.scalableKinds }}
{{- $annotations = concat $annotations (list "controller.kubernetes.io/pod-deletion-cost" "kubepace.io/idlest") }}
{{- end }}
{{- if and $settings.pools.enabled .Values.pools.annotatePods }}
{{- $labels = list "kubepace.io/bandwidth-pool-uid" }}
{{- $annotations = append $annotations "kubepace.io/limited-at" }}
{{- range list "ingress" "egress" }}
{{- $calico := print "qos.projectcalico.org/" . }}
{{- $annotations = concat $annotations (list (print "kubernetes.io/" . "-bandwidth") (print $calico "Bandwidth") (print $calico "Burst")) }}
{{- end }}
{{- end }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    - name: is-the-operator
      expression: >-
        request.userInfo.username
        == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "kubepace.serviceAccountName" . }}'
  variables:
    {{- range $field, $own := dict "annotations" $annotations "labels" $labels }}
    # Those that are added, changed or removed, and are not the operator's.
    - name: {{ $field }}
      expression: >-
        (object.metadata.?{{ $field }}.orValue({}).map(key, key) + oldObject.metadata.?{{ $field }}.orValue({}).map(key, key))
        .filter(key, !(key in {{ toJson $own }})
        && object.metadata.?{{ $field }}[?key] != oldObject.metadata.?{{ $field }}[?key])
    {{- end }}
    - name: isRelease
      expression: >-
        object.spec.?schedulingGates != oldObject.spec.?schedulingGates
        && object.spec.?schedulingGates.orValue([])
        == oldObject.spec.?schedulingGates.orValue([]).filter(gate, gate.name != 'kubepace.io/plan')
    - name: before
      expression: oldObject.spec.?affinity.?nodeAffinity.?{{ $preferred }}.orValue([])
    - name: after
      expression: object.spec.?affinity.?nodeAffinity.?{{ $preferred }}.orValue([])
  validations:
    # CEL cannot slice a list, so the terms that a release appends are picked by their index.
    - expression: >-
        !variables.isRelease
        || object.spec.?affinity.?podAffinity == oldObject.spec.?affinity.?podAffinity
        && object.spec.?affinity.?podAntiAffinity == oldObject.spec.?affinity.?podAntiAffinity
        && object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
        == oldObject.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution
        && variables.after == variables.before + {{ until 8 | toJson }}.map(i, size(variables.before) + i)
        .filter(i, i < size(variables.after)).map(i, variables.after[i])
      reason: Forbidden
      message: as it releases a pod, the operator may only append to its preferred node affinity
    # By key, so that it holds for fields that Kubernetes adds later.
    - expression: >-
        (object.spec == oldObject.spec
        || variables.isRelease && [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(key,
        key in ['schedulingGates', 'affinity'] || dyn(object.spec)[?key] == dyn(oldObject.spec)[?key])))
        && object.metadata.?finalizers == oldObject.metadata.?finalizers
        && dyn(object.metadata).?ownerReferences == dyn(oldObject.metadata).?ownerReferences
      reason: Forbidden
      message: the operator may not change the spec, the finalizers or the owners of a pod, but to lift its own gate
    - expression: size(variables.annotations + variables.labels) == 0
      reason: Forbidden
      messageExpression: >-
        'the operator may not change ' + (variables.annotations + variables.labels)[0]
        + ' on a pod, only what pacing and the chart values scalableKinds and pools.annotatePods call for'
    {{- range $key, $value := $marks }}
    - expression: >-
        object.metadata.?annotations[?'{{ $key }}'] == oldObject.metadata.?annotations[?'{{ $key }}']
        || (!oldObject.metadata.?annotations[?'{{ $key }}'].hasValue() && object.metadata.annotations['{{ $key }}'] == '{{ $value }}')
        || (!object.metadata.?annotations[?'{{ $key }}'].hasValue()
        && '{{ $key }}' in oldObject.metadata.annotations[?'kubepace.io/eviction-marks'].orValue('').split(','))
      reason: Forbidden
      message: the operator may only add {{ $key }} as "{{ $value }}", and remove it where it has added it
    {{- end }}
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
