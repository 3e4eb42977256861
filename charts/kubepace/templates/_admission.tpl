{{/* The start of a policy on creating and changing `resource`, up to its match conditions.
With `core`, on changing that resource of Kubernetes, which may have a `group`. */}}
{{- define "kubepace.policy" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "kubepace.policy.metadata" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults are written out, since the struct is atomic and would show as drift.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [{{ if .core }}{{ .group | default "" | quote }}{{ else }}kubepace.io{{ end }}]
        apiVersions: [{{ if .core }}v1{{ else }}v1alpha1{{ end }}]
        resources: [{{ .resource }}]
        operations: [{{ if not .core }}CREATE, {{ end }}UPDATE]
        scope: {{ .scope }}
{{- end }}

{{- define "kubepace.policy.binding" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "kubepace.policy.metadata" . }}
spec:
  policyName: {{ include "kubepace.policy.name" . }}
  validationActions: [Deny]
  {{- /* Never narrowed by `selector`: changing a label is free, and would slip past the policy. */}}
  {{- with and (eq .scope "Namespaced") (include "kubepace.settings" .root | fromYaml).namespaces }}
  matchResources:
    matchPolicy: Equivalent
    objectSelector: {}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: In
          values: {{ toJson . }}
  {{- end }}
{{- end }}

{{- define "kubepace.policy.name" -}}
{{ .resource }}.{{ include "kubepace.fullname" .root }}.{{ .root.Release.Namespace }}
{{- end }}

{{- define "kubepace.policy.metadata" -}}
metadata:
  name: {{ include "kubepace.policy.name" . }}
  labels: {{- include "kubepace.labels" .root | nindent 4 }}
{{- end }}
