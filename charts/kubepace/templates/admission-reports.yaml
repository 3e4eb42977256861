{{- if and .Values.admission.enabled .Values.agent.enabled }}
{{- $policy := dict "root" . "resource" "bandwidthreports" "scope" "Cluster" }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    - name: is-an-agent
      expression: >-
        request.userInfo.username
        == 'system:serviceaccount:{{ include "kubepace.agent.namespace" . }}:{{ include "kubepace.agent.serviceAccountName" . }}'
  validations:
    # All agents share one account, but the API server names the node that a token is bound to.
    - expression: >-
        object.metadata.name in request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
      reason: Forbidden
      message: an agent may write only the report of the node that its token is bound to
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
