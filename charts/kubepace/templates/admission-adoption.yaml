{{- /*
The operator writes these DeadlineJobs, so the policy on their authors never sees who asked.

A CronJob's label or a PacingPolicy can pace an object that has no label, so every object is matched.
A CronJob's templates are left out: like the creation of a Job, they reach only Jobs that start later,
whose program their author chooses too.
*/}}
{{- if and .Values.admission.enabled (include "kubepace.settings" . | fromYaml).adoption.enabled }}
{{- $policy := dict "root" . "resource" "adoption" "scope" "Namespaced" }}
{{- $names := list "deadline" "cpu-max" "cpu-min" "cpu-limit" "time-zone" "margin" "cpu-seconds" "uncertainty" }}
{{- $names = concat $names (list "history-key" "size" "on-miss" "container" "mode" "suspend" "policy") }}
{{- $names = concat $names (list "step-size" "step-period" "step-tolerance" "progress" "reserve" "evictable" "start" "memory") }}
{{- $names = concat $names (list "workflow" "workflow-run" "workflow-step" "deadline-scope") }}
{{- range list "total" "pattern" "port" "path" "connection" "query" "metric" "dimensions" }}
{{- $names = append $names (print "progress-" .) }}
{{- end }}
{{- $keys := list }}
{{- range $names }}{{ $keys = append $keys (print "kubepace.io/" .) }}{{ end }}
{{- /* The pod template of a suspended Job can be edited. Pods and CronJobs have no such field. */}}
{{- $places := dict "own" "metadata" "template" "spec.?template.?metadata" }}
{{- $relabelled := list }}
{{- $annotated := list }}
{{- range $places }}
{{- $new := print "dyn(object)." . }}
{{- $old := print "dyn(oldObject)." . }}
{{- $relabelled = append $relabelled (printf "%s.?labels[?'kubepace.io/paced'] != %s.?labels[?'kubepace.io/paced']" $new $old) }}
{{- $annotated = append $annotated (printf "(%s.?annotations != %s.?annotations && %s.exists(key, %s.?annotations[?key] != %s.?annotations[?key]))" $new $old (toJson $keys) $new $old) }}
{{- end }}
{{- /* A Job takes its settings from the CronJob that owns it. */}}
{{- $cronJobs := "metadata.?ownerReferences.orValue([]).filter(owner, owner.kind == 'CronJob').map(owner, owner.uid)" }}
{{- $joinsCronJob := printf "(request.resource.resource == 'jobs' && dyn(object).metadata.?ownerReferences != dyn(oldObject).metadata.?ownerReferences && dyn(object).%s.exists(uid, !(uid in dyn(oldObject).%s)))" $cronJobs $cronJobs -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "kubepace.policy.metadata" $policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    # A write to the status can change labels and annotations too.
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, jobs/status, cronjobs, cronjobs/status], operations: [UPDATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE], scope: Namespaced}
  matchConditions:
    # Nearly every update ends here, after a few comparisons and with no call to the authorizer.
    - name: pacing-changes
      expression: {{ concat $relabelled $annotated (list $joinsCronJob) | join " || " | quote }}
  variables:
    # For each label that changes, whether that asks for pacing. So does the removal of "false".
    - name: labels
      expression: >-
        [{{ range $places }}[dyn(object).{{ . }}.?labels[?'kubepace.io/paced'], dyn(oldObject).{{ . }}.?labels[?'kubepace.io/paced']], {{ end }}]
        .filter(pair, pair[0] != pair[1])
        .map(pair, pair[0].hasValue() != string(pair[0].or(pair[1]).value()).matches('(?i)^(false|no|off|0)$'))
    - name: optsIn
      expression: {{ print "true in variables.labels || " $joinsCronJob | quote }}
    - name: isAnnotated
      expression: {{ join " || " $annotated | quote }}
    # What would be read after the change. A CronJob's templates count here, since its label paces them.
    - name: annotations
      expression: >-
        !variables.optsIn && !variables.isAnnotated ? [] : [dyn(object).metadata.?annotations.orValue({}),
        dyn(object).spec.?template.?metadata.?annotations.orValue({}),
        dyn(object).spec.?jobTemplate.?metadata.?annotations.orValue({}),
        dyn(object).spec.?jobTemplate.?spec.?template.?metadata.?annotations.orValue({})]
    - name: deadlineJobs
      expression: authorizer.group('kubepace.io').resource('deadlinejobs').namespace(request.namespace)
    - name: pods
      expression: authorizer.group('').resource('pods').namespace(request.namespace)
  validations:
    {{- range $verb, $test := dict "create" "variables.optsIn" "delete" "false in variables.labels" "patch" "variables.isAnnotated && !variables.optsIn" }}
    - expression: "!({{ $test }}) || variables.deadlineJobs.check('{{ $verb }}').allowed()"
      reason: Forbidden
      message: this change to how it is paced needs the right to {{ $verb }} DeadlineJobs in this namespace
    {{- end }}
    - expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.namespace).name(request.name).check('patch').allowed()
      reason: Forbidden
      message: a change to how it is paced needs the right to patch it
    # The operator forgives spaces, quotes and case, so these must see through them. The source may
    # also come from a CronJob or a policy, so the annotations that steer it count as well.
    - expression: >-
        !variables.annotations.exists(each, 'kubepace.io/progress-pattern' in each
        || string(each[?'kubepace.io/progress'].orValue('')).matches('(?is)l.*o.*g'))
        || variables.pods.subresource('log').check('get').allowed()
      reason: Forbidden
      message: "kubepace.io/progress: log needs the right to get pods/log in this namespace"
    - expression: >-
        !variables.annotations.exists(each, 'kubepace.io/progress-port' in each || 'kubepace.io/progress-path' in each
        || string(each[?'kubepace.io/progress'].orValue('')).matches('(?is)h.*t.*t.*p'))
        || variables.pods.subresource('proxy').check('get').allowed()
      reason: Forbidden
      message: "kubepace.io/progress: http needs the right to get pods/proxy in this namespace"
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
