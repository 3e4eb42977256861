{{- /* Also with power off, since it does nothing without a pool, and pools may be served from outside the cluster. */ -}}
{{- if and .Values.admission.enabled (not (include "kubepace.settings" . | fromYaml).namespaces) }}
{{- $name := printf "shutdown.%s.%s" (include "kubepace.fullname" .) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
spec:
  # It must never keep the cluster from scheduling.
  failurePolicy: Ignore
  paramKind: {apiVersion: kubepace.io/v1alpha1, kind: PowerPool}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding, bindings]}
  # Only the operator clears the list, so it must be able to come back wherever there is room.
  matchConditions:
    - name: not-our-own-pod
      expression: >-
        request.namespace != '{{ .Release.Namespace }}'
        || !object.metadata.name.startsWith('{{ include "kubepace.fullname" . }}-')
  validations:
    # A taint does not keep off a pod that tolerates it, which would start and then lose its power.
    # With no operator, a deleted pool keeps its finalizer and its list for good.
    - expression: >-
        has(params.metadata.deletionTimestamp)
        || !(object.target.name in params.?status.?shuttingDown.orValue([]))
      messageExpression: >-
        object.target.name + ' is being shut down by the PowerPool ' + params.metadata.name
        + '. If no operator runs, clear that with: kubectl patch powerpool ' + params.metadata.name
        + ' --subresource=status --type=merge -p \'{"status":{"shuttingDown":null}}\''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "kubepace.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
{{- end }}
