{{- if .Values.admission.enabled }}
{{- $policy := dict "root" . "resource" "bandwidthpools" "scope" "Namespaced" }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
    # Hosts are governed by the grants of connections.
    - name: selects-pods
      expression: >-
        object.spec.groups.exists(g, has(g.selector))
        || (oldObject != null && oldObject.spec.groups.exists(g, has(g.selector)))
  validations:
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('patch').allowed()
      reason: Forbidden
      message: a pool that selects pods limits them, so it needs the right to patch pods in this namespace
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
