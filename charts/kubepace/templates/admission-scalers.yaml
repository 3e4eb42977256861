{{- if .Values.admission.enabled }}
{{- $policy := dict "root" . "resource" "loadscalers" "scope" "Namespaced" }}
{{- $resources := dict }}
{{- $settings := include "kubepace.settings" . | fromYaml }}
{{- range $settings.scalableKinds }}
{{- $resources = merge $resources (dict (print .group "/" .kind) .resource) }}
{{- end }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    - name: spec-is-new
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    - name: resources
      expression: {{ toJson $resources | squote }}
    {{- range $age, $object := dict "new" "object" "old" "oldObject" }}
    - name: {{ $age }}Group
      expression: >-
        {{ $object }}.spec.target.apiVersion.contains('/') ? {{ $object }}.spec.target.apiVersion.split('/')[0] : ''
    # Empty for a Marathon app, which the grants of connections govern.
    - name: {{ $age }}Kind
      expression: >-
        {{ $object }} != null && has({{ $object }}.spec.target)
        ? variables.{{ $age }}Group + '/' + {{ $object }}.spec.target.kind : ''
    {{- end }}
  validations:
    - expression: variables.newKind == '' || variables.newKind in variables.resources
      reason: Forbidden
      messageExpression: >-
        object.spec.target.kind + ' of ' + object.spec.target.apiVersion
        + ' cannot be scaled, since the chart value {{ ternary "scalableKinds does not list it" "scalers.enabled is off" $settings.scalers.enabled }}'
    {{- /* One each, since the cost limit of an expression allows only two checks. */}}
    {{- range $age, $object := dict "new" "object" "old" "oldObject" }}
    - expression: >-
        !(variables.{{ $age }}Kind in variables.resources) || ['patch', 'update'].exists(verb,
        authorizer.group(variables.{{ $age }}Group).resource(variables.resources[variables.{{ $age }}Kind])
        .subresource('scale').namespace(request.namespace).name({{ $object }}.spec.target.name)
        .check(verb).allowed())
      reason: Forbidden
      messageExpression: >-
        '{{ eq $age "new" | ternary "spec.target" "this edit" }} needs the right to scale the ' + {{ $object }}.spec.target.kind + ' ' + {{ $object }}.spec.target.name
        + ': patch or update on ' + variables.resources[variables.{{ $age }}Kind] + '/scale'
    {{- end }}
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
