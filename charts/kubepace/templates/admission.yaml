{{- if .Values.admission.enabled }}
{{- $policy := dict "root" . "resource" "deadlinejobs" "scope" "Namespaced" }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    # Otherwise a lowered ceiling would keep finalizers from being removed.
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: jobs
      expression: authorizer.group('batch').resource('jobs').namespace(request.namespace)
    - name: pods
      expression: authorizer.group('').resource('pods').namespace(request.namespace)
    # Only an operator may write statuses. It adopts without the rights to patch pods or proxy to them.
    - name: isAnOperator
      expression: >-
        authorizer.group('kubepace.io').resource('deadlinejobs').subresource('status')
        .namespace(request.namespace).check('patch').allowed()
    - name: readsTheirPods
      expression: (has(object.spec.jobRef) || has(object.spec.podRef)) && has(object.spec.progress)
  validations:
    - expression: >-
        !(has(object.spec.job) || (oldObject != null && has(oldObject.spec.job)))
        || variables.jobs.check('create').allowed()
      reason: Forbidden
      message: spec.job needs the right to create Jobs in this namespace
    - expression: >-
        oldObject == null || !has(oldObject.spec.job) || variables.jobs.check('patch').allowed()
      reason: Forbidden
      message: an edit can resize or stop the Job, so it needs the right to patch Jobs in this namespace
    - expression: >-
        !has(object.spec.jobRef)
        || variables.jobs.name(object.spec.jobRef.name).check('patch').allowed()
      reason: Forbidden
      messageExpression: "'spec.jobRef needs the right to patch the Job ' + object.spec.jobRef.name"
    - expression: >-
        oldObject == null || !has(oldObject.spec.jobRef)
        || variables.jobs.name(oldObject.spec.jobRef.name).check('patch').allowed()
      reason: Forbidden
      messageExpression: "'this edit needs the right to patch the Job ' + oldObject.spec.jobRef.name"
    - expression: >-
        !has(object.spec.podRef)
        || variables.pods.name(object.spec.podRef.name).check('patch').allowed() || variables.isAnOperator
      reason: Forbidden
      messageExpression: "'spec.podRef needs the right to patch the pod ' + object.spec.podRef.name"
    - expression: >-
        oldObject == null || !has(oldObject.spec.podRef)
        || variables.pods.name(oldObject.spec.podRef.name).check('patch').allowed() || variables.isAnOperator
      reason: Forbidden
      messageExpression: "'this edit needs the right to patch the pod ' + oldObject.spec.podRef.name"
    # The status quotes what the operator reads from a pod.
    - expression: >-
        !(variables.readsTheirPods && has(object.spec.progress.log))
        || variables.pods.subresource('log').check('get').allowed()
      reason: Forbidden
      message: spec.progress.log with spec.jobRef or spec.podRef needs the right to get pods/log in this namespace
    - expression: >-
        !(variables.readsTheirPods && has(object.spec.progress.http))
        || variables.pods.subresource('proxy').check('get').allowed() || variables.isAnOperator
      reason: Forbidden
      message: spec.progress.http with spec.jobRef or spec.podRef needs the right to get pods/proxy in this namespace
    # CEL cannot measure nesting, so the operator has limits of its own. A stored one stays editable.
    - expression: >-
        !has(object.spec.job) || (oldObject != null && oldObject.spec.?job == object.spec.?job)
        || (has(object.spec.job.template) && object.spec.job.all(field, type(object.spec.job[field]) != list))
      message: spec.job must be a JobSpec, which has a template and no field that is a list
    {{- with .Values.admission.maxCpu }}
    - expression: "!quantity(string(object.spec.cpu.max)).isGreaterThan(quantity('{{ . }}'))"
      reason: Forbidden
      messageExpression: >-
        'spec.cpu.max is ' + string(object.spec.cpu.max) + ', but the administrator allows at most {{ . }}'
    {{- end }}
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
