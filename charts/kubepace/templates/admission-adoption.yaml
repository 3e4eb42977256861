{{- /* The operator writes these DeadlineJobs, so the policy on their authors never sees who asked. */}}
{{- if and .Values.admission.enabled (include "kubepace.settings" . | fromYaml).adoption.enabled }}
{{- $policy := dict "root" . "resource" "adoption" "scope" "Namespaced" }}
{{- $names := list "deadline" "cpu-max" "cpu-min" "cpu-limit" "time-zone" "margin" "cpu-seconds" "uncertainty" }}
{{- $names = concat $names (list "history-key" "size" "on-miss" "container" "mode" "suspend" "policy") }}
{{- $names = concat $names (list "step-size" "step-period" "step-tolerance" "progress" "reserve" "evictable" "start" "memory") }}
{{- range list "total" "pattern" "port" "path" "connection" "query" "metric" "dimensions" }}
{{- $names = append $names (print "progress-" .) }}
{{- end -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "kubepace.policy.metadata" $policy }}
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector:
      matchExpressions: [{key: kubepace.io/paced, operator: Exists}]
    # A write to the status can change labels and annotations too.
    resourceRules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, jobs/status], operations: [UPDATE], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status], operations: [UPDATE], scope: Namespaced}
  matchConditions:
    - name: pacing-changes
      expression: >-
        object.metadata.?labels[?'kubepace.io/paced'] != oldObject.metadata.?labels[?'kubepace.io/paced']
        || {{ toJson $names }}.exists(name,
        object.metadata.?annotations[?('kubepace.io/' + name)] != oldObject.metadata.?annotations[?('kubepace.io/' + name)])
  variables:
    - name: verb
      expression: >-
        object.metadata.?labels[?'kubepace.io/paced'].orValue('false').matches('(?i)^(false|no|off|0)$') ? 'delete'
        : object.metadata.?labels[?'kubepace.io/paced'] == oldObject.metadata.?labels[?'kubepace.io/paced'] ? 'patch'
        : 'create'
    - name: progress
      expression: >-
        variables.verb == 'delete' ? '' : object.metadata.?annotations[?'kubepace.io/progress'].orValue('')
    - name: pods
      expression: authorizer.group('').resource('pods').namespace(request.namespace)
  validations:
    - expression: >-
        authorizer.group('kubepace.io').resource('deadlinejobs').namespace(request.namespace).check(variables.verb).allowed()
      reason: Forbidden
      messageExpression: >-
        'this change to how it is paced needs the right to ' + variables.verb + ' DeadlineJobs in this namespace'
    - expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource)
        .namespace(request.namespace).name(request.name).check('patch').allowed()
      reason: Forbidden
      message: a change to how it is paced needs the right to patch it
    # The operator forgives spaces, quotes and case, so these must see through them.
    - expression: >-
        !variables.progress.matches('(?is)l.*o.*g') || variables.pods.subresource('log').check('get').allowed()
      reason: Forbidden
      message: "kubepace.io/progress: log needs the right to get pods/log in this namespace"
    - expression: >-
        !variables.progress.matches('(?is)h.*t.*t.*p') || variables.pods.subresource('proxy').check('get').allowed()
      reason: Forbidden
      message: "kubepace.io/progress: http needs the right to get pods/proxy in this namespace"
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
