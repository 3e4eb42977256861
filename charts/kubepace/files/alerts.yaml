# With its ServiceMonitor on, the chart narrows each job!="" to the pods of its own release.
#
# The rules on kubepace_trouble_seconds need no `for`, since its value is the time in trouble. They
# look back two minutes and drop the replica's labels, so that a new leader continues an alert. The
# description looks up the texts, because as labels they would start a new alert with each change.
groups:
  - name: kubepace-deadlinejobs
    rules:
      - alert: KubepaceDeadlineMissed
        expr: |
          max by (job, resource_namespace, kind, name, workload, workflow, run, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="DeadlineJob",condition="Missed"}[2m])) >= 0
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.resource_namespace }} (DeadlineJob {{ $labels.name }}) has missed its deadline."
          description: &cause_and_advice |-
            {{ $own := printf "job=%q,resource_namespace=%q,name=%q" $labels.job $labels.resource_namespace $labels.name -}}
            {{ range printf "topk(1, max_over_time(kubepace_trouble_seconds{%s,kind=%q,run=%q,condition=%q}[2m]))" $own $labels.kind $labels.run $labels.condition | query -}}
            Cause: {{ .Labels.reason }}: {{ .Labels.cause }}.
            Advice: {{ .Labels.advice }}.
            {{- end }}
            {{- if and (eq $labels.kind "DeadlineJob") (ne $labels.condition "Stalled") }}
              {{- range printf "max(kubepace_advised_cpu_cores{%s})" $own | query }} A maximum of {{ .Value }} CPU is enough now.{{ end }}
              {{- range printf "max(kubepace_advised_deadline_timestamp_seconds{%s})" $own | query }} With no other change, it can finish by {{ humanizeTimestamp .Value }}.{{ end }}
            {{- end }}
      - alert: KubepaceJobFailed
        expr: |
          max by (job, resource_namespace, kind, name, workload, workflow, run, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="DeadlineJob",condition="Failed"}[2m])) >= 0
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.resource_namespace }} (DeadlineJob {{ $labels.name }}) has failed."
          description: *cause_and_advice
      - alert: KubepaceJobsAtRisk
        expr: |
          max by (job, resource_namespace, kind, name, workload, workflow, run, condition, reason)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="DeadlineJob",condition="AtRisk"}[2m])) >= 120
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.resource_namespace }} (DeadlineJob {{ $labels.name }}) may miss its deadline."
          description: *cause_and_advice
      - alert: KubepaceJobsStalled
        expr: |
          max by (job, resource_namespace, kind, name, workload, workflow, run, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="DeadlineJob",condition="Stalled"}[2m])) >= 600
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "{{ $labels.workload }} in {{ $labels.resource_namespace }} (DeadlineJob {{ $labels.name }}) waits for somebody to act."
          description: *cause_and_advice
      - alert: KubepaceRunAtRisk
        expr: |
          max by (job, resource_namespace, kind, name, workload, workflow, run, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="WorkflowHistory",condition="AtRisk"}[2m])) >= 120
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "Run {{ $labels.run }} of {{ $labels.workload }} in {{ $labels.resource_namespace }} may miss its deadline."
          description: *cause_and_advice
  - name: kubepace-planner
    rules:
      # With no leader to ask, the time that the last one reported says when a pod is overdue.
      - alert: KubepacePodsOverdue
        expr: |
          sum by (namespace, job) (kubepace_gated_pods{job!="",state="overdue"}) > 0
            or (
              last_over_time(min by (namespace, job) (kubepace_next_release_timestamp_seconds{job!=""} > 0)[1d:15s]) < time()
                unless on (namespace, job) kubepace_next_release_timestamp_seconds{job!=""} > 0
            )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Gated pods are past their latest start, and no operator has released them.
          description: Run `kubepace release --overdue` unless the safeguard has done so, and then `kubepace doctor`.
      - alert: KubepaceSafeguardActed
        expr: sum by (namespace, job) (increase(kubepace_pod_releases_total{job!="",cause="Safeguard"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The safeguard has released overdue pods in the last 15 minutes.
          description: The leader should have done that. Its log and the pods' Events give the cause.
  - name: kubepace-bandwidthpools
    rules:
      - alert: KubepacePoolsNotEnforced
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="BandwidthPool",condition="NotEnforced"}[2m])) >= 300
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "BandwidthPool {{ $labels.resource_namespace }}/{{ $labels.name }} has workers that are not held to their rate."
          description: *cause_and_advice
      - alert: KubepacePoolsStalled
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="BandwidthPool",condition="Stalled"}[2m])) >= 600
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "BandwidthPool {{ $labels.resource_namespace }}/{{ $labels.name }} waits for somebody to act."
          description: *cause_and_advice
      - alert: KubepacePoolsTroubled
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="BandwidthPool",condition=~"Contested|NoMetrics|HookFailed"}[2m])) >= 600
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "BandwidthPool {{ $labels.resource_namespace }}/{{ $labels.name }} has the condition {{ $labels.condition }}."
          description: *cause_and_advice
      # A budget that binds is doing what its owner asked.
      - alert: KubepacePoolsCapped
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="BandwidthPool",condition="BudgetCapped"}[2m])) >= 3600
        labels: {severity: info, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "BandwidthPool {{ $labels.resource_namespace }}/{{ $labels.name }} has been capped by its budget for an hour."
          description: *cause_and_advice
  - name: kubepace-loadscalers
    rules:
      - alert: KubepaceScalersStalled
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="LoadScaler",condition="Stalled"}[2m])) >= 600
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "LoadScaler {{ $labels.resource_namespace }}/{{ $labels.name }} waits for somebody to act."
          description: *cause_and_advice
      - alert: KubepaceScalersTroubled
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="LoadScaler",condition=~"Contested|NoMetrics|ScaleFailed"}[2m])) >= 600
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "LoadScaler {{ $labels.resource_namespace }}/{{ $labels.name }} has the condition {{ $labels.condition }}."
          description: *cause_and_advice
      # Unlike a budget that binds, this means that a service is short of replicas.
      - alert: KubepaceScalersAtMaximum
        expr: |
          max by (job, resource_namespace, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="LoadScaler",condition="AtMaximum"}[2m])) >= 900
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "LoadScaler {{ $labels.resource_namespace }}/{{ $labels.name }} needs more replicas than its maximum."
          description: *cause_and_advice
  # A PowerPool has no namespace, so its alerts keep the operator's.
  - name: kubepace-powerpools
    rules:
      - alert: KubepaceMachinesInError
        expr: |
          max by (namespace, job, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="PowerPool",condition="MachinesInError"}[2m])) >= 300
        labels: {severity: warning}
        annotations:
          summary: "PowerPool {{ $labels.name }} has machines that would not start or stop."
          description: *cause_and_advice
      - alert: KubepacePowerDriverFailing
        expr: |
          max by (namespace, job, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="PowerPool",condition="DriverFailing"}[2m])) >= 600
        labels: {severity: warning}
        annotations:
          summary: "PowerPool {{ $labels.name }} has machines that cannot be switched."
          description: *cause_and_advice
      - alert: KubepacePowerPoolsBlind
        expr: |
          max by (namespace, job, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="PowerPool",condition="Blind"}[2m])) >= 300
        labels: {severity: critical}
        annotations:
          summary: "PowerPool {{ $labels.name }} cannot see the cluster."
          description: *cause_and_advice
      - alert: KubepacePowerPoolsStalled
        expr: |
          max by (namespace, job, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="PowerPool",condition="Stalled"}[2m])) >= 600
        labels: {severity: warning}
        annotations:
          summary: "PowerPool {{ $labels.name }} waits for somebody to act."
          description: *cause_and_advice
      - alert: KubepacePowerPoolsTroubled
        expr: |
          max by (namespace, job, kind, name, workload, condition)
            (max_over_time(kubepace_trouble_seconds{job!="",kind="PowerPool",condition=~"Contested|MachinesFailing"}[2m])) >= 1800
        labels: {severity: warning}
        annotations:
          summary: "PowerPool {{ $labels.name }} has the condition {{ $labels.condition }}."
          description: *cause_and_advice
  - name: kubepace-operator
    rules:
      - alert: KubepaceDown
        expr: absent(kubepace_leader{job!=""})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of kubepace can be scraped.
          description: While none runs, no job is started or resized. Look at its pods.
      - alert: KubepaceNoLeader
        expr: max by (namespace, job) (kubepace_leader{job!=""}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of kubepace holds the Lease.
          description: No job is started or resized. Check that it can reach the API server and write its Lease.
      - alert: KubepaceResourcesUnserved
        expr: sum by (namespace, job, kind) (kubepace_unserved_resources{job!=""}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }}s that nobody serves, since their kind is switched off: {{ $value }}."
          description: Their Event KindNotServed names the value to set, as does `kubepace doctor`.
      - alert: KubepaceTroublesOmitted
        expr: max by (job, resource_namespace) (max_over_time(kubepace_troubles_omitted{job!=""}[2m])) > 0
        labels: {severity: warning, namespace: "{{ $labels.resource_namespace }}"}
        annotations:
          summary: "Troubles in {{ or $labels.resource_namespace \"PowerPools\" }} that have no alert of their own: {{ $value }}."
          description: The operator names at most 500 troubles, which namespaces share evenly. Run `kubepace status` to see them all.
      - alert: KubepaceQueueSlow
        expr: max by (namespace, job) (kubepace_queue_oldest_seconds{job!=""}) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Resources wait {{ $value | humanizeDuration }} for a reconcile."
          description: Give the operator more CPU or workers, or split the cluster between instances.
      - alert: KubepaceReconcilesFailing
        expr: |
          sum by (namespace, job, kind) (rate(kubepace_reconcile_seconds_count{job!="",result="error"}[5m]))
            / sum by (namespace, job, kind) (rate(kubepace_reconcile_seconds_count{job!=""}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reconciles of {{ $labels.kind }} fail."
          description: The leader's log gives the cause.
      # A pod that does not serve its progress is for its owner to mend.
      - alert: KubepaceCallsFailing
        expr: |
          sum by (namespace, job, system) (rate(kubepace_outside_calls_total{job!="",system!="pod",result="failed"}[5m]))
            / sum by (namespace, job, system) (rate(kubepace_outside_calls_total{job!=""}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.system }} fail."
          description: Check that system and the network between it and the operator.
