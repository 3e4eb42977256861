{{- /* Whoever could edit a mutating webhook could have any object of the cluster sent anywhere, and changed. */}}
{{- if and .Values.admission.enabled (include "kubepace.settings" . | fromYaml).planner.webhook }}
{{- $policy := dict "root" . "resource" "mutatingwebhookconfigurations" "scope" "Cluster" }}
{{- $policy = merge $policy (dict "core" true "group" "admissionregistration.k8s.io") }}
{{- include "kubepace.policy" $policy }}
  matchConditions:
    - name: is-the-operator
      expression: >-
        request.userInfo.username
        == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "kubepace.serviceAccountName" . }}'
  variables:
    - name: after
      expression: dyn(object.webhooks[0])
    - name: before
      expression: dyn(oldObject.webhooks[0])
  validations:
    # By key, so that it holds for fields that Kubernetes adds later.
    - expression: >-
        size(object.?webhooks.orValue([])) == 1 && size(oldObject.?webhooks.orValue([])) == 1
        && [variables.after, variables.before].all(webhook,
        webhook.all(key, key == 'clientConfig' || variables.after[?key] == variables.before[?key])
        && webhook.clientConfig.all(key, key == 'caBundle'
        || variables.after.clientConfig[?key] == variables.before.clientConfig[?key]))
        && ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(key,
        dyn(object.metadata)[?key] == dyn(oldObject.metadata)[?key])
      reason: Forbidden
      message: the operator may change nothing of a webhook but its caBundle
---
{{ include "kubepace.policy.binding" $policy }}
{{- end }}
