# With its ServiceMonitor on, the chart narrows each job!="" to the pods of its own release.
groups:
  - name: kubepace-deadlinejobs
    rules:
      - alert: KubepaceDeadlineMissed
        expr: sum by (namespace, job) (increase(kubepace_deadlines_total{job!="",result="missed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A DeadlineJob has missed its deadline in the last 15 minutes.
          description: Look for the condition DeadlineMet=False. AtRisk and the Events give the cause.
      - alert: KubepaceJobsAtRisk
        expr: sum by (namespace, job, reason) (kubepace_deadlinejobs_at_risk{job!=""}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "DeadlineJobs at risk ({{ $labels.reason }}): {{ $value }}."
          description: The message of their condition AtRisk says what to change.
      - alert: KubepaceJobsStalled
        expr: sum by (namespace, job) (kubepace_deadlinejobs_stalled{job!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "DeadlineJobs that wait for somebody to act: {{ $value }}."
          description: The message of their condition Stalled says what to mend.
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
        expr: sum by (namespace, job) (kubepace_bandwidthpools{job!="",enforced="False"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "BandwidthPools with workers that are not held to their rate: {{ $value }}."
          description: The message of their condition Enforced names a worker and the obstacle.
      - alert: KubepacePoolsStalled
        expr: sum by (namespace, job) (kubepace_bandwidthpools_stalled{job!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "BandwidthPools that wait for somebody to act: {{ $value }}."
          description: The message of their condition Stalled says what to mend.
      - alert: KubepacePoolsTroubled
        expr: sum by (namespace, job, condition) (kubepace_bandwidthpools_troubled{job!="",condition!="BudgetCapped"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "BandwidthPools with the condition {{ $labels.condition }}: {{ $value }}."
          description: The message of that condition gives the cause.
      # A budget that binds is doing what its owner asked.
      - alert: KubepacePoolsCapped
        expr: sum by (namespace, job) (kubepace_bandwidthpools_troubled{job!="",condition="BudgetCapped"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "BandwidthPools that their budget has capped for an hour: {{ $value }}."
          description: Raise spec.budget if their workers need a higher tier.
  - name: kubepace-loadscalers
    rules:
      - alert: KubepaceScalersStalled
        expr: sum by (namespace, job) (kubepace_loadscalers_stalled{job!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "LoadScalers that wait for somebody to act: {{ $value }}."
          description: The message of their condition Stalled says what to mend.
      - alert: KubepaceScalersTroubled
        expr: sum by (namespace, job, condition) (kubepace_loadscalers_troubled{job!="",condition!="AtMaximum"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "LoadScalers with the condition {{ $labels.condition }}: {{ $value }}."
          description: The message of that condition gives the cause.
      # Unlike a budget that binds, this means that a service is short of replicas.
      - alert: KubepaceScalersAtMaximum
        expr: sum by (namespace, job) (kubepace_loadscalers_troubled{job!="",condition="AtMaximum"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "LoadScalers whose load calls for more than their maximum: {{ $value }}."
          description: Raise spec.replicas.max, or the requests of the replicas.
  - name: kubepace-powerpools
    rules:
      - alert: KubepaceMachinesInError
        expr: sum by (namespace, job) (kubepace_power_machines{job!="",state=~"OnError|OffError"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Machines that would not start or stop: {{ $value }}."
          description: "`kubectl get powernodes -o wide` names each, with the cause."
      - alert: KubepacePowerDriverFailing
        expr: sum by (namespace, job) (kubepace_powerpools_troubled{job!="",condition="DriverFailing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "PowerPools with machines that cannot be switched: {{ $value }}."
          description: The message of their condition DriverFailing names the machines and the cause.
      - alert: KubepacePowerPoolsBlind
        expr: sum by (namespace, job) (kubepace_powerpools_troubled{job!="",condition="Blind"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "PowerPools that cannot see the cluster: {{ $value }}."
          description: Pods may wait for machines that are not woken. The condition Blind says what cannot be read.
      - alert: KubepacePowerPoolsStalled
        expr: sum by (namespace, job) (kubepace_powerpools_stalled{job!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "PowerPools that wait for somebody to act: {{ $value }}."
          description: The message of their condition Stalled says what to mend.
      - alert: KubepacePowerPoolsTroubled
        expr: sum by (namespace, job, condition) (kubepace_powerpools_troubled{job!="",condition=~"Contested|MachinesFailing"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "PowerPools with the condition {{ $labels.condition }}: {{ $value }}."
          description: The message of that condition names the machines and the cause.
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
