{{- $settings := include "kubepace.settings" . | fromYaml }}
{{- with $settings.planner.webhook }}
{{- $service := print (include "kubepace.fullname" $) "-webhook" }}
{{- /* The operator fills in the Secret's data and the caBundle. Both are left out, so neither shows as drift. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote .secret }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" $ | nindent 4 }}
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "kubepace.labels" $ | nindent 4 }}
    app.kubernetes.io/component: webhook
spec:
  selector: {{- include "kubepace.operatorLabels" $ | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ quote .configuration }}
  labels: {{- include "kubepace.labels" $ | nindent 4 }}
webhooks:
  - name: plan.kubepace.io
    admissionReviewVersions: [v1]
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ $.Release.Namespace | quote }}, path: /pods, port: 443}
    failurePolicy: Ignore
    timeoutSeconds: 2
    sideEffects: None
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    {{- with $settings.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    # The safeguard and the uninstall must never wait for the operator.
    objectSelector:
      matchExpressions:
        - {key: app.kubernetes.io/name, operator: NotIn, values: [kubepace]}
    matchConditions:
      # A Job's labels do not reach its pods, so the operator looks at the Job.
      - name: is-labelled-or-of-a-job
        expression: >-
          'kubepace.io/paced' in object.metadata.?labels.orValue({})
          || object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'batch/v1' && owner.kind == 'Job')
          {{- /* A policy can select any pod, but only those of workflow engines are worth a call. */}}
          {{- if and $settings.adoption.enabled $settings.adoption.policies }}
          || (object.spec.?restartPolicy.orValue('Always') != 'Always'
          && ['dag_id', 'workflows.argoproj.io/workflow', 'tekton.dev/taskRun', 'nextflow.io/runName']
          .exists(key, key in object.metadata.?labels.orValue({})))
          {{- end }}
{{- end }}
